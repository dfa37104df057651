"""Arms: their geometry, their kinematics, and what the safety gate holds them to."""
