"""Learning from people and planners: cloning, distilling, and inferring what was wanted."""
