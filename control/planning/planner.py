"""What every planner gives."""

import numpy as np

from critter.control.learning.action_values import ActionValues, Step

_WORK_A_SECOND = 5e7
"""Numbers read or written. It takes about a twentieth of a desktop's core, so a small computer manages it too."""


class Planner:
    """Improves action values from a model that it learns."""

    work = 1
    """Numbers read or written in one backup."""

    def __init__(self, values: ActionValues, rng: np.random.Generator) -> None:
        self.values, self.rng = values, rng

    def observe(self, step: Step) -> None:
        """Learn the model from a real step."""
        raise NotImplementedError

    def plan(self, count: int) -> None:
        """Make up to so many backups."""
        raise NotImplementedError

    def fitting(self, count: int, seconds: float) -> int:
        """As many of those backups as fit well within the time. It is the same on every machine and host."""
        return min(count, max(1, int(seconds * _WORK_A_SECOND / self.work)))

    def arrays(self) -> dict[str, np.ndarray]:
        """What to checkpoint, and to fill again in place."""
        return {}
