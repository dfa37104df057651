"""Skip-connection neural advection (Ebert, Finn, Lee and Levine, 2017): the recurrent original, and the baseline."""

import math
from collections.abc import Iterator
from typing import Annotated

import cv2
import msgspec
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from critter.perception.table.pieces import Piece
from critter.perception.table.view import CELL, CORNER, SHAPE
from critter.perception.video.clips import Clip
from critter.perception.video.model import ModelSettings, VideoModel

CONTEXT = 2
"""Real pictures that it sees before it predicts."""
_AT_ONCE = 16


class SnaSettings(ModelSettings, frozen=True):
    size: Annotated[int, msgspec.Meta(ge=16, le=128, multiple_of=8)] = 64
    channels: Annotated[int, msgspec.Meta(ge=2, le=64)] = 16
    """Of the outermost LSTM. The others have two and four times as many."""
    kernels: Annotated[int, msgspec.Meta(ge=1, le=32)] = 10
    reach: Annotated[int, msgspec.Meta(ge=1, le=8)] = 4
    """Pixels that a kernel can move things."""
    frames: Annotated[int, msgspec.Meta(ge=2, le=41)] = 14
    """In a training sequence."""
    schedule: Annotated[float, msgspec.Meta(ge=1)] = 900
    """The k of scheduled sampling."""


class _Lstm(nn.Module):
    """5x5 and convolutional, with a forget bias of 1. Its output is layer-normalised."""

    def __init__(self, inputs: int, channels: int) -> None:
        super().__init__()
        self.channels = channels
        self.gates, self.norm = nn.Conv2d(inputs + channels, 4 * channels, 5, padding=2), nn.GroupNorm(1, channels)

    def forward(self, x: torch.Tensor, memory: dict[nn.Module, tuple[torch.Tensor, torch.Tensor]]) -> torch.Tensor:
        cell, hidden = memory.get(self) or (x.new_zeros(len(x), self.channels, *x.shape[2:]),) * 2
        enter, new, forget, leave = self.gates(torch.cat([x, hidden], dim=1)).chunk(4, dim=1)
        cell = cell * torch.sigmoid(forget + 1) + torch.sigmoid(enter) * torch.tanh(new)
        memory[self] = cell, (hidden := torch.tanh(cell) * torch.sigmoid(leave))
        return self.norm(hidden)


