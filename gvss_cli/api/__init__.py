"""The Python API: one function for each command, and one frozen result for each function."""
