"""Training a video model: examples on disk, a loop that survives a kill, and held-out clips."""

import math
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import IO

import numpy as np
import torch

from critter.perception.video.clips import Clip
from critter.perception.video.files import read_arrays, write_arrays
from critter.perception.video.model import VideoModel
from critter.robot.errors import CritterError

HELD_OUT_EVERY = 8
_CHECKPOINT_SECONDS = 5.0
_POINTS = 40
"""On a learning curve."""
_VALIDATION_BATCHES = 4
_KEPT_PICTURES = 120
_RESIDENT_STEPS = 16


class Shelf:
    """Training examples in a temporary file, so that memory does not grow with them."""

    def __init__(self, folder: Path, record: np.dtype) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._record = record
        self.count = 0

    def add(self, examples: np.ndarray) -> None:
        self._file.write(examples.tobytes())
        self.count += len(examples)

    def open(self) -> np.ndarray:
        """Pages stay in memory only while the array lives."""
        self._file.flush()
        return np.memmap(self._file, self._record, "r", shape=(self.count,)).view(np.ndarray)

    def close(self) -> None:
        self._file.close()


class Data:
    """The second clip, and every eighth after it, is held out. Some of those are kept whole, to predict."""

    def __init__(self, model: VideoModel, clips: Iterable[Clip], folder: Path, progress: Callable[[int], None]) -> None:
        self.training, self.held_out = Shelf(folder, model.record), Shelf(folder, model.record)
        self.kept: list[Clip] = []
        self.actions = self.clips = 0
        first: list[Clip] = []
        for clip in clips:
            if clip.actions.shape[1] != model.actions or bool(clip.scenes) != bool(model.blade):
                raise CritterError("These inputs have different kinds of action, so one model cannot learn them all.")
            held_out = self.clips % HELD_OUT_EVERY == 1
            (self.held_out if held_out else self.training).add(model.examples(clip))
            if held_out and sum(len(kept.pictures) for kept in self.kept) < _KEPT_PICTURES:
                self.kept.append(clip)
            first = first or [clip]
            self.clips += 1
            self.actions += len(clip.actions)
            progress(self.actions)
        if not self.training.count:
            raise CritterError("No push in these recordings reached an object. Let the arm play for longer.")
        self.validated = bool(self.kept)
        """False if there was one clip only. Then `kept` is what it trained on."""
        self.kept = self.kept or first

    def close(self) -> None:
        self.training.close()
        self.held_out.close()


def descend(model: VideoModel, optimiser: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 5.0)
    optimiser.step()


def fit(
    model: VideoModel, data: Data, seed: int, checkpoint: Path, progress: Callable[[int, list[float]], None]
) -> list[list[float]]:
    """Gives the learning curve: rows of step, training loss and, if any is held out, its loss.

    It goes on from `checkpoint` if that exists. A step's batch depends on its number alone, so the result is the same.
    """
    settings = model.settings
    model.adapt(data.training.open())
    optimiser = torch.optim.AdamW(model.parameters(), settings.step_size, weight_decay=0.1 * model.anneals, fused=True)
    first, curve = _resume(model, optimiser, checkpoint) if checkpoint.exists() else (0, [])
    due, examples = time.monotonic() + _CHECKPOINT_SECONDS, data.training.open()
    for step in range(first, settings.steps):
        if step % _RESIDENT_STEPS == 0:
            examples = data.training.open()
        if model.anneals:
            warmed = min(1, 20 * (step + 1) / settings.steps)
            optimiser.param_groups[0]["lr"] = (
                settings.step_size * warmed * math.cos(math.pi / 2 * step / settings.steps) ** 2
            )
        descend(model, optimiser, model.loss(examples, np.random.default_rng([seed, step]), step))
        done = step + 1
        if done % max(1, settings.steps // _POINTS) == 0:
            curve.append([done, *(_mean_loss(model, shelf) for shelf in (data.training, data.held_out) if shelf.count)])
        progress(done, curve[-1] if curve else [])
        if time.monotonic() >= due:
            state = {
                f"{i}.{name}": value.cpu().numpy()
                for i, part in optimiser.state_dict()["state"].items()
                for name, value in part.items()
            }
            write_arrays(
                checkpoint,
                {f"model.{name}": array for name, array in model.arrays().items()} | state,
                {"step": done, "curve": curve},
            )
            due = time.monotonic() + _CHECKPOINT_SECONDS
    return curve


@torch.no_grad()
def _mean_loss(model: VideoModel, shelf: Shelf) -> float:
    """On the same batches each time, with no help from scheduled sampling."""
    examples, rng = shelf.open(), np.random.default_rng(0)
    return float(np.mean([model.loss(examples, rng, 10**9).item() for _ in range(_VALIDATION_BATCHES)]))


def _resume(model: VideoModel, optimiser: torch.optim.Optimizer, checkpoint: Path) -> tuple[int, list[list[float]]]:
    arrays, header = read_arrays(checkpoint)
    state: dict[int, dict[str, torch.Tensor]] = {}
    for key, array in arrays.items():
        owner, _, name = key.partition(".")
        if owner != "model":
            state.setdefault(int(owner), {})[name] = torch.tensor(array)
    model.take({key.removeprefix("model."): array for key, array in arrays.items() if key.startswith("model.")})
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
    return header["step"], header["curve"]
