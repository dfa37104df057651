"""An arm at a table in PyBullet: its servos, its webcam, the objects, and the tasks that score it."""
