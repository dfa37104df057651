"""Off-policy TD for many predictions that share a policy and a discount, and so share a trace."""

from typing import Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import ArrayLike

from critter.robot.kernels import inlined, kernel

Method = Literal["tdrc", "gtd", "td", "true-online", "autostep"]
_NEGLIGIBLE = 1e-3
"""A trace this small is dropped, and its row of weights is no longer touched."""
_AUTOSTEP_MEMORY = 1e4


class Features(NamedTuple):
    """A sparse vector, with no index twice."""

    indices: np.ndarray
    values: np.ndarray

    @classmethod
    def binary(cls, active: ArrayLike) -> "Features":
        indices = np.array(active, np.int64, ndmin=1)
        return cls(indices, np.ones(len(indices), np.float32))

    @classmethod
    def of(cls, vector: ArrayLike) -> "Features":
        indices = np.flatnonzero(vector)
        return cls(indices, np.asarray(vector, np.float32)[indices])


class Demons:
    """Linear predictions of discounted sums of `n_signals` cumulants, by one of five methods.

    "tdrc" and "gtd" are stable off-policy; "gtd" has a step size `alpha_h` of its own for its second weights. "td" is
    plain TD(lambda). "true-online" is for on-policy use. "autostep" is TD(lambda) that learns a step size for every
    weight, at the rate `meta`, starting from `alpha`.

    `paces` multiplies the step size of each feature, and `gains` that of each signal. Both start at 1. A step is
    cut short where it would move the prediction that it starts from by over `bound` times the error.
    """

    def __init__(
        self,
        n_features: int,
        n_signals: int,
        method: Method = "tdrc",
        lam: float = 0.9,
        *,
        alpha: float,
        alpha_h: float | None = None,
        meta: float = 0.01,
        bound: float = np.inf,
    ) -> None:
        if method not in get_args(Method):
            raise ValueError(f"`method` must be one of {', '.join(get_args(Method))}.")
        if min(n_features, n_signals) < 1 or not (0 <= lam <= 1 and 0 <= alpha < np.inf):
            raise ValueError("Demons need a feature and a signal, lam from 0 to 1, and a finite alpha of at least 0.")
        self.method, self.lam, self.alpha, self._meta = method, float(lam), float(alpha), float(meta)
        self._bound = bound
        self._alpha_h = self.alpha if alpha_h is None else float(alpha_h)
        self.weights = np.full((n_features, n_signals), 0, np.float32)
        self.paces, self.gains = np.ones(n_features, np.float32), np.ones(n_signals, np.float32)
        layers = {"tdrc": 1, "gtd": 1, "autostep": 3}.get(method, 0)
        self._second = np.full((layers, n_features, n_signals), 0, np.float32)
        """The gradient methods' second weights, over `_shrink`; or Autostep's traces, normalisers and step sizes."""
        self._second[2:] = self.alpha
        self._shrink = 1.0
        self._trace, self._live = np.zeros(n_features, np.float32), np.zeros(0, np.int64)
        self._discount = 0.0
        self._promised = np.zeros(n_signals, np.float32)
        nothing = Features.binary([])
        self.learn(nothing, np.zeros(n_signals), 0.0, nothing)  # compiles the kernels
        self._shrink = 1.0

    def value(self, features: Features) -> np.ndarray:
        """w.x for each signal."""
        if len(features.indices) != len(features.values) or not _within(features.indices, len(self.weights)):
            raise ValueError(f"Features need a value for each index, and indices from 0 to {len(self.weights) - 1}.")
        return weighted_sum(self.weights, *features)

    def learn(
        self,
        features: Features,
        cumulants: ArrayLike,
        discount: float,
        following: Features,
        ratio: float = 1.0,
        *,
        carry: float | None = None,
    ) -> np.ndarray:
        """Learn from a transition, and return its TD errors. A cumulant that is NaN is not learnt, and its error is 0.

        `discount` is that of the state reached, so 0 ends an episode. `ratio` is the action's probability under the
        target policy over that under the behaviour. It scales the old trace too, unless `carry` is given for that.
        """
        now = self.value(features)
        later = self.value(following) if discount else now
        errors, rate = _errors(np.full(len(now), cumulants, float), float(discount), now, later, self.gains)
        decay, self._discount = self._discount * self.lam * (ratio if carry is None else carry), float(discount)
        w, z, paces, alpha = self.weights, self._trace, self.paces, np.float32(self.alpha)
        if self.method == "true-online":
            ratio *= 1 - self.alpha * decay * _overlap(z, paces, *features)
            drift, self._promised = (now - self._promised) * bool(decay), later
        self._live = _extend(z, self._live, *features, float(decay), float(ratio))
        trace = Features(self._live, z[self._live])
        if self.method == "autostep":
            _autostep(w, self._second, z, self._live, *features, errors * rate, self._meta)
        elif self.method == "true-online":
            _add(w, paces, *trace, alpha * rate * (errors + drift))
            _add(w, paces, *features, -alpha * rate * drift)
        else:
            rate /= max(1.0, self.alpha * _overlap(z, paces, *features) / self._bound)
            _add(w, paces, *trace, alpha * rate * errors)
            if self.method != "td":
                self._correct(trace, features, following, errors, rate)
        return errors

    def clear_trace(self) -> None:
        """The next transition does not follow on from the last."""
        self._discount = 0.0

    def forget(self, signals: ArrayLike) -> None:
        """Start these predictions again, and leave the others as they are."""
        columns = np.asarray(signals)
        self.weights[:, columns] = self._second[:2, :, columns] = self._promised[columns] = 0
        self._second[2:, :, columns] = self.alpha

    def _correct(
        self, trace: Features, features: Features, following: Features, errors: np.ndarray, rate: np.ndarray
    ) -> None:
        """TDRC shrinks all of its second weights on every step, which here is one factor in front of them."""
        h, shrink = self._second[0], self._shrink
        self._shrink *= 1 - min(self._alpha_h, 0.5) * (self.method == "tdrc")
        sizes = self.alpha * self._discount * (1 - self.lam) * shrink, self._alpha_h / self._shrink, shrink
        _correct(self.weights, h, self.paces, *trace, *features, *following, errors, rate, *sizes)
        if self._shrink < 1e-3:
            h *= self._shrink
            h[np.abs(h) < 1e-20] = 0  # subnormal numbers are slow
            self._shrink = 1.0


