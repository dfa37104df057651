"""From a log to every estimate, the one to trust and its interval, or else the reason that there is none."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from critter.control.assessment.logs import Log
from critter.control.assessment.ratios import Chain, Places
from critter.control.assessment.sampling import doubly_robust, effective_size, importance_sampling, products
from critter.control.assessment.stitching import stitched
from critter.control.imitation.cells import Cells, even_scale
from critter.robot.errors import CritterError

LEAST_SIZE = 30
"""Effective episodes, or stretches, that importance sampling needs."""
MOST_STEPS = 3000
_LEAST_COVERED = 0.8
_LEAST_STEPS, _LEAST_PLACES = 30, 5
"""Effective steps: in all, and by the stationary ratios, which count only where the policy would stay."""
_GRIDS, _DRAWS = 5, 300
_HALVES, _STUDENT, _NORMAL = 8, 1.895, 1.645
"""Halves of the log, and the 95% points of Student's t for that many, and of the normal."""
_STEPS_IN_A_CELL = 2, 8
"""Effective steps. Grids are of several grains, and the median of their estimates is taken."""
_MOST_CELLS = 400
_BLOCK = 20
_SETTLED = 400
"""Steps after which a stitched run is taken to go on as it has."""
_LONGEST_WINDOW = 50


def judge(log: Log, steps: int, rng: np.random.Generator) -> dict[str, Any]:
    """The value is an episode's return if the log has whole episodes, and else the mean reward over `steps`."""
    episodes = _episodes(log)
    steps = min(max(map(len, episodes), default=steps), MOST_STEPS)
    stitches = steps if episodes else min(steps, _SETTLED)
    unit, made = 1 if episodes else steps, log.ratios > 0
    _check_support(log)
    scale, size = even_scale(log.states), effective_size(_truncated(log.ratios))
    counts = np.clip(size / np.geomspace(*_STEPS_IN_A_CELL, _GRIDS), 2, _MOST_CELLS).astype(int)
    grids = [Places(log, Cells.fit(log.states[made], count, rng, scale)) for count in counts]
    chains = [Chain(places, _truncated(log.ratios)[made], steps) for places in grids]
    weights = np.mean([chain.weights() for chain in chains], axis=0)
    coverage, size = _coverage(log, weights, rng), effective_size(weights)
    if coverage < _LEAST_COVERED:
        raise CritterError(
            f"The logs do not cover this policy: for {1 - coverage:.0%} of its time it would be where they never tried "
            "its action. Log a run that explores more, or that starts from this policy."
        )

    rows = episodes or _windows(log)
    ratios, rewards = _padded(log.ratios, rows, 1), _padded(log.rewards, rows, 0)
    sampled, length = effective_size(products(ratios)[:, -1]), 1 if episodes else len(rows[0])
    estimates = {name: value / length for name, value in importance_sampling(ratios, rewards).items()}
    robust = [chain.doubly_robust(other.places, other.values()) for chain, other in pairwise(chains)]
    estimates["doubly_robust"] = float(np.median(robust)) / unit
    estimates["stationary_ratio"] = float(np.median([chain.total() for chain in chains])) / unit
    if episodes and sampled >= LEAST_SIZE:
        baselines = _baselines(log, episodes, grids[-1], steps)

        def over(picks: np.ndarray) -> float:
            return doubly_robust(ratios[picks], rewards[picks], baselines[picks], baselines[picks], True)

        recommended, size, estimates["doubly_robust"] = "doubly_robust", sampled, over(np.arange(len(rows)))
        draws = [over(rng.integers(len(rows), size=len(rows))) for _ in range(_DRAWS)]
        interval = np.quantile(draws, (0.05, 0.95))
    else:
        _check_size(size, _LEAST_PLACES)
        draws = [stitched(log, half, stitches, rng) * steps / stitches / unit for half in _halves(len(made), rng)]
        recommended, estimates["stitched"] = "stitched", float(np.mean(draws))
        # The spread of estimates from halves of a sample is that of the estimate from all of it. But all halves share
        # the model's faults, so it is never taken to be surer than a mean of the effective sample would be.
        plain = np.sqrt(np.cov(log.rewards[made], aweights=weights, ddof=0) / size) * weights.sum() / unit
        interval = estimates["stitched"] + np.array([-1, 1]) * max(_STUDENT * np.std(draws, ddof=1), _NORMAL * plain)
    returns = [log.rewards[episode].sum() for episode in episodes]
    return {
        "measure": "return of an episode" if episodes else "reward a step",
        "value": estimates[recommended],
        "interval": interval.tolist(),
        "recommended": recommended,
        "estimates": {name: each if math.isfinite(each) else None for name, each in estimates.items()},
        "effective_sample_size": size,
        "sample": "episodes" if recommended == "doubly_robust" else "steps",
        "coverage": coverage,
        "logged_value": float(np.mean(returns if episodes else log.rewards)),
        "steps": len(log.rewards),
        "horizon_steps": steps,
        "sampling": {"stretches": len(rows), "steps": ratios.shape[1], "effective_sample_size": sampled},
        "draws": draws,
    }


