"""Immutable, hashed JSON files."""
