"""People look at pictures: the samples that they vote on or label, the gate's gallery, and pictures fit for a page."""
