"""What each op does, a file for each family."""
