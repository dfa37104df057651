"""Searches for the pushes that take one target to its goal."""

from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

import msgspec
import numpy as np

from critter.control.pushing.costs import Costs, Motions, rigid_fit
from critter.control.pushing.pushes import LONGEST, SHORTEST, Reach
from critter.perception.table.pieces import Piece
from critter.perception.table.tracker import Target
from critter.robot.settings import Settings

Carry = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From points and (N, H, 2) lines to where the points go, and the likely error."""
Allowed = Callable[[np.ndarray], np.ndarray]

_STILL = Motions(np.ones(1, complex), np.zeros(1, complex))
_LAST_WEIGHT = 1.5
_CAREFUL = 0.055
_TRIED = 160
"""Of each state's successors, how many of the nearest to the goal are checked for obstacles."""


class SearchSettings(Settings, frozen=True):
    search: Literal["beam", "cem", "scripted"] = "beam"
    samples: Annotated[int, msgspec.Meta(ge=16, le=20_000)] = 900
    """Pushes, or for "cem" sequences in each round, that the model predicts."""
    horizon: Annotated[int, msgspec.Meta(ge=1, le=10)] = 3
    """Pushes to look ahead."""
    elites: Annotated[int, msgspec.Meta(ge=2, le=500)] = 20
    """Sequences kept after each push of the beam, or each round of "cem"."""
    rounds: Annotated[int, msgspec.Meta(ge=1, le=20)] = 3
    hold: Annotated[int, msgspec.Meta(ge=1, le=10)] = 1
    """For "cem": steps of the model over which each push is spread."""


class Plan(NamedTuple):
    lines: np.ndarray
    first: Motions
    """What its first push is expected to do."""
    gain: float
    """How much better it is than doing nothing."""
    harm: float
    """What its pushes cost in disturbance and doubt."""
    left: float
    """Metres from the goal at its end."""


def search(
    settings: SearchSettings, costs: Costs, carry: Carry, allowed: Allowed, rng: np.random.Generator
) -> Plan | None:
    """None if no push can be made. Only the first push is checked by `allowed`, and only it will be made."""
    if settings.search == "scripted":
        return _scripted(costs, allowed)
    lines, piece = candidates(costs.target, costs.reach, settings.samples, rng), costs.target.piece
    if settings.search == "cem":
        return _cross_entropy(settings, costs, lines, lambda pushes: _carried(carry, piece, pushes), allowed, rng)
    return beam(costs, lines, *predicted(carry, piece, lines), allowed(lines), settings.horizon, settings.elites)


def predicted(carry: Carry, piece: Piece, lines: np.ndarray) -> tuple[Motions, np.ndarray]:
    """What each push would do alone, and the likely error in that."""
    motions, spread = _carried(carry, piece, lines[:, None])
    return motions.pick((..., 0)), spread[:, 0]


def _carried(carry: Carry, piece: Piece, lines: np.ndarray) -> tuple[Motions, np.ndarray]:
    handles = piece.outline[::8]
    carried, spread = carry(handles, lines)
    return rigid_fit(handles, carried), spread


def candidates(target: Target, reach: Reach, count: int, rng: np.random.Generator) -> np.ndarray:
    """From every side, but more of them towards the goal, and more that are no longer than needed."""
    towards = np.angle((target.goals - target.points).mean())
    angles = np.where(rng.random(count) < 0.35, rng.normal(towards, 0.5, count), rng.uniform(-np.pi, np.pi, count))
    longest = np.where(rng.random(count) < 0.6, min(LONGEST, 0.008 + 1.3 * target.error), LONGEST)
    across = rng.uniform(-1, 1, count) * np.where(rng.random(count) < 0.3, 0.4, 1)
    if target.slippery:
        across, longest = 0.3 * across, np.minimum(longest, _CAREFUL)
    return reach.aim(target.piece, np.exp(1j * angles), across, rng.uniform(reach.shortest, longest))


def beam(
    costs: Costs, lines: np.ndarray, motions: Motions, spread: np.ndarray, allowed: np.ndarray, depth: int, width: int
) -> Plan | None:
    """The pushes are predicted once. A later push is one of the same, moved with the piece."""
    states, paths = _STILL, np.zeros((1, 0), int)
    spent, harm, best = np.zeros(1), np.zeros(1), None
    idle = float(costs.remaining(_STILL, 0)[0])
    for level in range(depth):
        before = states.pick((..., None))
        after = before.then(motions)
        remaining = costs.remaining(after, spread) + (0 if level else np.where(allowed, 0, np.inf))
        tried = np.argsort(remaining, axis=1)[:, : _TRIED if level else None]
        index = np.arange(len(tried))[:, None], tried
        after, remaining = after.pick(index), remaining[index]
        moved = before.turn[..., None] * lines[tried] + before.shift[..., None]
        harms = harm[:, None] + costs.of_push(before, after, moved, spread[tried])
        so_far = spent[:, None] + remaining
        # Stopping here means staying this far off for the pushes that are left.
        totals = so_far + harms + remaining * (depth - 1 - level + _LAST_WEIGHT)
        state, push = np.unravel_index(_varied(totals.ravel(), after, costs, width), totals.shape)
        if not len(state):
            break
        states, paths = after.pick((state, push)), np.column_stack([paths[state], tried[state, push]])
        spent, harm = so_far[state, push], harms[state, push]
        gain = idle * (depth + _LAST_WEIGHT) - float(totals[state[0], push[0]])
        if best is None or gain > best.gain:
            left = float(costs.target.errors(*states)[0])
            best = Plan(
                _unrolled(lines[paths[0]], motions.pick(paths[0])), motions.pick(paths[0, 0]), gain, harm[0], left
            )
    return best


