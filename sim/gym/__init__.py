"""Any Gymnasium environment as a robot."""
