"""Confidence bounds as pure functions of histograms."""
