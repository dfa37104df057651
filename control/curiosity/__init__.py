"""Choosing what to do so that predictions improve."""
