"""Holds a run to the rules of the machine, from the bytes that it really touches."""