def _truncated(ratios: np.ndarray) -> np.ndarray:
    """At the root of their number (Ionides 2008), or a few unlikely moves would outweigh all the rest of a log."""
    return np.minimum(ratios, math.sqrt(len(ratios)))


def _check_support(log: Log) -> None:
    chosen = np.isfinite(log.logged)
    agrees = (log.ratios[chosen] > 0).mean()
    if (log.logged[chosen] == 1).mean() > 0.95 and agrees < 0.98:
        raise CritterError(
            "These logs have no behaviour probabilities: their policy was frozen, or gives none, and this one would "
            f"act otherwise at {1 - agrees:.0%} of their steps. Use runs of a learner that explored."
        )
    if agrees < 0.002:
        raise CritterError("The logs do not cover this policy: it takes actions that they never tried.")
    _check_size(effective_size(_truncated(log.ratios[chosen])), _LEAST_STEPS)


def _check_size(size: float, least: int) -> None:
    if size < least:
        raise CritterError(
            f"The effective sample is too small: the logs are worth {int(size)} steps of this policy, and an estimate "
            f"needs {least}. Log for longer, or with a policy more like this one."
        )


def _coverage(log: Log, weights: np.ndarray, rng: np.random.Generator) -> float:
    """The share of the policy's steps that lead to where the log has tried what it would do next."""
    made, chosen = log.ratios > 0, np.isfinite(log.logged)
    cells = Cells.fit(log.states, int(np.clip(made.sum() / 10, 2, _MOST_CELLS)), rng)
    places, count = cells(log.states), len(cells.centres)
    tried = (np.bincount(places[made & chosen], minlength=count) > 0) | (
        np.bincount(places, 2.0 * chosen - 1, count) < 0  # a reflex mostly acts here
    )
    return float(np.average(tried[cells(log.afters[made])] | log.terminal[made], weights=weights))


def _halves(count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Masks of random halves of the steps, in blocks, each followed by the other half."""
    blocks = np.arange(count) // _BLOCK
    for _ in range(_HALVES // 2):
        half = rng.permutation(blocks[-1] + 1)[blocks] % 2 == 0
        yield from (half, ~half)


def _stretches(log: Log) -> list[np.ndarray]:
    return np.split(np.arange(len(log.follows)), np.flatnonzero(~log.follows)[1:])


def _episodes(log: Log) -> list[np.ndarray]:
    """Those that are whole."""
    return [rows for rows in _stretches(log) if log.starts[rows[0]] and log.ends[rows[-1]]]


def _windows(log: Log) -> list[np.ndarray]:
    """One long log, cut into the longest pieces whose weights still leave enough to go on."""
    found, stretches = list(np.arange(len(log.ratios))[:, None]), _stretches(log)
    for length in (2, 3, 5, 10, 20, _LONGEST_WINDOW):
        pieces = np.vstack([rows[: len(rows) // length * length].reshape(-1, length) for rows in stretches])
        if effective_size(products(log.ratios[pieces])[:, -1]) < LEAST_SIZE:
            break
        found = list(pieces)
    return found


def _padded(values: np.ndarray, rows: list[np.ndarray], filler: float) -> np.ndarray:
    padded = np.full((len(rows), max(map(len, rows))), float(filler))
    for line, some in zip(padded, rows, strict=True):
        line[: len(some)] = values[some]
    return padded


def _baselines(log: Log, episodes: list[np.ndarray], places: Places, steps: int) -> np.ndarray:
    """The value of each episode's states, learnt from the other half of the episodes."""
    found, odd = np.zeros(len(log.ratios)), np.zeros(len(log.ratios), bool)
    odd[np.concatenate(episodes[1::2])] = True
    cells = places.cells(log.states)
    for half, others in enumerate((odd, ~odd)):
        values = Chain(places, (log.ratios * (others + 1e-9))[log.ratios > 0], steps).values()
        for rows in episodes[half::2]:
            found[rows] = values[np.arange(len(rows)).clip(max=steps), cells[rows]]
    return _padded(found, episodes, 0)
