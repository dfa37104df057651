"""A model on disk: a folder with one safetensors file, whose metadata says how to build it."""

import importlib.util
from pathlib import Path
from typing import Any

import numpy as np

from critter.robot import limits
from critter.robot.errors import CritterError
from critter.robot.storage.tensors import finite, read_tensors, write_tensors

VERSION = 1
WEIGHTS = "model.safetensors"
UNFINISHED = "training.json"
HOW_TO_MAKE = "Make one with `critter run play --lockstep --out runs/play`, then `critter train runs/play --out model`."


def need_torch() -> None:
    if not importlib.util.find_spec("torch"):
        raise CritterError('Video models need torch. In the checkout, run: pip install ".[foresight]"')


def find_model(model: str | Path | None) -> Path:
    """The weights of a model folder, checked as far as can be without loading them."""
    if model is None:
        raise CritterError(f"Planning needs a video model: add --model MODEL. {HOW_TO_MAKE}")
    path = Path(model) / WEIGHTS if Path(model).is_dir() else Path(model)
    if not path.is_file():
        if path.with_name(UNFINISHED).is_file():
            raise CritterError(
                f"The training of {model} has not finished. Run the same `critter train` again to go on."
            )
        raise CritterError(f"There is no model at {model}. {HOW_TO_MAKE}")
    need_torch()
    return path


def write_arrays(path: Path, arrays: dict[str, np.ndarray], header: dict[str, Any]) -> None:
    if not finite(arrays):
        raise CritterError("Training has diverged: its weights are not finite. Lower the step size.")
    write_tensors(path, arrays, {"version": VERSION, **header}, "model")


def read_arrays(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    if path.stat().st_size > limits.WEIGHT_BYTES:
        raise CritterError(f"The model {path} is over the limit of {limits.WEIGHT_BYTES >> 30} GB.")
    return read_tensors(path, VERSION, "model")
