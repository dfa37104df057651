"""A crawler's calibration. A person moves it, and its torque is off throughout."""

import math
from collections import Counter

import msgspec
import typer

from critter.firmware_bridge.crawler import WHEEL_DIAMETER
from critter.firmware_bridge.crawler.driver import Crawling
from critter.firmware_bridge.device import NotThereError
from critter.firmware_bridge.port import Port
from critter.firmware_bridge.rigs import SavedRig
from critter.firmware_bridge.so101 import STEP
from critter.firmware_bridge.so101 import joints as counts
from critter.firmware_bridge.so101 import protocol as sts
from critter.firmware_bridge.so101.bus import Bus
from critter.firmware_bridge.so101.fitting import number_servo, positions
from critter.firmware_bridge.so101.servos import require_all
from critter.launch.hardware.arm_steps import ask
from critter.robot.errors import CritterError

_POSES = {
    "crawler": (
        "Hold the upper arm level with the sled, pointing ahead, and the forearm straight down from it",
        "Raise the upper arm, and swing the forearm's tip forward, each by about 30 degrees",
    ),
    "caterpillar": ("Lay it straight on the floor", "Bend it into a U, by about 30 degrees at each joint"),
}
"""That in which every angle is zero, and one in which each is positive."""
_LEAST, _MOST = 0.15, 2.6
"""Radians by which a servo must have been turned, for the way to be plain."""


def calibrate_crawler(
    kind: type[Crawling], port: Port, rig: SavedRig, old: SavedRig | None, *, again: bool, number: bool
) -> SavedRig:
    """`old` is the rig that this will replace."""
    bus = Bus(port, Counter(), kind.names)
    if number:
        for servo in reversed(bus.servos):
            ask(f"Connect the board to the servo of {bus.names[servo - 1]} alone")
            number_servo(bus, servo)
        ask("Chain all the servos to the board")
    try:
        require_all(bus, sorted(set(bus.servos) - bus.present(bus.servos)))
    except NotThereError as error:
        raise kind.not_there(port, error) from None
    if bus.present([len(bus.servos) + 1]):  # to let go of an arm would drop it
        raise CritterError(f"{port.path} has more servos than {kind.title}, which has {len(bus.servos)}.")
    stored = counts.stored_in(bus)
    if old and not counts.fits(old, stored, bus.names):
        typer.confirm("The rig of this name is of another robot, or an older calibration. Replace it?", abort=True)
    if (found := counts.find_calibration(port.path, stored, False, bus.names)) and not again:
        print(f"The servos hold the calibration in {found[0]}, which is kept.")
        return msgspec.structs.replace(rig, confirmed=True, joints=found[1].joints)
    if any(offset for offset, _, _ in stored):
        typer.confirm("The servos hold another calibration, whose file will no longer fit. Replace it?", abort=True)
    bus.write(sts.TORQUE, dict.fromkeys(bus.servos, 0))
    level, bent = _POSES[kind.spec.name]
    ask(level)
    zeros = positions(bus)
    ask(bent)
    turned = positions(bus)
    ask(f"Put it down, and slide it forward by about {60 * WHEEL_DIAMETER:.0f} cm, so that its wheel rolls")
    starts, ends = [*zeros[:-1], turned[-1]], [*turned[:-1], positions(bus)[-1]]
    turns = [STEP * math.remainder(end - start, counts.TURN) for start, end in zip(starts, ends, strict=True)]
    if unclear := [servo for servo, turn in zip(bus.servos, turns, strict=True) if not _LEAST < abs(turn) < _MOST]:
        raise CritterError(f"{bus.named(*unclear)} turned too little or too far. Nothing was changed; run this again.")
    shafts = [zero + offset for zero, (offset, _, _) in zip(zeros, stored, strict=True)]
    joints = kind.joints(shafts, [1 if turn > 0 else -1 for turn in turns])
    counts.store(bus, joints)
    return msgspec.structs.replace(rig, confirmed=True, joints=joints)
