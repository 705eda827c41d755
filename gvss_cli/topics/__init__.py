"""Topics: clusters of prompts by meaning. They need the extra gvss[topics]."""
