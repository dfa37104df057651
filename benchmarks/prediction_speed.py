"""The default learner beside `swifttd`, and 2,000 questions: python benchmarks/prediction_speed.py LOG.crtrlog

One core. The default learner has `td_bank.py`'s workload. `swifttd` is timed, if it is installed, on every twentieth
prediction, and scaled up.
"""

import sys
import time
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from common import use_one_core
from td_bank import ACTIVE, ALPHA, FEATURES, GAMMAS, LAM, SIGNALS, workload

from critter.launch import run
from critter.perception import Forecaster, Horde, Question
from critter.perception.td.horde import Demons, Features
from critter.robot import EVERY, Inbox, Observation, Observer
from critter.sim.critterbot import Critterbot

POLICIES = [{"forward": 0.2}, {"forward": -0.2}, {"turn": 0.8}, {"turn": -0.8}, {"left": 0.2}]


def milliseconds(step: Callable[..., object], stream: Iterable[Any]) -> float:
    times = []
    for arguments in stream:
        began = time.perf_counter()
        step(*arguments)
        times.append(time.perf_counter() - began)
    return 1e3 * float(np.mean(times[len(times) // 4 :]))


def default_learner(active: np.ndarray, signals: np.ndarray) -> None:
    ours = milliseconds(Forecaster(FEATURES, ACTIVE, SIGNALS).step, zip(active, signals, strict=True))
    print(f"Forecaster, {len(GAMMAS) * SIGNALS:,} predictions: {ours:.2f} ms a step")
    if not find_spec("swifttd"):
        return print("swifttd is not installed.")
    from swifttd import SwiftTDBinaryFeatures

    chosen = [(gamma, s) for gamma in GAMMAS for s in range(0, SIGNALS, 20)]
    learners = [
        SwiftTDBinaryFeatures(FEATURES, LAM, ALPHA, gamma, 1e-5, 0.1, 0.999, 1e-3, 1e-10) for gamma, _ in chosen
    ]

    def step(indices: list[int], row: list[float]) -> None:
        for learner, (_, s) in zip(learners, chosen, strict=True):
            learner.step(indices, row[s])

    theirs = 20 * milliseconds(step, zip(active.tolist(), signals.tolist(), strict=True))
    print(f"swifttd: {theirs:.0f} ms a step. Ours is {theirs / ours:.0f} times as fast")


def kernels(active: np.ndarray, signals: np.ndarray) -> None:
    """The behaviour takes one of the five policies' actions, and changes about once a second."""
    rng, states = np.random.default_rng(0), [Features.binary(row) for row in active]
    groups = [[Demons(FEATURES, 100, lam=LAM, alpha=ALPHA) for _ in GAMMAS] for _ in POLICIES]
    taken = np.repeat(rng.integers(len(POLICIES), size=len(active)), 10)

    def step(t: int) -> None:
        for policy, row in enumerate(groups):
            for gamma, demons in zip(GAMMAS, row, strict=True):
                if policy == taken[t]:
                    demons.learn(states[t - 1], signals[t, :100], gamma, states[t])
                else:
                    demons.clear_trace()
                demons.value(states[t])

    print(
        f"TDRC, 2,000 predictions, 5 policies, same features: {milliseconds(step, zip(range(1, len(active)))):.2f} ms"
    )


def questions(changes: dict[str, Any], what: str) -> None:
    observations: list[Observation] = []

    class Tap(Observer):
        inputs = {Observation: EVERY}

        def step(self, now: float, inbox: Inbox) -> None:
            observations.extend(inbox[Observation])

    run("nexting", seconds=200, seed=11, nodes={"predictor": None, "tap": Tap}, set=changes)
    names = [channel.name for channel in Critterbot.spec.channels]
    cumulants = [*names, *(f"{a} - {b}" for a in names[:10] for b in names[:10] if a != b)][:100]
    asked = [Question(c, seconds, policy=p) for p in POLICIES for seconds in (0.1, 0.5, 2, 8) for c in cumulants]
    horde = Horde(Critterbot.spec, {str(i): question for i, question in enumerate(asked)}, shown=["0", "1000"])
    steps = ([observations[i : i + 10]] for i in range(1, len(observations) - 10, 10))
    print(f"Horde with its formulas and features, {what}: {milliseconds(horde.feed, steps):.2f} ms")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    use_one_core()
    stream = workload(Path(sys.argv[1]))
    default_learner(*stream)
    kernels(*stream)
    questions({"actor.moves": POLICIES}, "a behaviour that takes their actions")
    questions({}, "any actions at all")
