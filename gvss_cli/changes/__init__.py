"""Changes over time that came with no new version."""
