"""`pto-insert-sync`: find the dependences, drop the implied ones, give out ids, emit."""
