"""JSON Schemas of records and artifacts."""
