"""TDBank against a BLAS baseline and a float64 reference: python benchmarks/td_bank.py LOG.crtrlog

2,160 predictions from 6,065 features with 457 active, over a real Critterbot's log taken at 10 Hz.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import use_one_core
from scipy.linalg.blas import dger, sger
from threadpoolctl import threadpool_limits

from critter.perception import TDBank, TileCoder, Tiling
from critter.robot.storage.tables import read_table

FEATURES, ACTIVE, SIGNALS = 6065, 457, 540
GAMMAS, LAM, ALPHA = (0, 0.8, 0.95, 0.9875), 0.9, 0.1 / 457
ROUNDS = 7

Step = Callable[[np.ndarray, np.ndarray], np.ndarray]


def workload(log: Path) -> tuple[np.ndarray, np.ndarray]:
    """Active features and signals for each step. Signals run from 0 to 1."""
    table = read_table(log)
    readings = table.values[1::10]
    varying = np.flatnonzero(np.ptp(readings, axis=0))
    names = [table.names[i] for i in varying]
    readings = (readings[:, varying] - readings[:, varying].min(0)) / np.ptp(readings[:, varying], axis=0)
    pairs = [i for i in range(len(names) - 1) if all(n.startswith(("IRDistance", "Light")) for n in names[i : i + 2])]
    tilings = [Tiling(()), *(Tiling((i, i + 1), 4, 8) for i in pairs)]
    singles = ACTIVE - sum(tiling.copies for tiling in tilings)
    tilings += [Tiling((i,), 8, len(range(i, singles, len(names)))) for i in range(len(names))]
    coder = TileCoder(np.zeros(len(names)), np.ones(len(names)), tilings)
    assert coder.n_active == ACTIVE and coder.n_features <= FEATURES + 100, (coder.n_active, coder.n_features)
    used, active = np.unique(coder(readings), return_inverse=True)  # spread over exactly FEATURES rows
    active = np.linspace(0, FEATURES - 1, len(used)).astype(int)[active.reshape(len(readings), ACTIVE)]
    bits = np.random.default_rng(0).choice(np.unique(active), SIGNALS - len(names), replace=False)
    return active, np.hstack([readings, [np.isin(bits, row) for row in active]]).astype(np.float32)


def dense(dtype: type) -> Step:
    """One trace for each discount, a sparse gather, and a rank-one update in BLAS."""
    weights = np.zeros((len(GAMMAS), FEATURES, SIGNALS), dtype)
    traces = np.zeros((len(GAMMAS), FEATURES), dtype)
    before = np.zeros(0, int)
    ger = sger if dtype is np.float32 else dger

    def step(active: np.ndarray, signals: np.ndarray) -> np.ndarray:
        nonlocal before
        values = np.empty((len(GAMMAS), SIGNALS), dtype)
        for gamma, w, z, value in zip(GAMMAS, weights, traces, values, strict=True):
            w[active].sum(0, out=value)
            z *= gamma * LAM
            z[z < 1e-20] = 0  # subnormal numbers would slow the baseline unfairly
            z[before] += 1
            ger(ALPHA, signals + gamma * value - w[before].sum(0), z, a=w.T, overwrite_a=True)
        before = active
        return values

    return step


def main(log: Path) -> None:
    use_one_core()
    active, signals = workload(log)
    changes = np.mean([len(np.setdiff1d(a, b)) for a, b in zip(active[1:], active, strict=False)])
    print(f"{len(active)} steps; {changes:.0f} of {ACTIVE} tiles change on each")
    TDBank(1, 1, alpha=0).step([0], [0])
    bank, baseline, reference = (
        TDBank(FEATURES, SIGNALS, GAMMAS, LAM, alpha=ALPHA),
        dense(np.float32),
        dense(np.float64),
    )
    times, worst = [], 0.0
    for _ in range(ROUNDS):  # the learners go on from round to round, so error has time to build up
        seconds, results = [], []
        for step in (bank.step, baseline, reference):
            began = time.perf_counter()
            results.append([step(a, s) for a, s in zip(active, signals, strict=True)])
            seconds.append((time.perf_counter() - began) / len(active))
        times.append(seconds)
        worst = max(worst, np.abs(np.subtract(results[0], results[2])).max())
    ours, theirs, _ = np.median(times, axis=0)
    print(f"TDBank {ours * 1e3:.3f} ms a step; BLAS {theirs * 1e3:.2f} ms: {theirs / ours:.1f} times as fast")
    print(f"Largest difference from float64 in {ROUNDS * len(active)} steps: {worst:.1e} of the signal's range")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with threadpool_limits(1):
        main(Path(sys.argv[1]))
