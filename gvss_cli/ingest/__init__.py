"""Readers, field mapping and validation."""
