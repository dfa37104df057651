"""Fitting a clone: which steps count, which channels matter, and the held-out error."""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from critter.control.imitation.clone import Clone, Outline, train
from critter.control.imitation.demonstrations import Demonstrations, positions
from critter.control.imitation.eye import COLOUR
from critter.control.imitation.network import Network
from critter.control.imitation.senses import Senses, readable
from critter.robot.errors import CritterError, suggest
from critter.robot.spec import Spec

SOURCES = ("teleop", "policy", "reflex", "idle")
ECHOES = (
    "wheel",
    "gyro",
    "accel",
    "current",
    "load",
    "temperature",
    "battery",
    "odometer",
    "reward",
    "terminal",
    "truncated",
)
"""Kinds of channel that follow from the robot's own actions. A clone that read them would learn to repeat itself."""
MOST_CHOICES = 32
_MEMORY = [0.15, 0.8]
_REACTION = 0.1
"""Seconds by which a person's action is taken to come after the reading that it answers, unless that fits worse."""
_BLOCK_SECONDS, _FOLDS = 8.0, 5
"""The last of every five blocks is held out."""
_WORTH = 0.93
"""A kind of channel is read if it leaves at most this share of the error."""
_TELLING, _NOTICEABLE = 0.25, 0.98
"""Most of an unsteady person's error is their own. So it is also read if it gives this share of all that is explained,
and leaves at most that share of the error."""
_LEAST_STEPS = 40
_CORRECTIONS = 0.3
"""The share of the weight that corrections are raised to, as far as five times their own."""
_SCOUTED = 8000
_RIDGES = np.array([0.02, 0.2, 2])


class Lessons(NamedTuple):
    """Steps to learn from. `inputs` are (steps, 1 + means, channels). `targets` are the actions then, and later."""

    inputs: np.ndarray
    targets: np.ndarray
    corrections: np.ndarray
    held_out: np.ndarray
    left_out: dict[str, float]
    """Seconds of each other source."""


class Fitted(NamedTuple):
    clone: Clone
    facts: dict[str, Any]
    real: np.ndarray
    predicted: np.ndarray
    """With `real`, the actions of the held-out steps."""


def chosen(shown: Demonstrations, sources: Collection[str]) -> list[np.ndarray]:
    """For each stretch, "" at each row to learn from, and at the others why not. A step of no source is a person's."""
    for word in sources:
        if word not in SOURCES:
            raise CritterError(f"Cannot learn from '{word}'. {suggest(word, SOURCES)}")
    found = []
    for stretch in shown.stretches:
        who = np.array([source.partition(":")[0] or "teleop" for source in stretch.source], object)
        wanted = np.isin(who, list(sources))
        idle = shown.idle(stretch) & wanted & ("idle" not in sources)
        found.append(np.where(idle, "idle", np.where(wanted, "", who)))
    return found


