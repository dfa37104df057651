"""Following objects towards a goal, by registering each picture to the first one and to the goal's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from critter.perception.table.pieces import Piece
from critter.perception.table.registration import Fit, alignments, match, register
from critter.perception.table.scene import Scene, parse, taken_apart
from critter.perception.table.view import Overhead, cell_of, place_of
from critter.robot.errors import CritterError
from critter.robot.messages import Goal
from critter.robot.pictures import decode

_ALIKE = 0.0014
_UNSEEN_LOOKS = 3
_UNMOVED = Fit(1, 0, 0)
_NEAR = 0.008
"""Metres by which a pixel may miss its object."""


class LostError(CritterError):
    """The goal cannot be followed in these pictures."""


@dataclass(frozen=True)
class Target:
    """Points that move with one piece, and where they should go."""

    piece: Piece
    points: np.ndarray
    goals: np.ndarray
    """A row for each way of meeting the goal."""
    slippery: bool = False
    """Its piece looks the same after a small turn, so a large turn between looks would lose the points."""

    def errors(self, turn: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The points' root mean square distance from the nearest goal, after each of these motions."""
        there = turn[..., None] * self.points + shift[..., None]
        misses = (there - goal for goal in self.goals)
        return np.sqrt(np.min([(miss.real**2 + miss.imag**2).mean(axis=-1) for miss in misses], axis=0))

    def shifted(self, by: complex) -> "Target":
        return replace(self, goals=self.goals + by)

    @property
    def error(self) -> float:
        return float(self.errors(np.ones(1), np.zeros(1))[0])


@dataclass
class _Thing:
    start: Piece
    heights: list[float]
    """Each that has been measured."""
    wanted: Piece | None = None
    now: Piece | None = None
    missed: int = 0
    """Looks in a row at which it was not found."""
    fit: Fit = _UNMOVED
    """From the start to now."""

    def expected(self) -> Piece:
        return self.start.moved(self.fit.turn, self.fit.shift)

    def seen(self) -> Piece:
        if not self.now:
            raise LostError("An object that must move can no longer be seen.")
        return self.now


