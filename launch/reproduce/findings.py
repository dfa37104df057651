"""What an experiment is, and what it gives back. Any module of this package may declare some with `@experiment`."""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, SupportsFloat

import numpy as np

Basis = Literal["published", "exact", "reference"]
"""Where an expectation comes from: the paper, the definitions, or an independent simulation at the same settings."""
Series = Mapping[str, tuple[Any, Any]]
"""x and y for each label."""


@dataclass(frozen=True)
class Check:
    """A measured value, and the range in which it agrees with what is expected."""

    name: str
    measured: float
    basis: Basis
    low: float = -math.inf
    high: float = math.inf
    expected: float | None = None

    @classmethod
    def near(cls, name: str, measured: SupportsFloat, expected: float, tolerance: float, basis: Basis) -> "Check":
        return cls(name, float(measured), basis, expected - tolerance, expected + tolerance, expected)

    @property
    def agrees(self) -> bool:
        return bool(self.low <= self.measured <= self.high)


@dataclass(frozen=True)
class Panel:
    """One plot. Measured series are lines or bars, and the expected series of the same label is drawn over each."""

    title: str
    x: str
    y: str
    measured: Series
    expected: Series = field(default_factory=dict)
    """Drawn as rings, or as a dashed line if it has many points."""
    bars: bool = False
    """Each x is then a name."""
    log: bool = False
    limits: tuple[float, float] | None = None
    """Of y."""


@dataclass(frozen=True)
class Findings:
    checks: Sequence[Check]
    panels: Sequence[Panel]


@dataclass(frozen=True)
class Runs:
    """The independent runs that an experiment is asked for."""

    seed: int
    count: int
    progress: Callable[[str, int, int], None] = lambda stage, done, total: None

    def each(self, stage: str = "Runs") -> Iterator[np.random.Generator]:
        """Random numbers for each run. Every stage gets the same, so that methods are compared in pairs."""
        for run in range(self.count):
            yield np.random.default_rng([self.seed, run])
            self.progress(stage, run + 1, self.count)


@dataclass(frozen=True)
class Experiment:
    name: str
    source: str
    run: Callable[[Runs], Findings]
    runs: int
    """By default, which the tolerances allow for. 0 if nothing in it is random."""
    aliases: tuple[str, ...]

    @property
    def paragraphs(self) -> list[str]:
        """Of the docstring: a line for the list, and then what is done and what should be seen."""
        return [" ".join(text.split()) for text in (inspect.getdoc(self.run) or self.name).split("\n\n")]


def experiment(
    name: str, source: str, runs: int = 0, aliases: tuple[str, ...] = ()
) -> Callable[[Callable[[Runs], Findings]], Experiment]:
    return lambda run: Experiment(name, source, run, runs, aliases)
