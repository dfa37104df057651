"""Where the planner teaches its pupil: on imagined tables, whose made-up objects move as the video model says."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from critter.control.imitation.network import Network, softmax
from critter.control.pushing.costs import Costs, Motions
from critter.control.pushing.pupil import OUTPUTS, Pupil, Sight
from critter.control.pushing.pushes import ArmReach
from critter.control.pushing.search import SearchSettings, beam, candidates, predicted
from critter.perception.table.contact import SCALE, headings
from critter.perception.table.pieces import Piece, measure
from critter.perception.table.practice import practice_scene
from critter.perception.table.scene import Scene
from critter.perception.table.tracker import Target
from critter.perception.table.view import CELL, pairs
from critter.perception.video.clips import Clip
from critter.robot.arm.inverse import Inverse
from critter.robot.spec import Spec

if TYPE_CHECKING:
    from critter.perception.video.model import VideoModel

_KEPT, _BEST = 64, 16
"""Of the pushes that the planner weighed, how many are learnt from, and how many of those are its best."""
_TEMPERATURE = 0.25
"""In pushes."""
_POSES = 0.3
"""The share of goals that fix a turn too."""
_NOWHERE = np.zeros(0, complex)


class Table(NamedTuple):
    scene: Scene
    target: Target
    near: float


class Lesson(NamedTuple):
    """The first push is the planner's choice."""

    features: np.ndarray
    regrets: np.ndarray
    """How much more each costs than the best, looking one push ahead."""
    motions: np.ndarray
    line: np.ndarray


