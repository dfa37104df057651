"""What every video model offers to training and to the planner."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar

import msgspec
import numpy as np
import torch

from critter.perception.table.flat import blade_of
from critter.perception.table.pieces import Piece
from critter.perception.video.clips import Clip
from critter.robot.settings import Positive, Settings
from critter.robot.spec import Spec


class ModelSettings(Settings, frozen=True):
    steps: Annotated[int, msgspec.Meta(ge=0, le=10**8)] = 0
    batch: Annotated[int, msgspec.Meta(ge=1, le=4096)] = 32
    step_size: Positive = 1e-3


class VideoModel(torch.nn.Module):
    """Predicts pictures several actions ahead, and carries designated points along."""

    presets: ClassVar[Mapping[str, Any]]
    """Settings by name. The first is the default."""
    anneals: ClassVar[bool] = False
    """Whether its step size falls to zero as training ends."""
    record: np.dtype[Any]
    """Of one training example."""

    def __init__(self, settings: Any, actions: int, blade: tuple[float, float] | None) -> None:
        """`actions` is the length of one. `blade` is the tool that pushes, or None for other people's video."""
        super().__init__()
        self.settings, self.actions, self.blade = settings, actions, blade
        self.palette: np.ndarray | None = None
        """Of the table on which a puck played."""

    def predict(self, past: Clip, actions: np.ndarray) -> list[np.ndarray]:
        """The picture after each of these actions."""
        raise NotImplementedError

    def carry(self, past: Clip, piece: Piece, points: np.ndarray, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where points of a piece go in N sequences of H pushes, (N, H, points); and the likely error, (N, H)."""
        raise NotImplementedError

    def examples(self, clip: Clip) -> np.ndarray:
        raise NotImplementedError

    def adapt(self, examples: np.ndarray) -> None:
        """Take what is needed from the data, such as its scale, before training."""

    def loss(self, examples: np.ndarray, rng: np.random.Generator, step: int) -> torch.Tensor:
        """On a random batch."""
        raise NotImplementedError

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, dtype=torch.float32, device=next(self.parameters()).device)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: tensor.detach().cpu().numpy().copy() for name, tensor in self.state_dict().items()}

    def take(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})

    def flat(self) -> np.ndarray:
        return torch.nn.utils.parameters_to_vector(self.parameters()).detach().cpu().numpy()

    def take_flat(self, weights: np.ndarray) -> None:
        torch.nn.utils.vector_to_parameters(self.tensor(weights), self.parameters())

    def fits(self, spec: Spec) -> bool:
        blade, seeing = blade_of(spec), (self.palette is None) == (spec.puck is None)
        return bool(self.blade and blade and seeing and np.allclose(self.blade, blade, atol=0.003))

    @contextmanager
    def alone(self) -> Iterator[None]:
        """On one thread: a node's work is too small to share out, and every host must sum it in the same order."""
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)
