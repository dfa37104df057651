"""What the terminal shows: a live run, progress through long work, and headline figures in words."""
