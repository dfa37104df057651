"""Published experiments, rerun with Critter's own learners."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from critter.launch.reproduce.running import experiments, reproduce

__all__ = ["experiments", "reproduce"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `critter --help` is instant."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.running"), name)
