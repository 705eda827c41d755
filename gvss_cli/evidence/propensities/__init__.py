"""The queries behind the check of propensities."""
