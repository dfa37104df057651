"""What the robot does: wall following, TD control, reflexes and wandering."""