class Tracker:
    """Never trusts a model for where things are: its guess only tells apart what looks the same."""

    def __init__(self, view: Overhead, goal: Goal, start: np.ndarray) -> None:
        self._view, self._goal, self._start_picture = view, goal, start
        self._goal_picture = self._fitted(decode(goal.picture, "The goal picture")) if goal.picture else None
        if not (goal.picture or goal.pixels.size) or goal.pixels.size % 4:
            raise LostError("A goal needs a picture, or four numbers for each pair of pixels.")
        self._pairs = goal.pixels.reshape(-1, 2, 2).astype(float)
        for x, y in self._pairs.reshape(-1, 2):
            if not (0 <= x < view.size[1] and 0 <= y < view.size[0]):
                raise LostError(
                    f"The pixel {x:g},{y:g} is outside the picture, which is {view.size[1]}x{view.size[0]}."
                )
        self._things = self._read_references(())

    def update(
        self, picture: np.ndarray, pushed: Piece | None = None, guess: Fit | None = None
    ) -> tuple[Scene, list[Target]]:
        """`guess` is how the piece that was `pushed` is thought to have moved."""
        for thing in self._things:
            if guess and pushed and thing.now is pushed:
                thing.fit = Fit(guess.turn * thing.fit.turn, guess.turn * thing.fit.shift + guess.shift, 0)
        scene = parse(self._view, picture, [thing.expected() for thing in self._things])
        if len(scene.pieces) > len(self._things):  # what seemed to be one thing may have come apart
            things = self._read_references(scene.pieces)
            if len(things) > len(self._things):
                for thing in things:
                    thing.fit = min(
                        self._things, key=lambda old: np.abs(old.start.cells - thing.start.centre).min()
                    ).fit
                self._things = things
        found = match(
            [thing.start for thing in self._things], scene.pieces, [t.expected().centre for t in self._things]
        )
        for i, thing in enumerate(self._things):
            thing.missed = 0 if i in found else thing.missed + 1
            thing.now = None
            if i in found:
                piece = scene.pieces[found[i]]
                thing.heights += [piece.height] * piece.measured
                # One height for every picture of it, so that an error in that is the same in all, and cancels.
                height = float(np.median(thing.heights or [thing.start.height]))
                thing.start = self._start.at_height(thing.start, height)
                if thing.wanted and self._wanted:
                    thing.wanted = self._wanted.at_height(thing.wanted, height)
                thing.now = scene.pieces[found[i]] = scene.at_height(piece, height)
                thing.fit = register(thing.start, thing.now, thing.fit.turn)
            elif (
                thing.missed <= _UNSEEN_LOOKS and scene.clearance()[cell_of(np.array(thing.expected().centre))] < 0.015
            ):
                thing.now = replace(thing.expected(), seen=cell_of(thing.expected().cells))  # hidden, or in a heap
                scene.pieces.append(thing.now)
        return scene, self._pose_targets() if self._wanted else self._point_targets()

    @property
    def missing(self) -> int:
        """Objects in the goal picture that match none on the table."""
        return max(0, len(self._wanted.pieces) - len(self._things)) if self._wanted else 0

    def _read_references(self, known: Sequence[Piece]) -> list[_Thing]:
        start, goal = parse(self._view, self._start_picture, known, placed=False), None
        if not start.pieces:
            raise LostError("No object is to be seen on the table.")
        if self._goal_picture is None:
            start = taken_apart(start)[0]
        else:
            start, goal = self._agreeing(start, self._goal_picture, known)
        things = [_Thing(piece, [piece.height] * piece.measured) for piece in start.pieces]
        if goal:
            for i, j in match(start.pieces, goal.pieces).items():
                things[i].wanted = wanted = goal.pieces[j]
                things[i].heights += [wanted.height] * wanted.measured
        self._start, self._wanted = start, goal
        return things

    def _agreeing(self, start: Scene, picture: np.ndarray, known: Sequence[Piece]) -> tuple[Scene, Scene]:
        """The start and the goal. Each helps to tell apart what touches in the other."""
        goal = parse(self._view, picture, known, placed=False)
        if not goal.pieces:
            raise LostError("No object is to be seen in the goal picture. Take it with this camera, as it stands.")
        if len(start.pieces) > len(goal.pieces):
            return start, parse(self._view, picture, start.pieces, placed=False)
        if len(start.pieces) < len(goal.pieces):
            return parse(self._view, self._start_picture, goal.pieces, placed=False), goal
        (split_start, then), (split_goal, later) = taken_apart(start), taken_apart(goal)
        moved_apart = len(then) == len(later) and not np.allclose(then, later, atol=0.005)
        return (split_start, split_goal) if moved_apart else (start, goal)

    def _pose_targets(self) -> list[Target]:
        """Two points about each centre, so far out that the allowed turn moves them by the allowed distance."""
        targets = []
        for piece, wanted in ((thing.seen(), thing.wanted) for thing in self._things if thing.wanted):
            points, goals = np.array([piece.centre]), np.array([[wanted.centre]])
            if self._goal.degrees < 180 and len(fits := alignments(piece, wanted)) <= 8:
                reach = min(0.15, self._goal.metres / math.radians(self._goal.degrees))
                points = piece.centre + np.array([-reach, reach])
                goals = np.array([fit.turn * points + fit.shift for fit in fits])
            targets.append(Target(piece, points, goals))
        return targets

    def _point_targets(self) -> list[Target]:
        """A goal pixel is where the point should appear, so it stands at the point's own height."""
        ends: dict[int, list[tuple[complex, complex]]] = {}
        for pair in self._pairs:
            seen, goal = self._view.under(pair)
            misses = [np.abs(place_of(*thing.start.seen) - seen).min() for thing in self._things]
            if min(misses) > _NEAR:
                raise LostError(f"No object is to be seen at the pixel {pair[0, 0]:g},{pair[0, 1]:g}.")
            if not self._view.visible[cell_of(goal)]:
                raise LostError(f"The pixel {pair[1, 0]:g},{pair[1, 1]:g} is out of the arm's reach.")
            i = int(np.argmin(misses))
            height, (turn, shift, _) = self._things[i].start.height_at(seen), self._things[i].fit
            point = turn * (seen - height * self._view.lean(seen)) + shift
            ends.setdefault(i, []).append((point, goal - height * self._view.lean(goal)))
        targets = []
        for i, both in ends.items():
            piece, (points, goals) = self._things[i].seen(), np.array(both).T
            targets.append(Target(piece, points, goals[None], slippery=len(alignments(piece, piece, _ALIKE)) > 2))
        return targets

    def _fitted(self, picture: np.ndarray) -> np.ndarray:
        (height, width), (theirs_high, theirs_wide) = self._view.size, picture.shape[:2]
        if abs(theirs_wide / theirs_high - width / height) > 0.01:
            raise LostError(
                f"The goal picture is {theirs_wide}x{theirs_high}, and the camera's are {width}x{height}. Take it with "
                "this camera, and do not crop it."
            )
        return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
