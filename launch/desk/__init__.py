"""The operator's desk: teleop, episodes and the dashboard, for live runs and finished ones."""
