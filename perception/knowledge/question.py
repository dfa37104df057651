"""A question about the future: a general value function, in a user's terms."""

import math
from typing import Literal, NamedTuple

import numpy as np

from critter.perception.td.bands import Kind
from critter.robot.settings import Settings

_HORIZONS = 10
_DAY = 86400


class Question(Settings, frozen=True, omit_defaults=True):
    """The future that it is about ends when `until` is true, or at random after about `seconds`."""

    cumulant: str | float = 1
    """A formula. With the default, the total is the time in seconds."""
    seconds: float | None = None
    until: str | None = None
    policy: Literal["behaviour", "unchecked", "hold"] | dict[str, float | str] = "behaviour"
    """What the robot does; that, with no reflex; its present action; or a number or formula for each action."""
    answer: Literal["value", "total"] | None = None
    """The cumulant's value at the end, or its integral until then. By default, the total if there is `until`."""
    hyperbolic: bool = False
    """Weigh time t by 1 / (1 + t / seconds), and not exponentially."""
    band: float | tuple[float, float] | None = None
    """The share of outcomes to hold, or the two levels."""
    band_kind: Kind = "quantile"
    feature: bool = False
    """Let every question use this one's answer."""

    def __post_init__(self) -> None:
        if self.seconds is None and (self.until is None or self.hyperbolic):
            raise ValueError("A question needs `seconds`" + ("" if self.hyperbolic else ", `until`, or both"))
        if self.seconds is not None and not 0 < self.seconds <= _DAY:
            raise ValueError(f"A question's `seconds` must be over 0, and at most {_DAY}")
        if self.levels and not 0 < self.levels[0] < self.levels[1] < 1:
            raise ValueError("A band is a share between 0 and 1, or two levels between them, the lower first")

    @property
    def totals(self) -> bool:
        return self.answer == "total" if self.answer else self.until is not None

    @property
    def levels(self) -> tuple[float, ...]:
        if isinstance(self.band, float | int):
            return (1 - self.band) / 2, (1 + self.band) / 2
        return tuple(self.band or ())


class Head(NamedTuple):
    """One discounted sum. Sorting puts a group together, and within it those that are followed up alike."""

    policy: str
    gamma: float
    until: str
    levels: tuple[float, ...]
    kind: Kind
    shown: bool
    totals: bool
    question: int
    weight: float
    cumulant: str | float


class Horizon(NamedTuple):
    gamma: float
    weight: float


def horizons(question: Question, period: float) -> list[Horizon]:
    """Discounts for each period, whose answers add up to the question's.

    1 / (1 + k t) is the integral of y^(k t) over y from 0 to 1, so Gauss-Legendre quadrature gives its mixture.
    """
    if question.seconds is None:
        return [Horizon(1.0, 1.0)]
    if not question.hyperbolic:
        return [Horizon(max(0.0, 1 - period / question.seconds), 1.0)]
    nodes, weights = np.polynomial.legendre.leggauss(_HORIZONS)
    k = period / question.seconds
    return [Horizon(math.pow((node + 1) / 2, k), weight / 2) for node, weight in zip(nodes, weights, strict=True)]
