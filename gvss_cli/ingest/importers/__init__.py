"""Other programs' logs and results, as records. Each importer names what it keeps, so keys stay out."""
