"""`pto-expand-carried`: find the tiles that a loop needs twice over, and give them slots."""
