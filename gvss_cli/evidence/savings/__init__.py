"""The queries of `gvss savings`."""
