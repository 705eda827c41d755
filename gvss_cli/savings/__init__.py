"""The cheapest way to route that is proven within the margin of a reference."""
