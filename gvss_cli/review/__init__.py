"""People look at two versions' images: the sample that they vote on, and pictures fit for a page."""
