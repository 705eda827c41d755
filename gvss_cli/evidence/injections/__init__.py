"""The queries over injection records."""
