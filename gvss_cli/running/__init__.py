"""Calls image models and judges within a budget, and keeps what they give in the store."""
