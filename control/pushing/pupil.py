"""A fast policy for pushing: one small network rates each push that it is offered, with no model and no search."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from critter.control.imitation.files import reading_policy, write_policy
from critter.control.imitation.network import Network
from critter.control.pushing.costs import Motions
from critter.control.pushing.pushes import ArmReach
from critter.control.pushing.search import Plan, candidates
from critter.perception.table import contact
from critter.perception.table.contact import SCALE, TRAVEL, contacts, headings, shape_of
from critter.perception.table.pieces import Piece
from critter.perception.table.scene import Scene
from critter.perception.table.tracker import Target
from critter.perception.table.view import CELL, CORNER, SHAPE, cell_of
from critter.robot.errors import CritterError
from critter.robot.spec import Spec

KIND = "push"
OUTPUTS = 4
"""A push's rating; then, for the tracker, the expected shift along and across it, and the turn."""
_OFFERED, _CHECKED = 96, 4
_TRIES = 4
_COARSE = 3
"""Cells of the view in one of the map of other things."""
_AROUND = round(0.08 / CELL)
"""Cells beyond a piece within which the tool comes down."""
_FEATURES = contact.FEATURES + 30


class Sight:
    """What the policy knows of one target in a scene."""

    def __init__(self, scene: Scene, target: Target, reach: ArmReach, near: float) -> None:
        self.target = replace(target, piece=replace(target.piece, outline=target.piece.outline[::2]))
        self.reach, self._near = reach, near
        taken = scene.clutter.copy()
        taken[cell_of(np.concatenate([[], *(p.cells for p in scene.pieces if p is not target.piece)]))] = 1
        self._others = cv2.distanceTransform(1 - taken[::_COARSE, ::_COARSE], cv2.DIST_L2, 3)
        self.clearance = _clearance_round(target.piece, taken, scene.view.visible)

    def features(self, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row for each push, in its own frame. That is mirrored where the second array is -1."""
        piece, points, goals = self.target.piece, self.target.points, self.target.goals
        shape, ways = shape_of(piece), headings(lines)
        centre, radius = shape[-3], np.sqrt(2 * shape[-1].real)
        goal = goals[np.abs(goals - points).sum(axis=1).argmin()]
        point, needed, lever = points.mean(), (goal - points).mean(), abs(points[-1] - points[0]) / 2
        turn = np.angle((goal[-1] - goal[0]) * np.conj(points[-1] - points[0])) if lever else 0.0
        met = contacts(shape[None, None], lines, self.reach.blade)[:, 0]
        side = np.where(((centre - lines[:, 0]) / ways).imag < 0, -1.0, 1.0)
        shove = ways * (met[:, TRAVEL] - contact.SLACK)  # as if it went with the tool
        end, left, outward = centre + shove, needed - shove, centre - self.reach.axis
        vectors = np.array([(point - centre) / SCALE, needed / SCALE, _unit(needed, 0.002), _unit(outward, 0)])
        vectors = np.column_stack([np.outer(np.conj(ways), vectors), _unit(left / ways, 0.01)])
        swept = self._room(piece.outline[::4] + shove[:, None, None] * np.array([[0], [0.5], [1]])).min(axis=2)
        flanks = end[:, None] + ways[:, None] * radius * (1j * side[:, None] * (1, 0, -1) + (0, 1, 0))
        onward = end[:, None] + left[:, None] * (0, 0.25, 0.5, 0.75)
        room = self._room(np.column_stack([flanks, onward, lines[:, 1]]))
        error = np.hypot(abs(needed), lever * turn)
        same = np.log(error + 1e-3), np.log(self._near), lever, abs(outward)
        rows = np.column_stack(
            [
                np.where(side[:, None] < 0, contact.mirror_features(met[:, 3:]), met[:, 3:]),
                vectors.real,
                vectors.imag * side[:, None],
                np.minimum(swept, 0.02),
                room,
                side * turn,
                side * np.tanh(5 * turn),
                np.log(np.abs(left) + 0.003),
                np.abs(left) - abs(needed),
                self.reach.astray(end, radius),
                np.broadcast_to(same, (len(lines), len(same))),
            ]
        )
        return rows.astype(np.float32), side

    def _room(self, places: np.ndarray) -> np.ndarray:
        """Metres from anything else, up to a few centimetres."""
        cells = (places.reshape(len(places), -1) - CORNER).astype(np.complex64) * np.float32(1 / _COARSE / CELL)
        found = cv2.remap(self._others, cells.imag, cells.real, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return _COARSE * CELL * np.minimum(found, 0.06 / _COARSE / CELL).reshape(places.shape)


class Pupil:
    def __init__(self, network: Network) -> None:
        self.network = network

    def choose(self, sight: Sight, futile: np.ndarray, rng: np.random.Generator) -> Plan | None:
        """The best rated of some pushes that is safe by the planner's own test, and starts at no `futile` place."""
        for _ in range(_TRIES):
            lines = candidates(sight.target, sight.reach, _OFFERED, rng)
            features, side = sight.features(lines)
            outputs = self.network(features)
            for some in np.split(np.argsort(-outputs[:, 0]), [_CHECKED]):
                for i in some[sight.reach.allows(lines[some], sight.clearance, futile)][:1]:
                    _, along, across, angle = outputs[i].tolist()
                    turn, centre = np.exp(1j * side[i] * angle), sight.target.piece.centre
                    shift = SCALE * headings(lines[i]) * complex(along, side[i] * across)
                    return Plan(lines[i : i + 1], Motions(turn, centre + shift - turn * centre), 0, 0, 0)
        return None

    def save(self, folder: Path, spec: Spec, origins: list[str]) -> None:
        blade = spec.arm and spec.arm.blade
        write_policy(folder, KIND, self.network.arrays(), {"robot": spec.name, "blade": blade, "origins": origins})

    @classmethod
    def load(cls, folder: str | Path | None, spec: Spec | None = None) -> "Pupil":
        with reading_policy(folder, KIND) as (arrays, header):
            pupil = cls(Network(arrays))
            pupil.network(np.zeros(_FEATURES)).reshape(OUTPUTS)
            if spec and not (spec.arm and np.allclose(header["blade"], spec.arm.blade, atol=0.003)):
                raise CritterError(f"The policy {folder} is for the tool of '{header['robot']}', not '{spec.name}'.")
        return pupil


def _unit(vectors: np.ndarray | complex, softness: float) -> np.ndarray:
    return vectors / (np.abs(vectors) + softness)


def _clearance_round(piece: Piece, others: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """As `Scene.clearance`, near one piece. All the rest of the table counts as taken."""
    cells = cell_of(piece.cells)
    window = tuple(slice(max(0, each.min() - _AROUND), each.max() + _AROUND) for each in cells)
    free = visible[window] & (others[window] == 0)
    free[cells[0] - window[0].start, cells[1] - window[1].start] = False
    free[[0, -1]] = free[:, [0, -1]] = False
    clearance = np.zeros(SHAPE, np.float32)
    clearance[window] = CELL * cv2.distanceTransform(free.view(np.uint8), cv2.DIST_L2, 5)
    return clearance
