"""Animations of pushes: what was imagined beside what happened."""

import io
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from PIL import Image

from critter.perception.table.flat import view_of
from critter.perception.table.view import CELL, CORNER, SHAPE
from critter.perception.video.clips import lines_of
from critter.robot.messages import Goal, Imagined, Palette, Picture, Push, Rig
from critter.robot.pictures import decode
from critter.robot.spec import Spec

KINDS = (Rig, Palette, Goal, Picture, Imagined, Push)
_PUSHES = 30
_CAPTION = 22
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)


class Film:
    """Keeps what is needed to show a run's first pushes, and its first and last sight of the table."""

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.rig: Rig | Palette | None = None
        self.goal: Goal | None = None
        self.pushes: list[Push] = []
        self.first = self.last = b""
        self._pictures: dict[int, bytes] = {}
        self._imagined: dict[int, Imagined] = {}

    def feed(self, message: Any) -> None:
        room = len(self.pushes) < _PUSHES and len(self._pictures) < 10 * _PUSHES
        if isinstance(message, Rig | Palette):
            self.rig = message
        elif isinstance(message, Goal):
            self.goal = self.goal or message
        elif isinstance(message, Picture) and self.rig:
            self.first, self.last = self.first or message.data, message.data
            if room:
                self._pictures[message.seq] = message.data
        elif isinstance(message, Imagined) and room:
            self._imagined[message.seq] = message
        elif isinstance(message, Push) and room:
            self.pushes.append(message)

    def animation(self) -> bytes | None:
        pushes = [push for push in self.pushes if self._pictures.keys() >= {push.before, push.after}]
        if not (pushes and self.rig):
            return None
        view = view_of(self.spec, self.rig)
        goal = [(self._goal_panel(self.goal, decode(self._pictures[pushes[0].before])), "goal")] if self.goal else []
        frames = []
        for number, push in enumerate(pushes, 1):
            before, after = (view.rectify(decode(self._pictures[seq])) for seq in (push.before, push.after))
            aimed, title = with_arrow(before, push.line), f"what happened: push {number}"
            if imagined := self._imagined.get(push.before):
                frames.append(row([*goal, (aimed, "imagined"), (aimed, title)]))
                frames.append(row([*goal, (decode(imagined.data)[: SHAPE[0]], "imagined"), (after, title)]))
            else:
                frames += [row([*goal, (picture, title)]) for picture in (aimed, after)]
        return gif(frames)

    def _goal_panel(self, goal: Goal, start: np.ndarray) -> np.ndarray:
        panel = decode(goal.picture) if goal.picture else start.copy()
        for x, y, to_x, to_y in goal.pixels.reshape(-1, 4).round().astype(int).tolist():
            _arrow(panel, (x, y), (to_x, to_y), 2)
        return cv2.resize(panel, (SHAPE[0] * start.shape[1] // start.shape[0], SHAPE[0]), interpolation=cv2.INTER_AREA)


def with_arrow(top: np.ndarray, action: np.ndarray) -> np.ndarray:
    """A view from above, with a push drawn on it."""
    start, end = ((round(cell.imag), round(cell.real)) for cell in (lines_of(action) - CORNER) / CELL)
    _arrow(picture := top.copy(), start, end, 1)
    return picture


def row(panels: Sequence[tuple[np.ndarray, str]]) -> np.ndarray:
    """Pictures of one height side by side, each under its caption."""
    parts = []
    for picture, caption in panels:
        part = cv2.copyMakeBorder(picture, _CAPTION, 0, 2, 2, cv2.BORDER_CONSTANT, value=_WHITE)
        parts.append(cv2.putText(part, caption, (4, 16), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _BLACK, 1, cv2.LINE_AA))
    return np.hstack(parts)


def gif(frames: Sequence[np.ndarray], milliseconds: int = 600) -> bytes:
    """It loops, and lingers on its last frame."""
    smooth = [cv2.bilateralFilter(frame, 5, 16, 3) for frame in frames]  # noise does not compress
    palette = Image.fromarray(np.vstack(smooth[:: len(smooth) // 3 + 1])[::2, ::2]).quantize(
        255, Image.Quantize.MEDIANCUT
    )
    first, *rest = (Image.fromarray(frame).quantize(palette=palette, dither=Image.Dither.NONE) for frame in smooth)
    durations = [milliseconds] * len(rest) + [4 * milliseconds]
    first.save(
        out := io.BytesIO(), "GIF", save_all=True, append_images=rest, duration=durations, loop=0, optimize=False
    )
    return out.getvalue()


def _arrow(picture: np.ndarray, start: tuple[int, int], end: tuple[int, int], width: int) -> None:
    head = 7 * width / max(7.0 * width, float(np.hypot(end[0] - start[0], end[1] - start[1])))
    for colour, thickness in ((_BLACK, 3 * width), (_WHITE, width)):
        cv2.arrowedLine(picture, start, end, colour, thickness, cv2.LINE_AA, tipLength=head)
