"""Where the next samples should go, and how many are needed."""
