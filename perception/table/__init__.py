"""What an arm sees on its table. Places there are complex numbers, x + iy, in metres."""
