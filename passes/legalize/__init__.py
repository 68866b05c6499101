"""Rewrites what the vendor's library would get wrong into what it gets right."""
