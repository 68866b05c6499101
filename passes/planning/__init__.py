"""`pto-plan-memory`, and the packer that it uses."""
