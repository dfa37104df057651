"""The steps of an arm's calibration that need a person."""

import sys
import time
from concurrent.futures import Future
from pathlib import Path
from threading import Thread
from typing import Literal

import msgspec
import numpy as np
import typer

from critter.firmware_bridge.rigs import Joint, SavedRig
from critter.firmware_bridge.so101 import NAMES, SERVOS, SPEC, STEP, looks_folded
from critter.firmware_bridge.so101 import joints as counts
from critter.firmware_bridge.so101 import protocol as sts
from critter.firmware_bridge.so101.bus import Bus
from critter.firmware_bridge.so101.fitting import Sweep, hold, nudge, number_servo, positions
from critter.firmware_bridge.so101.servos import require_all
from critter.robot.errors import CritterError

_WAYS = {
    "shoulder_pan": ("the base", "turn anticlockwise, seen from above", "turn clockwise, seen from above"),
    "shoulder_lift": ("the upper arm", "lean back", "lean forward"),
    "elbow_flex": ("the forearm", "rise", "sink"),
    "wrist_flex": ("the gripper", "tip up", "tip down"),
    "wrist_roll": ("the gripper", "roll clockwise, seen from the wrist", "roll anticlockwise, seen from the wrist"),
    "gripper": ("the jaw", "close", "open"),
}
"""What moves, and how it does as its angle falls, and as it rises."""
_SWEPT = 0.8
"""The share of a joint's travel that a sweep must cover."""
_FOLDED = 0.5
"""Radians from the ends of their travel, within which the folded joints must be."""


class ArmSteps:
    def __init__(self, bus: Bus, rig: SavedRig) -> None:
        self._bus, self._rig = bus, rig

    def number_servos(self) -> None:
        for servo in reversed(SERVOS):
            ask(f"Connect the board to the servo of {NAMES[servo - 1]} alone")
            number_servo(self._bus, servo)
        ask("Chain all six servos to the board")

    def known(self, again: bool, lerobot: Path | None) -> SavedRig | None:
        """A calibration of these joints that need not be made again."""
        bus, leader = self._bus, self._rig.leader
        require_all(bus, sorted(set(SERVOS) - bus.present(SERVOS)))
        self._stored = counts.stored_in(bus)
        if lerobot:
            return counts.read_calibration(lerobot, leader)
        found = counts.find_calibration(bus.port.path, self._stored, leader)
        if found and not again:
            print(f"The servos hold the calibration in {found[0]}, which is kept.")
            return found[1]
        return None

    def holds(self, rig: SavedRig) -> bool:
        return counts.fits(rig, self._stored)

    def joints(self, known: SavedRig | None) -> SavedRig:
        """It leaves a follower holding, and a leader loose."""
        if known and known.confirmed and self.holds(known):
            return msgspec.structs.replace(
                self._rig, confirmed=True, park=known.park, joints=known.joints, view=known.view
            )
        bus = self._bus
        if not (known and self.holds(known)) and any(offset for offset, _, _ in self._stored):
            typer.confirm("The servos hold another calibration, whose file will no longer fit. Replace it?", abort=True)
        if any(bus.get(SERVOS, sts.TORQUE)):
            ask("The arm's torque is about to go off. Support it")
        bus.write(sts.TORQUE, dict.fromkeys(SERVOS, 0))
        joints = dict(known.joints) if known else self._sweep()
        if not counts.fits(SavedRig("", joints=joints), self._stored):
            counts.store(bus, joints)
        ask(
            "Fold the arm to where it rests by itself, pointing ahead. Close the jaw, and roll the wrist so that the "
            "moving jaw is exactly on top"
        )
        folded = positions(bus)
        signs = self._watch_directions() if self._rig.leader else self._try_directions(joints)
        for name, sign in signs.items():
            old = joints[name]
            joints[name] = counts.joint(name, old.homing_offset, old.range_min, old.range_max, sign)
        roll = NAMES.index(counts.ROLL)
        joints[counts.ROLL] = msgspec.structs.replace(joints[counts.ROLL], zero=float(folded[roll]))
        park = counts.Joints(joints).angles(folded)
        if not looks_folded(park) or park[-1] > SPEC.actions[-1].low + _FOLDED:
            raise CritterError(
                "By those directions the arm was not folded with its jaw closed, so an answer or the pose was wrong. "
                "Nothing is saved, and a follower is still holding. Run this again."
            )
        return msgspec.structs.replace(self._rig, confirmed=True, park=tuple(park), joints=joints)

    def _sweep(self) -> dict[str, Joint]:
        sweep = Sweep(self._bus)
        travels = np.array([action.high - action.low for action in SPEC.actions]) / STEP
        short = [name for name in NAMES if name != counts.ROLL]
        while short:
            answered: Future[None] = Future()
            question = f"Move {', '.join(short)} slowly from one end of their travel to the other"
            Thread(target=_ask_aside, args=(question, answered), daemon=True).start()
            while not answered.done():
                sweep.follow()
                time.sleep(0.01)
            answered.result()
            shares = dict(zip(NAMES, (sweep.highest - sweep.lowest) / travels, strict=True))
            print("  " + ", ".join(f"{name} {shares[name]:.0%}" for name in short))
            short = [name for name in short if shares[name] < _SWEPT]
        # The wrist's roll has no ends to speak of, and is centred on where it is now.
        ends = zip(NAMES, sweep.lowest.tolist(), sweep.highest.tolist(), sweep.now.tolist(), strict=True)
        return {n: counts.centred(n, *((now, now) if n == counts.ROLL else (low, high))) for n, low, high, now in ends}

    def _try_directions(self, joints: dict[str, Joint]) -> dict[str, Literal[1, -1]]:
        """Each joint moves a little towards the middle of its range, slowly, and the person says which way it went."""
        ask("Lift the arm by hand until its jaw is 20 cm clear of everything, and keep hold of it")
        start = hold(self._bus)
        ask("It is holding. Let go, and watch: each joint will move a little, slowly")
        signs: dict[str, Literal[1, -1]] = {}
        for servo, name, at in zip(SERVOS, NAMES, start, strict=True):
            rising = at < (joints[name].range_min + joints[name].range_max) / 2
            part, expected = _WAYS[name][0], _WAYS[name][1 + rising]
            with nudge(self._bus, servo, at, rising):
                signs[name] = 1 if typer.confirm(f"Did {part} {expected}?", default=None) else -1
        return signs

    def _watch_directions(self) -> dict[str, Literal[1, -1]]:
        """A leader is never driven, so the person moves it."""
        ask("Raise the arm, so that each joint is clear of the ends of its travel")
        signs: dict[str, Literal[1, -1]] = {}
        for i, (name, (part, _, rising)) in enumerate(_WAYS.items()):
            before, moved = positions(self._bus)[i], 0
            while abs(moved) < 0.1 / STEP:
                ask(f"Make {part} {rising}, by about 20 degrees, and keep it there")
                moved = positions(self._bus)[i] - before
            signs[name] = 1 if moved > 0 else -1
        return signs


def ask(request: str) -> None:
    print(f"{request}, then press Enter.", flush=True)
    if not sys.stdin.readline():
        raise CritterError("Calibration needs a person to answer, and its input has ended.")


def _ask_aside(request: str, answered: Future[None]) -> None:
    try:
        ask(request)
        answered.set_result(None)
    except CritterError as error:
        answered.set_exception(error)