def gather(shown: Demonstrations, sources: Collection[str]) -> Lessons:
    # A joint's goal from any later would speed it up. That of the next row makes up for the clone's own delay.
    late = 0 if shown.spec.turns else 1 if positions(shown.spec) else round(_REACTION / shown.period)
    inputs, targets, corrections, reasons = [], [], [], chosen(shown, sources)
    for stretch, why in zip(shown.stretches, reasons, strict=True):
        rows, senses = np.flatnonzero(why == ""), Senses(shown.spec, list(readable(shown.spec)), _MEMORY, shown.period)
        ends = np.append(np.flatnonzero(why != ""), len(why))
        last = ends[np.searchsorted(ends, rows)] - 1
        inputs.append(np.array([senses.step(values) for values in stretch.values], np.float32)[rows])
        targets.append(stretch.action[[rows, np.minimum(rows + late * (stretch.source[rows] != "policy"), last)]])
        corrections.append((stretch.source[rows] == "teleop") & stretch.corrects)
    names, counts = np.unique(np.concatenate([[], *reasons]).astype(str), return_counts=True)
    left_out = {
        name: round(n * shown.period, 1) for name, n in zip(names.tolist(), counts.tolist(), strict=True) if name
    }
    if (steps := sum(map(len, inputs))) < _LEAST_STEPS:
        others = ", ".join(f"{seconds:g} s {name}" for name, seconds in left_out.items())
        advice = "To copy a policy, add --from policy." if "policy" in left_out else "Record more with `run teleop`."
        raise CritterError(
            f"There is too little to learn from: {steps * shown.period:.1f} s of {' and '.join(sources)}"
            f"{f', beside {others}' * bool(others)}. {' '.join([*shown.notes[:3], advice])}"
        )
    block = min(round(_BLOCK_SECONDS / shown.period), steps // _FOLDS)
    held_out = np.arange(steps) // block % _FOLDS == _FOLDS - 1
    return Lessons(np.concatenate(inputs), np.hstack(targets), np.concatenate(corrections), held_out, left_out)


def named_channels(spec: Spec, names: Sequence[str]) -> list[int]:
    """Each name is of a channel, or of a kind."""
    kinds = list(readable(spec).values())
    return sorted(
        {i for name in names for i in [i for i, kind in enumerate(kinds) if kind == name] or [spec.index(name)]}
    )


def fit_clone(shown: Demonstrations, sources: Collection[str], channels: Sequence[str], seed: int) -> Fitted:
    """The errors are of a first fit, without the held-out steps. The clone that is given then learns from them too."""
    spec, rng, lessons = shown.spec, np.random.default_rng(seed), gather(shown, sources)
    (real, later), held_out = lessons.targets, lessons.held_out
    few = len(np.unique(real.round(4), axis=0)) <= min(MOST_CHOICES, len(held_out) // 10)
    recorded, known = np.isfinite(lessons.inputs).all(axis=(0, 1)), list(readable(spec))
    recorded[len(spec.channels) :] &= recorded[spec.of_kind("wheel")].all()
    joints = [] if few or not recorded[positions(spec)].all() else positions(spec)
    columns = sorted({*named_channels(spec, channels), *joints})
    if lacking := [known[i] for i in columns if not recorded[i]]:
        raise CritterError(f"The channel '{lacking[0]}' is not in all of these recordings. Leave it out of --channels.")
    if not channels:
        changes = real - lessons.inputs[:, 0, joints] if joints else real
        columns = _telling(spec, lessons.inputs, changes, recorded, joints, rng)
    inputs = lessons.inputs[..., columns].reshape(len(held_out), -1)
    prompt, late = (_scout(lessons.inputs[:, 0, columns], each, seed) for each in (real, later))
    real = later if joints or _WORTH * late < prompt else real
    blends = "teleop" in sources and not (positions(spec) or any(action.whole for action in spec.actions))
    names = [known[i] for i in columns], [action.name for action in spec.actions]
    eye = shown.eye if any(name.startswith(COLOUR) for name in names[0]) else None
    outline = Outline(
        spec.name, *names, shown.period, _MEMORY, bool(joints), blends, shown.origins, eye.followed if eye else 0
    )
    share = lessons.corrections.mean()
    boost = np.clip(_CORRECTIONS * (1 - share) / max((1 - _CORRECTIONS) * share, 1e-9), 1, 5)
    weights, choices = np.where(lessons.corrections, boost, 1.0), np.unique(real.round(4), axis=0) if few else None
    trial = train(spec, outline, inputs[~held_out], real[~held_out], choices, rng, weights[~held_out])
    predicted, base = trial.act(inputs[held_out]), trial.base(inputs)
    usual = (base + (real - base)[~held_out].mean(axis=0) + 0 * real)[held_out]
    errors, baselines = (np.sqrt(((guess - real[held_out]) ** 2).mean(axis=0)) for guess in (predicted, usual))
    varied = baselines > 1e-6
    facts = {
        "robot": spec.name,
        "seconds": round(len(real) * shown.period, 1),
        "correction_seconds": round(float(lessons.corrections.sum() * shown.period), 1),
        "left_out_seconds": lessons.left_out,
        "channels": outline.channels,
        "choices": None if choices is None else len(choices),
        "held_out_error": float((errors[varied] / baselines[varied]).mean()) if varied.any() else 0.0,
        "errors": {
            action.name: {"unit": action.unit, "clone": float(error), "baseline": float(baseline)}
            for action, error, baseline in zip(spec.actions, errors, baselines, strict=True)
        },
    }
    clone = train(spec, outline, inputs, real, choices, rng, weights)
    clone.eye = eye
    return Fitted(clone, facts, real[held_out], predicted)


def _telling(
    spec: Spec,
    inputs: np.ndarray,
    targets: np.ndarray,
    recorded: np.ndarray,
    joints: list[int],
    rng: np.random.Generator,
) -> list[int]:
    """Adds one kind of channel at a time, while that lowers the held-out error by enough. If none does, all."""
    kinds: dict[str, list[int]] = {}
    for i, kind in enumerate(readable(spec).values()):
        if recorded[i] and i not in joints:
            kinds.setdefault(kind, []).append(i)
    groups = [group for kind, group in kinds.items() if kind not in ECHOES] or ([] if joints else list(kinds.values()))
    if not (groups or joints):
        raise CritterError(f"These recordings share no channel with '{spec.name}'.")
    groups = [group for group in groups if np.ptp(inputs[:, 0, group], axis=0).any()] or groups
    columns, seed = list(joints), int(rng.integers(1 << 32))
    least = unexplained = _scout(inputs[..., columns] if columns else 0 * targets, targets, seed)
    while groups:
        errors = [_scout(inputs[..., columns + group], targets, seed) for group in groups]
        gain, best = least - min(errors), min(errors)
        if best >= (_NOTICEABLE if gain > _TELLING * (unexplained - best) else _WORTH) * least:
            break
        least = best
        columns += groups.pop(errors.index(least))
    return sorted(columns or chain(*groups))


def _scout(inputs: np.ndarray, targets: np.ndarray, seed: int) -> float:
    """A quick guess at how well these inputs would do: the cross-validated error of a ridge on random features."""
    some = slice(None, None, len(inputs) // _SCOUTED + 1)
    rows, wanted = inputs[some].reshape(len(targets[some]), -1), targets[some] / (targets.std(axis=0) + 1e-6)
    linear, hidden, _ = Network.fresh(rows, (96, 1), np.random.default_rng(seed)).activities(rows)
    features = np.column_stack([linear, hidden, np.full(len(rows), 10.0)])
    folds = list(zip(np.array_split(features, _FOLDS), np.array_split(wanted, _FOLDS), strict=True))
    gram, moments, errors = features.T @ features, features.T @ wanted, np.zeros(len(_RIDGES))
    ridges = _RIDGES[:, None, None] * len(rows) * np.eye(len(gram))
    for x, y in folds:
        guesses = x @ np.linalg.solve(gram - x.T @ x + ridges, (moments - x.T @ y)[None])
        errors += ((guesses.clip(wanted.min(axis=0), wanted.max(axis=0)) - y) ** 2).sum(axis=(1, 2))
    return float(errors.min())