def _varied(totals: np.ndarray, after: Motions, costs: Costs, width: int) -> np.ndarray:
    """The best few that leave the piece in different places, so that the beam can go round things."""
    order = np.argsort(totals)[: 40 * width]
    order = order[np.isfinite(totals[order])]
    turn = after.turn.ravel()[order]
    centres = (turn * costs.target.piece.centre + after.shift.ravel()[order]) / np.clip(
        costs.target.error / 5, 0.003, 0.02
    )
    keys = (
        np.rint(centres.real)
        + 1e3 * np.rint(centres.imag)
        + 1e6 * np.rint(2 * np.angle(turn)) * (len(costs.target.points) > 1)
    )
    return order[np.sort(np.unique(keys, return_index=True)[1])[:width]]


def _unrolled(lines: np.ndarray, motions: Motions) -> np.ndarray:
    state, unrolled = _STILL, []
    for i, line in enumerate(lines):
        unrolled.append(state.turn * line + state.shift)
        state = state.then(motions.pick(i))
    return np.array(unrolled)


def _cross_entropy(
    settings: SearchSettings,
    costs: Costs,
    aimed: np.ndarray,
    predict: Callable[[np.ndarray], tuple[Motions, np.ndarray]],
    allowed: Allowed,
    rng: np.random.Generator,
) -> Plan | None:
    """Whole sequences go through the model. The first round's pushes are aimed as if the piece went with the tool."""
    shape, hold = (settings.samples, settings.horizon), settings.hold
    lines = aimed[rng.integers(len(aimed), size=shape)]
    shoves = 0.6 * np.diff(lines, axis=-1)
    lines += np.cumsum(shoves, axis=1) - shoves
    weights = np.append(np.ones(settings.horizon - 1), 1 + _LAST_WEIGHT)
    best = None
    for _ in range(settings.rounds):
        parts = lines[..., :1, None] + np.diff(lines, axis=-1)[..., None] * (np.arange(hold)[:, None] + (0, 1)) / hold
        motions, spread = predict(parts.reshape(len(lines), -1, 2))
        after, spread = motions.pick((..., slice(hold - 1, None, hold))), spread[:, hold - 1 :: hold]
        before = Motions(
            *(np.insert(part[:, :-1], 0, start, axis=1) for part, start in zip(after, (1, 0), strict=True))
        )
        harms = np.minimum(costs.of_push(before, after, lines, spread), 10).sum(axis=1)
        totals = costs.remaining(after, spread) @ weights + harms + np.where(allowed(lines[:, 0]), 0, np.inf)
        order = np.argsort(totals)[: settings.elites]
        gain, i = float(costs.remaining(_STILL, 0)[0] * weights.sum() - totals[order[0]]), order[0]
        if np.isfinite(gain) and (best is None or gain > best.gain):
            best = Plan(lines[i], after.pick((i, 0)), gain, harms[i], float(costs.target.errors(*after.pick((i, -1)))))
        noise = rng.standard_normal((*shape, 2)) + 1j * rng.standard_normal((*shape, 2))
        lines = lines[order].mean(axis=0) + lines[order].std(axis=0) * noise / np.sqrt(2)
    return best


def _scripted(costs: Costs, allowed: Allowed) -> Plan | None:
    """With no model: push through the centre, as near to the goal's direction as is safe, and expect it to follow."""
    target = costs.target
    needed = (target.goals - target.points).mean(axis=1)
    needed = needed[np.abs(needed).argmin()]
    angles, shares = (grid.ravel() for grid in np.meshgrid(np.radians(np.arange(-90, 91, 5)), (1, 0.6, 0.3)))
    ways = np.exp(1j * (np.angle(needed) + angles))
    travels = np.clip(abs(needed) * shares, SHORTEST, LONGEST)
    lines = costs.reach.aim(target.piece, ways, np.zeros(len(ways)), travels)
    return beam(costs, lines, Motions(np.ones_like(ways), ways * travels), np.zeros(len(ways)), allowed(lines), 1, 1)
