"""The lazy kernel: exact TD(lambda) that touches a row of weights only when its feature turns on or off.

Predictions with one discount share a trace. With d = gamma * lambda, the trace of feature i is

    z_i = c_i * h + b_i * p,    where each step does  h = d * h + 1  and  p = d * p,

c_i is the feature's pace, 1 in textbook TD, while it is on, and b_i changes only when it toggles. So two running sums
for each prediction, A of alpha * delta * h and B of alpha * delta * p, stand for all the updates that a row has not
been given:

    w_i = u_i + c_i * A + b_i * B.

A toggle changes b_i and shifts u_i, so that z_i and w_i stay as they were. Before p gets small, a fold adds the sums
into the live rows and starts them again, which keeps float32 accurate. Nothing divides by 1 - d, so d = 1 works too.
"""

import numpy as np

from critter.robot.kernels import kernel

H, P, AGE = range(3)
"""Columns of `clocks`, which has a row for each discount."""
A, B, V = range(3)
"""Rows of a discount's `sums`. V is w.x for the features that are on."""

_SMALLEST_P = 1 / 16
_LONGEST_AGE = 128
_NEGLIGIBLE_TRACE = 1e-6


@kernel
def fold(u: np.ndarray, b: np.ndarray, c: np.ndarray, sums: np.ndarray, clock: np.ndarray) -> None:
    """For one discount: make `u` the true weights, and work out V afresh, which removes drift."""
    full, decayed = sums[A].astype(np.float32), sums[B].astype(np.float32)
    total = np.zeros(u.shape[1])
    for i in range(len(u)):
        if c[i]:
            row, pace, share = u[i], c[i], np.float32(b[i])
            for s in range(len(row)):
                row[s] += pace * full[s] + share * decayed[s]
                total[s] += row[s]
            b[i] = pace * clock[H] + b[i] * clock[P]
        elif b[i] != 0:
            row, share = u[i], np.float32(b[i])
            for s in range(len(row)):
                row[s] += share * decayed[s]
            trace = b[i] * clock[P]
            b[i] = trace if abs(trace) > _NEGLIGIBLE_TRACE else 0.0
    for s in range(len(total)):
        sums[A, s], sums[B, s], sums[V, s] = 0.0, 0.0, total[s]
    clock[H], clock[P], clock[AGE] = 0.0, 1.0, 0.0


@kernel
def _swap(u: np.ndarray, c: np.ndarray, rising: np.ndarray, falling: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Returns the rising rows' sum less the falling rows', and shifts each, in one pass over memory."""
    change = np.zeros(u.shape[1])
    pairs = min(len(rising), len(falling))
    for k in range(pairs):  # a tile that rises has a neighbour that falls, and two rows at once keep memory busier
        up, down, up_pace, down_pace = u[rising[k]], u[falling[k]], c[rising[k]], c[falling[k]]
        for s in range(len(up)):
            high, low = up[s], down[s]
            change[s] += high - low
            up[s] = high - up_pace * shift[s]
            down[s] = low + down_pace * shift[s]
    for rows, sign in ((rising[pairs:], np.float32(1)), (falling[pairs:], np.float32(-1))):
        for i in rows:
            row, share = u[i], sign * c[i]
            for s in range(len(row)):
                change[s] += sign * row[s]
                row[s] -= share * shift[s]
    return change


@kernel
def step(
    u: np.ndarray,
    b: np.ndarray,
    c: np.ndarray,
    paces: np.ndarray,
    sums: np.ndarray,
    clocks: np.ndarray,
    active: np.ndarray,
    cumulants: np.ndarray,
    gammas: np.ndarray,
    lam: float,
    alpha: float,
    continuing: float,
    values: np.ndarray,
) -> bool:
    """Write w.x to `values`, then learn from the transition. False, with nothing done, if an index is out of range.

    A feature takes up its entry in `paces`, which must be positive, when it turns on and at each fold.
    """
    on = c[0]
    now_on = np.zeros(len(on), np.bool_)
    present, count = np.empty(len(active), np.int64), 0  # without repeats
    for i in active:
        if not 0 <= i < len(on):
            return False
        present[count] = i
        count += not now_on[i]
        now_on[i] = True
    rising, falling = np.empty(len(on), np.int64), np.empty(len(on), np.int64)
    risen = fallen = 0
    for i in range(len(on)):
        if now_on[i] != (on[i] > 0):
            if now_on[i]:
                rising[risen] = i
                risen += 1
            else:
                falling[fallen] = i
                fallen += 1
    present, rising, falling = present[:count], rising[:risen], falling[:fallen]
    shift = np.empty(u.shape[2], np.float32)

    for g, gamma in enumerate(gammas):
        d, clock, total, trace, pace = gamma * lam, clocks[g], sums[g], b[g], c[g]
        clock[H], clock[P], clock[AGE] = d * clock[H] + 1, d * clock[P], clock[AGE] + 1
        if clock[AGE] > _LONGEST_AGE or (d > 0 and clock[P] < _SMALLEST_P):
            fold(u[g], trace, pace, total, clock)
            for i in present:
                pace[i] = paces[i] * (pace[i] > 0)
            if d == 0:
                trace[:] = 0
                clock[H], clock[P] = 1.0, 0.0
        h, p, cumulant = clock[H], clock[P], cumulants[g % len(cumulants)]
        jump = h / p if d > 0 else 0.0

        # With no trace to carry over (d = 0), rows are only read here, and are shifted after the update.
        for s in range(len(shift)):
            shift[s] = total[A, s] - jump * total[B, s] if d > 0 else 0.0
        overlap = toggled = left = 0.0  # z.x, and the toggled rows' shares of B and A
        for i in present:
            overlap += pace[i] * h + trace[i] * p
        for i in rising:
            pace[i] = paces[i]
            toggled += trace[i]
            trace[i] -= jump * pace[i]
        for i in falling:
            left += pace[i]
            toggled -= trace[i]
            trace[i] += jump * pace[i]
        change = _swap(u[g], pace, rising, falling, shift)

        for s in range(len(shift)):
            value = total[V, s] + change[s] - left * total[A, s] + toggled * total[B, s]
            values[g, s] = value
            error = cumulant[s] + continuing * gamma * value - total[V, s]
            update = alpha * error if np.isfinite(cumulant[s]) else 0.0
            total[A, s] += update * h
            total[B, s] += update * p
            total[V, s] = value + update * overlap
        if d == 0:
            for s in range(len(shift)):
                shift[s] = total[A, s]
            _swap(u[g], pace, rising, falling, shift)
        for i in falling:
            pace[i] = 0
    return True
