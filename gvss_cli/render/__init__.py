"""Results as terminal tables, Markdown, CSV, CI files and HTML."""
