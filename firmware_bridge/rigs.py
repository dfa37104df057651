"""Named rigs: a robot's port, its camera and its calibration, as `critter calibrate` saved them."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import tomli_w
from platformdirs import user_config_path

from critter.robot.errors import CritterError, check_version, suggest
from critter.robot.settings import Count, Settings, convert, read_toml
from critter.robot.storage.files import write_atomically

VERSION = 1
_Counts = Annotated[int, msgspec.Meta(ge=0, le=4095)]
_Six = tuple[float, float, float, float, float, float]


class Joint(Settings, frozen=True):
    """The first three are stored in the servo too, as LeRobot stores them. They tell which arm this is for."""

    homing_offset: Annotated[int, msgspec.Meta(ge=-2047, le=2047)]
    range_min: _Counts
    range_max: _Counts
    zero: Annotated[float, msgspec.Meta(ge=-4096, le=8192)]
    """The count at an angle of 0."""
    sign: Literal[1, -1] = 1


class View(Settings, frozen=True):
    """As in the message `Rig`."""

    zeros: _Six
    sag: tuple[float, float]
    plane: tuple[float, float, float]
    camera: tuple[float, float, float, float, float, float, float, float]
    width: int
    height: int
    error: float


class SavedRig(Settings, frozen=True):
    robot: str
    version: int = VERSION
    port: str = ""
    camera: str | Count | None = None
    leader: bool = False
    confirmed: bool = False
    """A person has seen each joint move the right way."""
    park: _Six | None = None
    """Where the arm rests without torque."""
    joints: dict[str, Joint] = {}
    view: View | None = None


def rig_path(name: str) -> Path:
    if not re.fullmatch(r"\w[\w-]{0,63}", name, re.ASCII):
        raise CritterError(f"'{name}' cannot name a rig. Use up to 64 letters, digits, - and _.")
    return _folder() / f"{name}.toml"


def saved_rigs() -> list[Path]:
    """The newest first."""
    return sorted(_folder().glob("*.toml"), key=lambda path: -path.stat().st_mtime_ns)


def beside(port: str | Path) -> Path:
    """Where an emulator leaves the rig that it serves."""
    return Path(f"{port}.toml")


def read_rig(name: str | Path) -> SavedRig:
    """By its name, or by the path of a TOML file."""
    path = Path(name) if str(name).lower().endswith(".toml") else rig_path(str(name))
    if not path.is_file():
        known = suggest(str(name), (saved.stem for saved in saved_rigs()))
        raise CritterError(f"There is no rig '{name}'. {known} `critter calibrate` saves one.")
    table = read_toml(path, "rig")
    check_version(f"The rig {path}", table.get("version", VERSION), VERSION)
    try:
        return convert(table, SavedRig, "")
    except CritterError as error:
        raise CritterError(f"In the rig {path}: {error}") from None


def write_rig(path: Path, rig: SavedRig) -> None:
    table: dict[str, Any] = {key: value for key, value in msgspec.to_builtins(rig).items() if value is not None}
    write_atomically(path, tomli_w.dumps(table).encode())


def _folder() -> Path:
    return user_config_path("critter") / "rigs"
