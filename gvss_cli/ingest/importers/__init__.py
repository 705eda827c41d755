"""Other programs' logs, as records. Each importer names what it keeps, so prompts and keys stay out."""
