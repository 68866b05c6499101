"""Analyses and passes."""
