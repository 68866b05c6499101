"""PTO text: how it is read and printed, and where each op stands in it."""
