"""JSON Schemas, derived from the classes and tables that the documents themselves come from."""
