"""Off-policy evaluation: what another routing policy would have earned on the logged requests."""