class Sna(VideoModel):
    """The arm's state is where its last action left it, which the network is to predict from the action."""

    presets = {
        "tiny": SnaSettings(
            steps=600, batch=8, step_size=3e-3, size=32, channels=6, kernels=6, reach=2, frames=6, schedule=80
        ),
        "published": SnaSettings(steps=92_000),
    }
    mean: torch.Tensor
    scale: torch.Tensor

    def __init__(self, settings: SnaSettings, actions: int, blade: tuple[float, float] | None) -> None:
        super().__init__(settings, actions, blade)
        size, c = settings.size, settings.channels
        self.record = np.dtype([("picture", "u1", (size, size, 3)), ("action", "f4", actions), ("left", "i4")])
        self.register_buffer("mean", torch.zeros(actions))
        self.register_buffer("scale", torch.ones(actions))

        def up(channels: int) -> nn.Module:
            return nn.ConvTranspose2d(channels, channels, 3, stride=2, padding=1, output_padding=1)

        self.e0 = nn.Sequential(nn.Conv2d(3, 2 * c, 5, stride=2, padding=2), nn.ReLU(), nn.GroupNorm(1, 2 * c))
        self.e1, self.e2 = nn.Conv2d(c, c, 3, stride=2, padding=1), nn.Conv2d(2 * c, 2 * c, 3, stride=2, padding=1)
        self.join = nn.Conv2d(2 * c + 2 * actions, 2 * c, 1)
        sizes = (2 * c, c), (c, 2 * c), (2 * c, 4 * c), (4 * c, 2 * c), (3 * c, c)
        self.lstms = nn.ModuleList(_Lstm(*pair) for pair in sizes)
        self.d2, self.d1, self.d0 = up(4 * c), up(3 * c), nn.Sequential(up(3 * c), nn.ReLU(), nn.GroupNorm(1, 3 * c))
        self.motion = nn.Linear(4 * c * (size // 8) ** 2, settings.kernels * (2 * settings.reach + 1) ** 2)
        self.masks = nn.Conv2d(3 * c, settings.kernels + 1, 1)
        self.next_state = nn.Linear(2 * actions, actions)
        with torch.no_grad():  # one kernel starts as the identity, or short training would only blur the picture
            taps = (2 * settings.reach + 1) ** 2
            self.motion.weight[:taps], self.motion.bias[:taps] = 0, torch.arange(taps) == taps // 2
            self.masks.get_parameter("bias")[1] += 2

    def examples(self, clip: Clip) -> np.ndarray:
        """A record for each picture, with the action after it and the number of pictures that follow."""
        records = np.zeros(len(clip.pictures), self.record)
        records["picture"] = [self._shrunk(picture) for picture in clip.pictures]
        records["action"][:-1], records["left"] = clip.actions, np.arange(len(records))[::-1]
        return records

    def adapt(self, examples: np.ndarray) -> None:
        some = examples[:: len(examples) // 4000 + 1]
        actions = some["action"][some["left"] > 0].astype(float)
        self.mean[:], self.scale[:] = self.tensor(actions.mean(axis=0)), self.tensor(actions.std(axis=0) + 1e-6)

    def loss(self, examples: np.ndarray, rng: np.random.Generator, step: int) -> torch.Tensor:
        starts = rng.integers(len(examples), size=16 * self.settings.batch)
        left = examples["left"][starts]
        frames = min(self.settings.frames, int(left.max()) + 1)
        batch = examples[np.resize(starts[left >= frames - 1], self.settings.batch)[:, None] + np.arange(frames)]
        pictures = self.tensor(batch["picture"]).permute(1, 0, 4, 2, 3) / 255
        actions = (self.tensor(batch["action"][:, :-1]).transpose(0, 1) - self.mean) / self.scale
        k = self.settings.schedule
        real = rng.random(batch.shape[::-1]) < k / (k + math.exp(min(step / k, 50)))
        real[:CONTEXT] = True
        losses = [
            functional.mse_loss(picture, truth) + 1e-4 * functional.mse_loss(state, action)
            for (picture, state), truth, action in zip(
                self._roll(pictures, actions, self.tensor(real)), pictures[1:], actions, strict=True
            )
        ]
        return torch.stack(losses[min(CONTEXT, frames - 1) - 1 :]).mean()

    @torch.no_grad()
    def predict(self, past: Clip, actions: np.ndarray) -> list[np.ndarray]:
        """A picture that is larger than the model's keeps its detail, and takes the predicted change."""
        pictures = self._imagine(past, actions[None], np.zeros((0, self.settings.size, self.settings.size)))[0]
        last = past.pictures[-1]
        changes = 255 * pictures.transpose(0, 2, 3, 1) - self._shrunk(last)
        return [cv2.add(last, cv2.resize(change, last.shape[1::-1]), dtype=cv2.CV_8U) for change in changes]

    @torch.no_grad()
    def carry(self, past: Clip, piece: Piece, points: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point is a probability map, moved by the same kernels and masks as the picture."""
        rows, columns = (np.indices((self.settings.size,) * 2) + 0.5) / self.settings.size
        grid = CORNER + CELL * (rows * SHAPE[0] - 0.5 + 1j * (columns * SHAPE[1] - 0.5))
        maps = np.exp(-((np.abs(grid - points[:, None, None]) / abs(grid[0, 1] - grid[0, 0])) ** 2) * 2)
        carried, spread = [], []
        for some in np.array_split(actions, -(-len(actions) // _AT_ONCE)):
            chances = self._imagine(past, some, maps)[:, :, 3:] + 1e-12
            chances /= chances.sum(axis=(3, 4), keepdims=True)
            carried.append(mean := (chances * grid).sum(axis=(3, 4)))
            spread.append(
                np.sqrt(np.maximum((chances * np.abs(grid) ** 2).sum(axis=(3, 4)) - np.abs(mean) ** 2, 0)).mean(axis=2)
            )
        return np.concatenate(carried), np.concatenate(spread)

    def _shrunk(self, picture: np.ndarray) -> np.ndarray:
        return cv2.resize(picture, (self.settings.size,) * 2, interpolation=cv2.INTER_AREA)

    def _imagine(self, past: Clip, actions: np.ndarray, maps: np.ndarray) -> np.ndarray:
        """(sequences, actions, 3 + maps, size, size)."""
        seen = [
            np.concatenate([self._shrunk(picture).transpose(2, 0, 1) / 255, maps])
            for picture in past.pictures[-CONTEXT:]
        ]
        earlier = past.actions[len(past.actions) - len(seen) + 1 :]
        every = np.concatenate([np.broadcast_to(earlier, (len(actions), *earlier.shape)), actions], axis=1)
        pictures = self.tensor(np.array(seen))[:, None].expand(-1, len(actions), -1, -1, -1)
        scaled = (self.tensor(every).transpose(0, 1) - self.mean) / self.scale
        steps = [picture for picture, _ in self._roll(pictures, scaled, self.tensor(np.ones(pictures.shape[:2])))]
        return torch.stack(steps[len(earlier) :], dim=1).cpu().numpy()

    def _roll(
        self, pictures: torch.Tensor, actions: torch.Tensor, real: torch.Tensor
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """The picture and the state after each action. Where `real` is 1, it goes on from the true picture instead."""
        memory: dict[nn.Module, tuple[torch.Tensor, torch.Tensor]] = {}
        last, state, reach = pictures[0], torch.zeros_like(actions[0]), self.settings.reach
        for t, action in enumerate(actions):
            if t < len(pictures):
                last = torch.lerp(last, pictures[t], real[t, :, None, None, None])
            e0 = self.e0(last[:, :3])
            e1 = self.e1(self.lstms[0](e0, memory)).relu()
            e2 = self.e2(self.lstms[1](e1, memory)).relu()
            told = torch.cat([action, state], dim=1)
            tiled = told[:, :, None, None].expand(-1, -1, *e2.shape[2:])
            middle = self.lstms[2](self.join(torch.cat([e2, tiled], dim=1)).relu(), memory)
            d2 = self.lstms[3](self.d2(middle).relu(), memory)
            d1 = self.lstms[4](self.d1(torch.cat([d2, e1], dim=1)).relu(), memory)
            masks = self.masks(self.d0(torch.cat([d1, e0], dim=1))).softmax(dim=1)
            kernels = self.motion(middle.flatten(1)).relu().view(-1, 1, 2 * reach + 1, 2 * reach + 1) + 1e-12
            kernels = kernels / kernels.sum(dim=(2, 3), keepdim=True)
            padded = functional.pad(last.transpose(0, 1), (reach,) * 4, mode="replicate")
            warps = functional.conv2d(padded, kernels, groups=len(last)).unflatten(1, (len(last), -1))
            last = (warps * masks[:, 1:]).sum(dim=2).transpose(0, 1) + masks[:, :1] * pictures[0]
            state = self.next_state(told)
            yield last, state
