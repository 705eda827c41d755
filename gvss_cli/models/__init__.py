"""Artifacts, their registry and lineage, and the protocol for staleness."""
