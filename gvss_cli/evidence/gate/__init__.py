"""The queries of a comparison of two versions."""
