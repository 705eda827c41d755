"""The queries of a policy's value."""
