"""Each gating result as checks and gauges."""
