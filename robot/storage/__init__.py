"""Readers and writers for recordings, checkpoints and tables."""
