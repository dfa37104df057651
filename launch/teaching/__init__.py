"""Learning from people, planners and logs, and judging a policy from logs."""
