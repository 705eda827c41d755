"""Diagnostic models (GVSS-07): transition and observation tables, and their use."""
