"""The value of each path through several providers, and what can be said of its stages."""
