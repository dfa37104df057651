"""The table by which a board describes itself, and the spec that it comes to. It is untrusted input."""

import math
import re
import tomllib
from typing import Annotated, Literal

import msgspec
import numpy as np

from critter.firmware_bridge.critterbot.protocol import TICK_MS
from critter.robot.errors import CritterError
from critter.robot.kinematics import wheel_matrix
from critter.robot.settings import Settings
from critter.robot.spec import Channel, Spec, Trip

MOST_BYTES = 32_000
_Number = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]  # the bounds also keep out NaN
_Size = Annotated[float, msgspec.Meta(ge=0.001, le=10)]
_Text = Annotated[str, msgspec.Meta(max_length=60, pattern=r"^[^\x00-\x1f\x7f-\x9f]*\Z")]


class Body(Settings, frozen=True, omit_defaults=True):
    radius: _Size
    speed: _Size
    turn: _Size
    reverse: Annotated[float, msgspec.Meta(ge=0, le=10)] | None = None


class Row(Settings, frozen=True, omit_defaults=True):
    """A `Channel`, with its bearing in degrees, and how to get its value from the board's 16 bits."""

    form: Literal["level", "switch", "wheel"]
    name: _Text
    unit: _Text
    low: _Number
    high: _Number
    kind: _Text = ""
    bearing: Annotated[float, msgspec.Meta(ge=-360, le=360)] | None = None
    offset: Annotated[float, msgspec.Meta(ge=0, le=10)] = 0.0
    scale: _Size = 1.0
    curve: Annotated[tuple[tuple[_Number, _Number], ...], msgspec.Meta(max_length=64)] = ()
    noise: Annotated[float, msgspec.Meta(ge=0, le=1e9)] = 0.0
    gain: _Number = 1.0
    zero: _Number = 0.0
    """A level's value is `gain * (raw - zero)`."""
    counts: Annotated[float, msgspec.Meta(ge=1, le=1e6)] = 1.0
    """Of a wheel's encoder, in one turn."""
    empty: _Number | None = None
    """Of a battery: the reading below which a run ends."""

    def __post_init__(self) -> None:
        if (self.form == "wheel") != (self.kind == "wheel"):
            raise ValueError('A WHEEL row, and no other, has kind="wheel"')
        if self.kind in ("wheel", "range", "bump") and self.bearing is None:
            raise ValueError(f"A channel of kind '{self.kind}' needs a bearing")
        if self.kind == "wheel" and not -300 <= self.low < 0 < self.high <= 300:
            raise ValueError("A wheel needs a low below zero and a high above it, within 300 rad/s")
        if self.curve and len({reading for reading, _ in self.curve}) < max(2, len(self.curve)):
            raise ValueError("A curve needs two points or more, each with a reading of its own")

    def channel(self) -> Channel:
        shared = {name: getattr(self, name) for name in Channel.__struct_fields__ if hasattr(self, name)}
        return msgspec.structs.replace(Channel(**shared), bearing=self.bearing and math.radians(self.bearing))


class TripRow(Settings, frozen=True, omit_defaults=True):
    reason: _Text
    channel: _Text
    low: Annotated[float, msgspec.Meta(le=1e9)] = -math.inf
    high: Annotated[float, msgspec.Meta(ge=-1e9)] = math.inf
    seconds: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 0.0


class Table(Settings, frozen=True):
    body: Body
    channels: Annotated[tuple[Row, ...], msgspec.Meta(max_length=100)]
    trips: Annotated[tuple[TripRow, ...], msgspec.Meta(max_length=100)] = ()

    def spec(self) -> Spec:
        body = self.body
        forward, left = (Channel(name, "m/s", -body.speed, body.speed) for name in ("forward", "left"))
        turn = Channel("turn", "rad/s", -body.turn, body.turn)
        spec = Spec(
            "critterbot",
            tuple(row.channel() for row in self.channels),
            (forward, left, turn),
            period=TICK_MS / 1000,
            radius=body.radius,
            trips=tuple(Trip(**msgspec.structs.asdict(trip)) for trip in self.trips),
            reverse=body.reverse,
        )
        wheels = wheel_matrix(spec)
        freedom = np.linalg.matrix_rank(wheels, tol=1e-3) if 2 <= len(wheels) <= 4 else 0
        if freedom == 3:
            return spec
        if freedom == 2 and np.abs(wheels[:, 1]).max() < 1e-3:
            return msgspec.structs.replace(spec, actions=(forward, turn))
        raise CritterError(
            "It needs two wheels at bearings of 90 and -90, or three or four omni wheels round the body, "
            "each with an offset."
        )


def read_table(description: bytes) -> Table:
    """Its `spec` is known to be sound."""
    try:
        if len(description) > MOST_BYTES:
            raise CritterError(f"It is over the limit of {MOST_BYTES} bytes.")
        table = _convert(description.decode())
        table.spec()
    except (CritterError, ValueError, RecursionError) as error:
        why = "".join(filter(str.isprintable, str(error)[:300])).rstrip(".")
        raise CritterError(f"The board's table is wrong. {why}. Correct table.h, and flash it again.") from None
    return table


def _convert(text: str) -> Table:
    """Errors show the row, since the user never sees the text whose lines and indices they count."""
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        if not (place := re.search(r"(.*) \(at line (\d+), column (\d+)", str(error))):
            raise
        line, column = text.split("\n")[int(place[2]) - 1], int(place[3])
        raise ValueError(f"{place[1]}, at the end of `{line[:column][-100:]}`") from None
    try:
        return msgspec.convert(data, Table)
    except msgspec.ValidationError as error:
        place = re.search(r" - at `\$\.channels\[(\d+)\]", str(error))
        row = data["channels"][int(place[1])] if place else None
        raise ValueError(f"In '{row.get('name')}': {error}" if isinstance(row, dict) else str(error)) from None
