"""Fitting, lineage and staleness, for every kind of model."""
