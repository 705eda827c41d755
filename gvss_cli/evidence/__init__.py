"""Which records count, and every query of an analysis. It returns typed aggregates."""
