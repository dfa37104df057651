"""A run on two machines: the robot's, and its operator's, which has the learners."""