class PushSchool:
    steps = 6

    def __init__(self, model: "VideoModel", spec: Spec, rng: np.random.Generator) -> None:
        inverse = Inverse(spec)
        self._model, self._rng, self.reach = model, rng, ArmReach(inverse)
        self._bare = practice_scene(spec)

    def deal(self) -> Table:
        rng, pieces = self._rng, list[Piece]()
        for _ in range(rng.integers(1, 5)):
            pieces.append(self._placed(self._shape(), pieces))
        piece, others = pieces[0], pieces[1:]
        wanted, points = self._placed(piece, others), rng.choice(piece.cells, 1) if rng.random() < 0.7 else piece.centre
        turn = np.exp(1j * np.angle((wanted.outline[0] - wanted.centre) / (piece.outline[0] - piece.centre)))
        if rng.random() < _POSES:
            points = piece.centre + np.array([-1, 1]) * rng.uniform(0.04, 0.08)
        goals = wanted.centre + turn * (np.atleast_1d(points) - piece.centre)
        target = Target(
            piece, np.atleast_1d(points), goals[None], slippery=np.size(points) == 1 and rng.random() < 0.15
        )
        return Table(replace(self._bare, pieces=pieces), target, rng.uniform(0.004, 0.01))

    def teach(self, table: Table) -> Lesson | None:
        (scene, target, near), rng, settings = table, self._rng, SearchSettings()
        if target.error <= near:
            return None
        costs, lines = Costs(scene, target, self.reach, near), candidates(target, self.reach, settings.samples, rng)
        (motions, spread), allowed = self._predicted(table, lines), self.reach.allows(lines, scene.clearance())
        if not (plan := beam(costs, lines, motions, spread, allowed, settings.horizon, settings.elites)):
            return None
        still = Motions(np.ones(1, complex), np.zeros(1, complex))
        totals = 2.5 * costs.remaining(motions, spread) + costs.of_push(still, motions, lines, spread)
        order = np.flatnonzero(allowed)[np.argsort(totals[allowed])]
        first = np.abs(lines - plan.lines[0]).sum(axis=1).argmin()
        kept = np.concatenate([[first], np.resize(order, _BEST - 1), rng.choice(order, _KEPT - _BEST)])
        features, side = Sight(scene, target, self.reach, near).features(lines[kept])
        turn, shift = motions.pick(kept)
        moved = ((turn - 1) * target.piece.centre + shift) / headings(lines[kept]) / SCALE
        effects = np.column_stack([moved.real, side * moved.imag, side * np.angle(turn)])
        return Lesson(features, totals[kept] - totals[order[0]], effects, lines[first])

    def advance(self, table: Table, lesson: Lesson, pupil: Pupil | None) -> Table | None:
        if not pupil:
            return self.pushed(table, lesson.line)
        plan = pupil.choose(Sight(table.scene, table.target, self.reach, table.near), _NOWHERE, self._rng)
        return plan and self.pushed(table, plan.lines[0])

    def pushed(self, table: Table, line: np.ndarray) -> Table:
        """With as much error as the model expects of itself. Only the target moves."""
        (scene, target, near), (x, y, twist) = table, self._rng.standard_normal(3) / 2
        (turn, shift), spread = self._predicted(table, line[None])
        centre = turn[0] * target.piece.centre + shift[0] + spread[0] * complex(x, y)
        turn = turn[0] * np.exp(1j * twist * spread[0] / target.piece.radius)
        shift = centre - turn * target.piece.centre
        moved = replace(target, piece=target.piece.moved(turn, shift), points=turn * target.points + shift)
        return Table(replace(scene, pieces=[moved.piece, *scene.pieces[1:]]), moved, near)

    def fit(self, lessons: Sequence[Lesson]) -> Pupil:
        """A quarter of each label is the planner's own choice, and the rest is shared by what else it rated well."""
        features, regrets, motions = (np.array([lesson[i] for lesson in lessons]) for i in range(3))
        wanted = 0.75 * softmax(-regrets / _TEMPERATURE) + 0.25 * np.eye(_KEPT)[0]

        def slope(outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
            ratings = softmax(outputs[..., 0]) - wanted[rows]
            return np.dstack([ratings, 4 * np.clip(outputs[..., 1:] - motions[rows], -0.3, 0.3) / _KEPT])

        network = Network.fresh(features, (96, 64, 64, OUTPUTS), self._rng)
        network.fit(features, slope, min(200 + len(lessons), 10_000), 16, self._rng)
        return Pupil(network)

    def agreement(self, pupil: Pupil, lessons: Sequence[Lesson]) -> float:
        """Its choice is within half a push of the planner's, by the planner's costs."""
        picks = [(lesson.regrets, pupil.network(lesson.features)[:, 0].argmax()) for lesson in lessons]
        return float(np.mean([regrets[pick] <= regrets[0] + 0.5 for regrets, pick in picks]))

    def _predicted(self, table: Table, lines: np.ndarray) -> tuple[Motions, np.ndarray]:
        piece = table.target.piece

        def carry(points: np.ndarray, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return self._model.carry(Clip.of(table.scene), piece, points, pairs(lines).reshape(len(lines), 1, 4))

        return predicted(carry, piece, lines)

    def _shape(self) -> Piece:
        """An oval, a polygon, or two or three bars that cross, from 3 to 9 cm across."""
        rng, mask, top = self._rng, np.zeros((100, 100), np.uint8), self._bare.top
        size, bars = rng.uniform(0.017, 0.04) / CELL, rng.choice([0, 0, 2, 2, 3])
        if bars:
            half = rng.uniform(0.006, 0.011) / CELL
            corners = np.array([-half, 1, 1, -half]), 1j * half * np.array([-1, -1, 1, 1])
            ways = np.exp(1j * (np.pi / 2 * rng.permutation(4)[:bars] + rng.normal(0, 0.2, bars)))
            parts = [way * (np.where(corners[0] > 0, size * rng.uniform(0.7, 1.4), -half) + corners[1]) for way in ways]
        else:
            count = rng.choice([3, 4, 4, 5, 24])
            angles = (np.arange(count) + rng.uniform(-0.2, 0.2, count)) * 2 * np.pi / count + rng.uniform(0, np.pi)
            parts = [size * (np.cos(angles) + 1j * rng.uniform(0.5, 1) * np.sin(angles))]
        for part in parts:
            cv2.fillPoly(mask, [np.rint(50 + pairs(part)).astype(np.int32)], 1)
        rows, columns = np.nonzero(mask)
        return measure(top, rows, columns, 0, 0.02)

    def _placed(self, piece: Piece, others: Sequence[Piece]) -> Piece:
        """Somewhere in reach and, if that can be found, clear of the others."""
        rng, reach = self._rng, self.reach
        for _ in range(100):
            place = reach.axis + rng.uniform(*reach.ring) * np.exp(1j * rng.uniform(-0.9, 0.9))
            turn = np.exp(2j * np.pi * rng.random())
            moved = piece.moved(turn, place - turn * piece.centre)
            gaps = [np.abs(moved.outline[::2, None] - other.cells[::9]).min() for other in others]
            if reach.astray(np.array(place), piece.radius) < 0.01 and min(gaps, default=1) > 0.01:
                break
        return moved
