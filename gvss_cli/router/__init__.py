"""A router for a service to call on each request. It needs the standard library, and RE2 for patterns."""
