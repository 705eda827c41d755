"""What a provider is worth after another has failed."""
