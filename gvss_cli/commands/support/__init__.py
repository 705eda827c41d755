"""What the commands share: the entry point, option groups and replies."""
