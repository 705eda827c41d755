"""Routing questions (GVSS-10): coverage, capability, off-policy value and the upgrade gate."""
