"""Results as terminal tables, JSON, Markdown and CSV."""
