"""Files of each format, as batches of named columns."""