@kernel
def _within(indices: np.ndarray, size: int) -> bool:
    inside = True
    for i in indices:
        inside &= 0 <= i < size
    return inside


@kernel
def _overlap(trace: np.ndarray, paces: np.ndarray, indices: np.ndarray, values: np.ndarray) -> float:
    total = 0.0
    for k, i in enumerate(indices):
        total += trace[i] * paces[i] * values[k]
    return total


@kernel
def weighted_sum(weights: np.ndarray, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Of rows. Taking four at a time keeps memory busier."""
    total, whole = np.zeros(weights.shape[1], np.float32), len(indices) // 4 * 4
    for k in range(0, whole, 4):
        a, b, c, d = weights[indices[k]], weights[indices[k + 1]], weights[indices[k + 2]], weights[indices[k + 3]]
        p, q, r, t = values[k], values[k + 1], values[k + 2], values[k + 3]
        for s in range(len(total)):
            total[s] += (p * a[s] + q * b[s]) + (r * c[s] + t * d[s])
    for k in range(whole, len(indices)):
        _add_row(total, values[k], weights[indices[k]])
    return total


@inlined
def _add_row(row: np.ndarray, share: float, steps: np.ndarray) -> None:
    for s in range(len(row)):
        row[s] += share * steps[s]


@kernel
def _add(weights: np.ndarray, paces: np.ndarray, indices: np.ndarray, values: np.ndarray, steps: np.ndarray) -> None:
    for k, i in enumerate(indices):
        _add_row(weights[i], paces[i] * values[k], steps)


@kernel
def _correct(
    weights: np.ndarray,
    second: np.ndarray,
    paces: np.ndarray,
    live: np.ndarray,
    trace: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    next_indices: np.ndarray,
    next_values: np.ndarray,
    errors: np.ndarray,
    rate: np.ndarray,
    step: float,
    second_step: float,
    shrink: float,
) -> None:
    """The gradient correction, and a step of the second weights towards the expected TD error."""
    along, here, steps = weighted_sum(second, live, trace), weighted_sum(second, indices, values), np.empty_like(errors)
    for s in range(len(errors)):
        along[s] *= -step * rate[s]
        here[s] *= -second_step * shrink * rate[s]
        steps[s] = second_step * rate[s] * errors[s]
    _add(second, paces, live, trace, steps)
    _add(second, paces, indices, values, here)
    if step:
        _add(weights, paces, next_indices, next_values, along)


@kernel
def _errors(
    cumulants: np.ndarray, discount: float, now: np.ndarray, later: np.ndarray, gains: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """TD errors, and the gains to learn them with. Both are 0 where an error is unknown."""
    errors, rate = np.empty_like(now), gains.copy()
    for s in range(len(errors)):
        errors[s] = cumulants[s] + discount * later[s] - now[s]
        if not np.isfinite(errors[s]):
            errors[s] = rate[s] = 0
    return errors, rate


@kernel
def _extend(
    trace: np.ndarray, live: np.ndarray, indices: np.ndarray, values: np.ndarray, decay: float, gain: float
) -> np.ndarray:
    """Decay a trace and add features to it. Takes and returns the indices where it is not zero."""
    kept, count = np.empty(len(live) + len(indices), np.int64), 0
    for i in live:
        trace[i] *= decay
        if abs(trace[i]) < _NEGLIGIBLE:
            trace[i] = 0
        else:
            kept[count] = i
            count += 1
    for k, i in enumerate(indices):
        if trace[i] == 0:
            kept[count] = i
            count += 1
        trace[i] += gain * values[k]
        if trace[i] == 0:
            trace[i] = 1e-20  # so that it is not listed again
    return kept[:count]


@kernel
def _autostep(
    weights: np.ndarray,
    state: np.ndarray,
    trace: np.ndarray,
    live: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
    errors: np.ndarray,
    meta: float,
) -> None:
    """Autostep (Mahmood, Sutton, Degris and Pilarski, 2012), with the trace in place of the features in its updates."""
    recent, norms, steps = state[0], state[1], state[2]
    effect = np.zeros(len(errors), np.float32)
    for k, i in enumerate(indices):
        overlap = abs(values[k] * trace[i])
        for s in range(len(errors)):
            slope = errors[s] * values[k] * recent[i, s]
            fading = steps[i, s] * overlap / _AUTOSTEP_MEMORY
            norms[i, s] = max(abs(slope), norms[i, s] + fading * (abs(slope) - norms[i, s]))
            if norms[i, s] > 0:
                steps[i, s] *= np.exp(meta * slope / norms[i, s])
            effect[s] += steps[i, s] * overlap
    for k, i in enumerate(indices):
        for s in range(len(errors)):
            steps[i, s] /= max(1.0, effect[s])
            recent[i, s] *= max(0.0, 1 - steps[i, s] * abs(values[k] * trace[i]))
    for i in live:
        for s in range(len(errors)):
            change = steps[i, s] * errors[s] * trace[i]
            weights[i, s] += change
            recent[i, s] += change
