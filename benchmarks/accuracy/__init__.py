"""How often gvss is wrong, and how little data it needs, in seeded simulations through its own code."""
