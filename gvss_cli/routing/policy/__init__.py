"""Routing policies that learn: from scores by cell and version to probabilities."""
