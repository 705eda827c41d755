"""How much evidence to gather, and where."""
