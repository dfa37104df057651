"""Following objects towards a goal, by registering each picture to the first one and to the goal's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from critter.perception.table.pieces import Piece
from critter.perception.table.registration import Fit, match, register
from critter.perception.table.scene import Scene, parse
from critter.perception.table.view import View, cell_of, place_of
from critter.robot.errors import CritterError
from critter.robot.messages import Goal
from critter.robot.pictures import decode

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

    def errors(self, turn: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """The points' root mean square distance from the nearest goal, after each of these motions."""
        there = turn[..., None] * self.points + shift[..., None]
        misses = (there - goal for goal in self.goals)
        return np.sqrt(np.min([(miss.real**2 + miss.imag**2).mean(axis=-1) for miss in misses], axis=0))

    @property
    def error(self) -> float:
        return float(self.errors(np.ones(1), np.zeros(1))[0])


class Tracker:
    """Never trusts a model for where things are: its guess only tells apart what looks the same."""

    def __init__(self, view: View, goal: Goal, start: np.ndarray) -> None:
        self._view, self._goal, self._start_picture = view, goal, start
        self._goal_picture = self._fitted(decode(goal.picture, "The goal picture")) if goal.picture else None
        self._pairs = goal.pixels.reshape(-1, 2, 2).astype(float)
        if not goal.picture and not len(self._pairs):
            raise LostError("The goal has neither pixels nor a picture.")
        for x, y in self._pairs.reshape(-1, 2):
            if not (0 <= x < view.size[1] and 0 <= y < view.size[0]):
                raise LostError(f"The pixel {x:g},{y:g} is outside the picture, which is {view.size[1]}x{view.size[0]}.")
        self._start: list[Piece] = []
        self._wanted: dict[int, Piece] = {}
        self._read_references([])
        self._fits = [Fit(1, 0, 0)] * len(self._start)
        self._now: dict[int, Piece] = dict(enumerate(self._start))

    def update(self, picture: np.ndarray, pushed: Piece | None = None, guess: Fit | None = None) -> tuple[Scene, list[Target]]:
        """`guess` is how the piece that was `pushed` is thought to have moved."""
        known = []
        for i, piece in self._now.items():
            if piece is pushed and guess:
                turn, shift, _ = self._fits[i]
                self._fits[i] = Fit(guess.turn * turn, guess.turn * shift + guess.shift, 0)
                piece = piece.moved(guess.turn, guess.shift)
            known.append(piece)
        scene = parse(self._view, picture, known)
        if len(scene.pieces) > len(self._start):  # what seemed to be one thing may have come apart
            before = self._start
            self._read_references(scene.pieces)
            origins = [min(range(len(before)), key=lambda i: abs(before[i].cells - p.centre).min()) for p in self._start]
            self._fits = [self._fits[i] for i in origins]
        expected = [fit.turn * piece.centre + fit.shift for piece, fit in zip(self._start, self._fits, strict=True)]
        self._now = {i: scene.pieces[j] for i, j in match(self._start, scene.pieces, expected).items()}
        for i, piece in self._now.items():
            self._fits[i] = register(self._start[i], piece, self._fits[i].turn)[0]
        return scene, self._pose_targets() if self._wanted else self._point_targets()

    def _read_references(self, known: Sequence[Piece]) -> None:
        start = parse(self._view, self._start_picture, known, placed=False).pieces
        if not start:
            raise LostError("No object is to be seen on the table.")
        if len(start) <= len(self._start):
            return
        if self._goal_picture is not None:
            goal = parse(self._view, self._goal_picture, start, placed=False).pieces
            if not goal:
                raise LostError("No object is to be seen in the goal picture. Take it with this camera, as it stands.")
            if len(goal) > len(start):
                start = parse(self._view, self._start_picture, goal, placed=False).pieces
            self._wanted = {i: goal[j] for i, j in match(start, goal).items()}
        self._start = start

    def _piece(self, i: int) -> Piece:
        if i not in self._now:
            raise LostError("An object that must move can no longer be seen.")
        return self._now[i]

    def _pose_targets(self) -> list[Target]:
        """Two points about each centre, so far out that the allowed turn moves them by the allowed distance."""
        targets = []
        for i, wanted in self._wanted.items():
            piece = self._piece(i)
            points, goals = np.array([piece.centre]), np.array([[wanted.centre]])
            if self._goal.degrees < 180 and len(fits := register(piece, wanted)) <= 8:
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
            misses = [np.abs(place_of(*piece.seen) - seen).min() for piece in self._start]
            if min(misses) > _NEAR:
                raise LostError(f"No object is to be seen at the pixel {pair[0, 0]:g},{pair[0, 1]:g}.")
            if not self._view.visible[cell_of(goal)]:
                raise LostError(f"The pixel {pair[1, 0]:g},{pair[1, 1]:g} is out of the arm's reach.")
            i = int(np.argmin(misses))
            height, (turn, shift, _) = self._start[i].height_at(seen), self._fits[i]
            point = turn * (seen - height * self._view.lean(seen)) + shift
            ends.setdefault(i, []).append((point, goal - height * self._view.lean(goal)))
        return [Target(self._piece(i), np.array(both)[:, 0], np.array(both)[None, :, 1]) for i, both in ends.items()]

    def _fitted(self, picture: np.ndarray) -> np.ndarray:
        (height, width), (theirs_high, theirs_wide) = self._view.size, picture.shape[:2]
        if abs(theirs_wide / theirs_high - width / height) > 0.01:
            raise LostError(
                f"The goal picture is {theirs_wide}x{theirs_high}, and the camera's are {width}x{height}. Take it with "
                "this camera, and do not crop it."
            )
        return cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
