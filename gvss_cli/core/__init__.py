"""Errors, settings, names and results, shared by every layer."""
