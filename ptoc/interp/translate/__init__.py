"""Turns a function into instructions."""
