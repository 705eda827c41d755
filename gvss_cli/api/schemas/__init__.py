"""JSON Schemas of records, artifacts and results."""
