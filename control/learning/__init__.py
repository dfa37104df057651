"""Learners that control any body: the problem, its transitions, the methods, and the two nodes that run them."""
