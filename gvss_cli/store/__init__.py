"""The append-only Parquet store, and the selection of records from it."""
