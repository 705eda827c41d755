"""Whether a log can be trusted for comparing providers."""
