"""This machine's CURVE key, and the list of the machines that it will talk to. Keys are written as 64 hex digits."""

import os
import re
from pathlib import Path

import zmq
from platformdirs import user_config_path
from zmq.utils import z85

from critter.robot.errors import CritterError

_KEY = re.compile(r"[0-9a-f]{64}")


class Keys:
    """In ZeroMQ's own spelling, Z85."""

    def __init__(self) -> None:
        path = _folder() / "secret"
        if not path.is_file():
            raise CritterError("This machine has no key yet. Run `critter keygen` on both machines.")
        if path.stat().st_mode & 0o077:
            raise CritterError(f"Other users can read this machine's secret key. Run: chmod 600 {path}")
        self.secret = _parse(path.read_text(errors="replace"), f"{path} is damaged. Delete it, and run keygen again.")
        self.public: bytes = zmq.curve_public(self.secret)

    def allowed(self) -> list[bytes]:
        """Read each time, so that a change needs no restart. A line is a key, and then any remark."""
        path = allow_list()
        lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines() if path.exists() else []
        words = [line.split()[0] for line in lines if line.strip() and not line.lstrip().startswith("#")]
        return [_parse(word, f"'{word:.20}' in {path} is not a key. Mend or delete that line.") for word in words]

    def check(self) -> None:
        if not self.allowed():
            raise CritterError("No other machine's key is listed here. Run `critter keygen` there, and do as it says.")


def make_key() -> str:
    """The public key. One that exists is never replaced."""
    _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
    if not (path := _folder() / "secret").exists():
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            print(as_hex(zmq.curve_keypair()[1]), file=file)
    return as_hex(Keys().public)


def allow(key: str) -> None:
    parsed = _parse(key, "--allow needs the 64 hex digits that `critter keygen` printed on the other machine.")
    if parsed not in Keys().allowed():
        with allow_list().open("a") as file:
            file.write(f"\n{as_hex(parsed)}\n")


def allow_list() -> Path:
    return _folder() / "allowed"


def as_hex(key: bytes) -> str:
    return z85.decode(key).hex()


def _parse(text: str, complaint: str) -> bytes:
    if not _KEY.fullmatch(text := text.strip().lower()):
        raise CritterError(complaint)
    return z85.encode(bytes.fromhex(text))


def _folder() -> Path:
    return user_config_path("critter") / "keys"
