"""What the operator touches: the command line, launch files, the supervisor and reports."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from critter.launch.batch.sweep import sweep
    from critter.launch.experiments.evaluate import evaluate
    from critter.launch.experiments.train import train
    from critter.launch.runner import Result, run
    from critter.launch.teaching.assess import assess
    from critter.launch.teaching.distil import distil
    from critter.launch.teaching.imitate import imitate

__all__ = ["Result", "assess", "distil", "evaluate", "imitate", "run", "sweep", "train"]
_MODULES = {
    "Result": "runner",
    "run": "runner",
    "evaluate": "experiments.evaluate",
    "sweep": "batch.sweep",
    "train": "experiments.train",
    "imitate": "teaching.imitate",
    "distil": "teaching.distil",
    "assess": "teaching.assess",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `critter --help` and each child process load only what they need."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
