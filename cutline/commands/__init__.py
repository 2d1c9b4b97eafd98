"""One module for each command: its flags, one call, and its output."""
