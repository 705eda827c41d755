"""One module per command, named after it: parse options, call, return a reply."""
