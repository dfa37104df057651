"""One linear estimate with an eligibility trace, for errors that the caller works out."""

import numpy as np


class TracedWeights:
    """Weights over binary features, given as indices. Small enough that the trace is kept dense."""

    def __init__(self, n_features: int) -> None:
        self.weights = np.zeros(n_features)
        self._trace = np.zeros(n_features)

    def value(self, active: np.ndarray) -> np.ndarray:
        """w.x, for one set of active features or for each row."""
        return self.weights[active].sum(-1)

    def update(self, active: np.ndarray, step: float, decay: float) -> None:
        """Decay the trace, replace it at the active features, and move the weights `step` along it."""
        self._trace *= decay
        self._trace[self._trace < 1e-8] = 0  # subnormal numbers are slow
        self._trace[active] = 1
        self.weights += step * self._trace

    def clear_trace(self) -> None:
        self._trace[:] = 0
