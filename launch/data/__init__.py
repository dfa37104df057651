"""Getting data out of recordings, and checking it."""
