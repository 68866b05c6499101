"""Runs kernels on NumPy arrays, and checks them against the rules of the machine."""
