"""Takes work off the pipes, and changes no result."""
