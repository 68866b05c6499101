"""Looks inside a run. A launch that asks for none of this never imports it."""
