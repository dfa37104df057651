"""Published experiments, rerun with Critter's own learners."""
