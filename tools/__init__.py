"""The commands `ptoc` and `ptoc-opt`."""
