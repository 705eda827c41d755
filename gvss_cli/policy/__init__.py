"""Routing policies: fitting, valuing and staleness."""
