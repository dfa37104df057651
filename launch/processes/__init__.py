"""Running a plan as separate processes: the supervisor, its workers and the janitor."""
