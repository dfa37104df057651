"""PyBullet bodies and worlds, and scoring on true state."""
