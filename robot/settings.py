"""Settings structs, and reading them from TOML with errors that name the key."""

import math
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar, get_args

import msgspec

from critter.robot import limits
from critter.robot.errors import CritterError, suggest

Positive = Annotated[float, msgspec.Meta(gt=0)]
Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=0)]
S = TypeVar("S", bound=msgspec.Struct)


class Settings(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """Base of every node's and robot's settings: typed fields with defaults. Unknown keys are refused."""


class WallTask(Settings, frozen=True):
    """The `[wall]` table of a launch file, which followers and scoring share."""

    gap: Annotated[float, msgspec.Meta(ge=0.05, le=2)] = 0.20
    """Metres between body and wall."""
    side: Literal["right", "left"] = "right"
    speed: Positive = 0.25
    """Top speed in m/s."""

    @property
    def sign(self) -> float:
        """The sign of the turn that leads away from the wall."""
        return 1.0 if self.side == "right" else -1.0


def read_toml(path: Path, what: str) -> dict[str, Any]:
    try:
        if path.stat().st_size > limits.TOML_BYTES:
            raise CritterError(f"The {what} {path} is over the limit of {limits.TOML_BYTES >> 20} MB.")
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise CritterError(f"Cannot read the {what} {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise CritterError(f"The {what} {path} is not valid TOML: {error}.") from None


def convert(table: Mapping[str, Any], kind: type[S], where: str) -> S:
    """Check a table against a struct. `where` prefixes keys in errors, as in "learner."."""
    for key, value in table.items():
        if key not in kind.__struct_fields__:
            raise CritterError(
                f"Unknown setting '{where}{key}'. {suggest(where + key, (where + f for f in kind.__struct_fields__))}"
            )
        if isinstance(value, float) and not math.isfinite(value):
            raise CritterError(f"Bad setting '{where}{key}': {value} is not a finite number.")
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$.")
        key = path.rstrip("`")
        given = f" = {table[key]!r:.60}" if key in table else ""
        if problem.startswith("Invalid enum value") and key in table:
            choices = next(get_args(field.type) for field in msgspec.structs.fields(kind) if field.name == key)
            problem = f"choose from {', '.join(map(str, choices))}"
        name = f"{where}{key}".rstrip(".")
        raise CritterError(f"Bad setting '{name}'{given}: {problem[0].lower()}{problem[1:].rstrip('.')}.") from None
