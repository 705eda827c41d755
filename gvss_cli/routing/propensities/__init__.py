"""Whether the logged propensities can be believed: the one check that every command shares."""
