"""Launches: their arguments, and the scheduling of their cores."""
