"""The HTML pages that show two versions' images: one to vote on, and the gate's own."""
