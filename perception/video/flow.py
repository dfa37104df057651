"""The default model: it predicts how each point flows, in the push's own frame, and warps the picture by that.

The flow of a piece is a rigid motion, with its likely error, plus a field that lets it bend or come apart. Both are
learnt from pictures alone. The networks see only shapes on the table, in metres, so nothing of a rig is in them.
"""

from dataclasses import replace
from itertools import pairwise
from typing import Annotated

import cv2
import msgspec
import numpy as np
import torch
from torch import nn

from critter.perception.table import contact
from critter.perception.table.contact import AT, FEATURES, SCALE, SIDE, TRAVEL, contacts, headings, shape_of
from critter.perception.table.pieces import OUTLINE, Piece, resample
from critter.perception.table.registration import match, register
from critter.perception.table.scene import Scene
from critter.perception.table.view import CELL, cell_of, pairs, places
from critter.perception.video.clips import Clip, lines_of
from critter.perception.video.model import ModelSettings, VideoModel
from critter.robot.errors import CritterError

_CONTEXT = 12
_RIGID = 0.0012
"""A registration's mismatch, in metres, at which it is only half trusted."""
_LEAST_ERROR = 0.0004 / SCALE
_SPLAT = 0.3 * CELL * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])


class FlowSettings(ModelSettings, frozen=True):
    width: Annotated[int, msgspec.Meta(ge=4, le=1024)] = 96


