"""Building, saving and loading models by the name of their architecture."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch

from critter.perception.video.files import find_model, read_arrays, write_arrays
from critter.perception.video.flow import Flow
from critter.perception.video.model import VideoModel
from critter.perception.video.sna import Sna
from critter.robot import limits
from critter.robot.errors import CritterError, suggest
from critter.robot.settings import convert
from critter.robot.spec import Spec

ARCHITECTURES: dict[str, type[VideoModel]] = {"flow": Flow, "sna": Sna}


def settings_for(arch: str, preset: str | None, changes: Mapping[str, Any]) -> Any:
    if arch not in ARCHITECTURES:
        raise CritterError(f"Unknown architecture '{arch}'. {suggest(arch, ARCHITECTURES)}")
    presets = ARCHITECTURES[arch].presets
    if preset is not None and preset not in presets:
        raise CritterError(f"{arch} has no preset '{preset}'. {suggest(preset, presets)}")
    base = presets[preset or next(iter(presets))]
    return convert(msgspec.to_builtins(base) | dict(changes), type(base), "")


def build(arch: str, settings: Any, actions: int, blade: tuple[float, float] | None, seed: int = 0) -> VideoModel:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return ARCHITECTURES[arch](settings, actions, blade)


def save_model(model: VideoModel, path: Path, origins: Sequence[str] = ()) -> None:
    arch = next(name for name, kind in ARCHITECTURES.items() if type(model) is kind)
    header = {
        "arch": arch,
        "settings": msgspec.to_builtins(model.settings),
        "actions": model.actions,
        "blade": model.blade,
        "origins": origins,
        "palette": None if model.palette is None else model.palette.tolist(),
    }
    write_arrays(path, model.arrays(), header)


def load_model(model: str | Path | None, spec: Spec | None = None) -> VideoModel:
    """From a folder that `train` made. With a `spec`, it must have learnt from that kind of arm."""
    arrays, header = read_arrays(path := find_model(model))
    try:
        settings = settings_for(header["arch"], None, header["settings"])
        blade = msgspec.convert(header["blade"], tuple[float, float] | None)
        loaded = build(header["arch"], settings, min(int(header["actions"]), limits.TABLE_COLUMNS), blade)
        loaded.take(arrays)
        if header.get("palette"):
            loaded.palette = np.array(header["palette"], np.float32).reshape(-1, 3).ravel()
    except (KeyError, TypeError, ValueError, RuntimeError, CritterError) as error:
        raise CritterError(f"{path} is damaged, or is not a video model ({error!s:.120}).") from None
    if spec and not loaded.fits(spec):
        raise CritterError(f"The model {model} did not learn from pushes by a tool like that of '{spec.name}'.")
    return loaded.eval()
