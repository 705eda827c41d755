"""A router for a service to call on each request. It needs the standard library only."""