class Flow(VideoModel):
    presets = {
        "default": FlowSettings(steps=4000, batch=96, step_size=3e-3),
        "tiny": FlowSettings(steps=400, batch=48, step_size=5e-3, width=48),
    }
    anneals = True
    # Lengths are in units of SCALE, in the push's frame, from the point of contact.
    record = np.dtype(
        [
            ("features", "f4", FEATURES),
            ("centre", "c8"),
            ("before", "c8", OUTLINE),
            ("after", "c8", OUTLINE),
            ("shift", "c8"),
            ("turn", "f4"),
            ("trust", "f4"),
        ]
    )

    def __init__(self, settings: FlowSettings, actions: int, blade: tuple[float, float] | None) -> None:
        super().__init__(settings, actions, blade)
        if blade is None:
            raise CritterError(
                "The flow model learns from single straight pushes, each pictured before and after with the arm out "
                "of sight, as `critter run play` makes them. For teleop episodes and other video, use --arch sna."
            )
        self._blade = blade
        self.rigid = _layers(FEATURES, settings.width, settings.width, settings.width, 5 + _CONTEXT)
        self.field = _layers(4 + _CONTEXT, 32, 32, 2)

    def examples(self, clip: Clip) -> np.ndarray:
        """One for each piece that a push reached. Registration gives its rigid motion, where it has one."""
        rows = []
        for before, line, after in zip(clip.scenes, lines_of(clip.actions), clip.scenes[1:], strict=False):
            if not before.pieces or not after.pieces:
                continue
            met = contacts(np.array([[shape_of(piece) for piece in before.pieces]]), line[None], self._blade)[0]
            way = complex(headings(line))
            pushed = [
                piece.centre + 0.6 * way * travel for piece, travel in zip(before.pieces, met[:, TRAVEL], strict=True)
            ]
            became = match(before.pieces, after.pieces, pushed)
            for i, j in became.items():
                if met[i, TRAVEL] <= 0:
                    continue
                piece, origin = before.pieces[i], line[0] + way * complex(met[i, AT], met[i, SIDE])
                broken_off = [
                    part.outline
                    for k, part in enumerate(after.pieces)
                    if k not in became.values() and np.abs(piece.cells - part.centre).min() < met[i, TRAVEL]
                ]
                outline = np.concatenate([after.pieces[j].outline, *broken_off])[:: 1 + len(broken_off)]
                turn, shift, mismatch = register(piece, after.pieces[j])
                moved = (turn * piece.centre + shift - piece.centre) / way
                local = [(points - origin) / way / SCALE for points in (piece.centre, piece.outline, outline)]
                rows.append((met[i, 3:], *local, moved / SCALE, np.angle(turn), 1 / (1 + (mismatch / _RIGID) ** 4)))
        return np.array(rows, self.record)

    def loss(self, examples: np.ndarray, rng: np.random.Generator, step: int) -> torch.Tensor:
        batch = examples[np.sort(rng.integers(len(examples), size=self.settings.batch))]
        flip = rng.random(len(batch)) < 0.5
        batch["features"][flip] = contact.mirror_features(batch["features"][flip])
        batch["turn"][flip] *= -1
        for name in ("centre", "before", "after", "shift"):
            batch[name][flip] = np.conj(batch[name][flip])
        features = self.tensor(batch["features"])
        centre, shift = self.tensor(pairs(batch["centre"])), self.tensor(pairs(batch["shift"]))
        motion, errors, context = self._motion(features)
        misses = torch.stack(
            [(motion[:, :2] - shift).norm(dim=1), (motion[:, 2] - self.tensor(batch["turn"])).abs() * features[:, 3]], 1
        )
        rigid = (self.tensor(batch["trust"]) * (misses / errors + errors.log()).sum(dim=1)).mean()

        # The warped outline must lie on the next picture's, and cover it, whether or not the piece is rigid.
        some = slice(int(rng.integers(2)), None, 2)
        before, after = self.tensor(pairs(batch["before"][:, some])), self.tensor(pairs(batch["after"]))
        trust = self.tensor(batch["trust"])[:, None]
        carried, bend = self._flow(features, trust * motion.detach() + (1 - trust) * motion, context, centre, before)
        apart = (torch.cdist(carried, after) ** 2 + 0.01).sqrt()
        warp = apart.amin(dim=2).mean(dim=1) + apart.amin(dim=1).mean(dim=1)
        stiffness = ((bend**2).sum(dim=2) + 1e-4).sqrt().mean(dim=1) * (0.02 + trust[:, 0] ** 4)
        return rigid + 3 * (warp + stiffness).mean()

    @torch.no_grad()
    def carry(self, past: Clip, piece: Piece, points: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pieces, lines = past.scenes[-1].pieces, lines_of(actions)
        own = next(i for i, other in enumerate(pieces) if other is piece)
        shapes = np.array([[shape_of(other) for other in pieces]])
        carried, spread = np.empty((*lines.shape[:2], len(points)), complex), np.empty(lines.shape[:2])
        now = np.broadcast_to(points, carried[:, 0].shape)
        for step, line in enumerate(lines.transpose(1, 0, 2)):
            met = contacts(shapes, line, self._blade)
            now, spread[:, step] = self._advance(met[:, own], line, shapes[:, own, OUTLINE], now)
            carried[:, step] = now
            if step + 1 < lines.shape[1]:
                shapes = self._advance_shapes(met, line, shapes)
        return carried, spread

    @torch.no_grad()
    def predict(self, past: Clip, actions: np.ndarray) -> list[np.ndarray]:
        scene = past.scenes[-1]
        pieces, pictures = list(scene.pieces), []
        for line in lines_of(actions)[:, None]:
            shapes = np.array([shape_of(piece) for piece in pieces], complex).reshape(1, len(pieces), OUTLINE + 3)
            met = contacts(shapes, line, self._blade)
            for i, piece in enumerate(pieces):
                if met[0, i, TRAVEL] > 0:
                    points = np.append(piece.outline, piece.cells)[None]
                    moved = self._advance(met[:, i], line, np.array([piece.centre]), points)[0][0]
                    pieces[i] = replace(piece, outline=resample(moved[:OUTLINE], OUTLINE), cells=moved[OUTLINE:])
            pictures.append(_paint(scene, pieces))
        return pictures

    def _motion(self, features: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The centre's shift and the turn; the likely error of each, as lengths; and what the field needs to know."""
        out = self.rigid(features)
        travel, radius = _travel(features), features[:, 3:4].clamp(min=0.1)
        motion = travel * torch.cat([out[:, :2], out[:, 2:3] / radius], dim=1)
        return motion, _LEAST_ERROR + 0.2 * nn.functional.softplus(out[:, 3:5]) * travel.sqrt(), out[:, 5:]

    def _flow(
        self,
        features: torch.Tensor,
        motion: torch.Tensor,
        context: torch.Tensor,
        centre: torch.Tensor,
        points: torch.Tensor,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Where (pieces, points, 2) go, and the part of that which is not rigid."""
        arms = points - centre[:, None]
        cos, sin = motion[:, 2, None, None].cos(), motion[:, 2, None, None].sin()
        rigid = (
            (centre + motion[:, :2])[:, None] + cos * arms + sin * torch.stack([-arms[..., 1], arms[..., 0]], dim=-1)
        )
        inputs = torch.cat([points, arms, context[:, None].expand(-1, points.shape[1], -1)], dim=-1)
        bend = 0.3 * _travel(features)[:, None] * self.field(inputs)
        return rigid + bend, bend

    def _advance(
        self, met: np.ndarray, lines: np.ndarray, centres: np.ndarray, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """One piece's points on the table after each line, and their likely error."""
        ways = headings(lines)
        origins = lines[:, 0] + ways * (met[:, AT] + 1j * met[:, SIDE])
        units, features = ways * SCALE, self.tensor(met[:, 3:])
        motion, errors, context = self._motion(features)
        centre, local = self.tensor(pairs((centres - origins) / units)), (points - origins[:, None]) / units[:, None]
        carried = places(self._flow(features, motion, context, centre, self.tensor(pairs(local)))[0].cpu().numpy())
        touched = met[:, TRAVEL] > 0
        spread = touched * SCALE * errors.norm(dim=1).cpu().numpy()
        return np.where(touched[:, None], origins[:, None] + carried * units[:, None], points), spread

    def _advance_shapes(self, met: np.ndarray, lines: np.ndarray, shapes: np.ndarray) -> np.ndarray:
        """For the contacts of later pushes, pieces are taken to keep their shapes."""
        shapes = np.broadcast_to(shapes, (len(lines), *shapes.shape[1:])).copy()
        n, k = np.nonzero(met[..., TRAVEL] > 0)
        motion = self._motion(self.tensor(met[n, k, 3:]))[0].cpu().numpy()
        turns, centres = np.exp(1j * motion[:, 2:]), shapes[n, k, OUTLINE, None]
        shifts = (headings(lines)[n] * SCALE * places(motion[:, :2]))[:, None]
        shapes[n, k, : OUTLINE + 1] = centres + shifts + turns * (shapes[n, k, : OUTLINE + 1] - centres)
        shapes[n, k, OUTLINE + 1] *= turns[:, 0] ** 2
        return shapes


def _travel(features: torch.Tensor) -> torch.Tensor:
    """Every motion is in proportion to this, so a push that ends short of a piece moves nothing."""
    return (features[:, :1] + contact.SLACK / SCALE).clamp(min=1e-4)


def _layers(*sizes: int) -> nn.Sequential:
    layers = [part for a, b in pairwise(sizes) for part in (nn.Linear(a, b), nn.SiLU())]
    return nn.Sequential(*layers[:-1])


def _paint(scene: Scene, pieces: list[Piece]) -> np.ndarray:
    """The view with each piece where it now is. What it uncovers is bare table, and its sides are one colour."""
    moved = [(then, now) for then, now in zip(scene.pieces, pieces, strict=True) if now is not then]
    picture, gone = scene.top.copy(), np.zeros(scene.top.shape[:2], np.uint8)
    for then, _ in moved:
        gone[then.seen] = 1
    gone = cv2.dilate(gone, np.ones((5, 5), np.uint8))
    for then, now in zip(scene.pieces, pieces, strict=True):
        gone[then.seen] = now is not then
    cv2.copyTo(scene.bare, gone, picture)
    for _, piece in sorted(moved, key=lambda pair: -abs(scene.view.lean(pair[1].centre))):
        rise, cells = piece.height * scene.view.lean(piece.centre), piece.cells[:, None] + _SPLAT
        for share in np.linspace(0, 1, int(abs(rise) / CELL / 2) + 2)[:-1]:
            picture[cell_of(cells + share * rise)] = piece.side
        picture[cell_of(cells + rise)] = piece.colours[:, None]
    return picture
