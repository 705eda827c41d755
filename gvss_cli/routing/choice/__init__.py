"""Which provider to choose in each cell, within the limits on cost and latency."""
