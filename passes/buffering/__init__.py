"""`pto-double-buffer`: find the tiles that could rotate, share out memory, rewrite the loops."""
