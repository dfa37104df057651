"""Planning with learnt models, in a learner's idle time."""
