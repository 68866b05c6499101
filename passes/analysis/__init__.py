"""What the passes know about a function. Nothing here changes the IR."""
