"""`critter calibrate`: the joints with a person's help, then the camera and the table by the arm itself."""

import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path
from typing import Any

import msgspec
import typer

from critter.firmware_bridge.crawler.driver import Crawling
from critter.firmware_bridge.device import DeviceSettings, NotThereError
from critter.firmware_bridge.port import Port, stable_name
from critter.firmware_bridge.rigs import SavedRig, View, read_rig, rig_path, write_rig
from critter.firmware_bridge.so101.bus import Bus
from critter.firmware_bridge.so101.driver import So101
from critter.launch.assembly import opened
from critter.launch.catalogue import DRIVERS, find_class
from critter.launch.hardware.arm_steps import ArmSteps, ask
from critter.launch.hardware.crawler_steps import calibrate_crawler
from critter.launch.runner import Session, prepare
from critter.robot.errors import CritterError
from critter.robot.messages import Rig
from critter.robot.spec import Robot
from critter.robot.storage.recording import Recording

_MEASURING = {
    "follower": {"use": "follower", "process": "actor"},
    "lookout": {"use": "lookout", "process": "actor"},
    "calibrator": {"use": "calibrator", "process": "actor", "only": True},
}


def calibrate(
    port: str | None,
    name: str | None,
    robot: str | None,
    camera: str | None,
    *,
    leader: bool,
    again: bool,
    lerobot: Path | None,
    number: bool,
) -> None:
    """What is not given is taken from the rig of that name, if there is one."""
    name = name or (robot or "so101") + "-leader" * leader
    path = rig_path(name)
    old = read_rig(name) if path.exists() else SavedRig(robot or "so101", leader=leader)
    if not (port := port or old.port):
        raise CritterError("Give the robot's port with --port. `critter doctor` lists those here.")
    seen_by = old.camera if camera is None else camera
    rig = SavedRig(robot or old.robot, port=stable_name(port), camera=seen_by, leader=leader or old.leader)
    kind = find_class(rig.robot, DRIVERS, Robot)
    if rig.camera is not None:
        from critter.firmware_bridge.camera import Webcam

        usual = DeviceSettings()
        Webcam(rig.camera, usual.camera_size, usual.camera_latency).close()  # better to fail before the sweep
    if issubclass(kind, Crawling):
        with closing(Port(port, kind.baud)) as line:
            rig = calibrate_crawler(kind, line, rig, old if path.exists() else None, again=again, number=number)
        return _save(name, rig)
    if not issubclass(kind, So101):
        with opened(kind(DeviceSettings(port), 0)):
            return _save(name, rig, path.exists() and old != rig)

    with closing(Port(port, kind.baud)) as line:
        steps = ArmSteps(Bus(line, Counter()), rig)
        if number:
            steps.number_servos()
        try:
            known = steps.known(again, lerobot)
        except NotThereError as error:
            raise kind.not_there(line, error) from None
        if path.exists() and not steps.holds(old):
            typer.confirm(f"The rig '{name}' is of another arm, or an older calibration. Replace it?", abort=True)
        rig = steps.joints(known)
    _save(name, rig)
    if rig.leader:
        return
    if rig.camera is None:
        print("Parking. For `play` and `push`, run this again with --camera.")
        _run(name, rig, {"seconds": 0.2})
        return
    ask("The arm will now move by itself for a minute. Clear its table and stand back")
    if view := _run(name, rig, {"nodes": _MEASURING}):
        _save(name, msgspec.structs.replace(rig, view=view))


def _save(name: str, rig: SavedRig, replaces: bool = False) -> None:
    if replaces:
        typer.confirm(f"There is already a rig '{name}'. Replace it?", abort=True)
    write_rig(rig_path(name), rig)
    use = f"--leader {rig.port}" if rig.leader else f"--rig {name}"
    print(f"Saved {rig_path(name)}{', with its view' * bool(rig.view)}. Use it with {use}", flush=True)


def _run(name: str, rig: SavedRig, table: dict[str, Any]) -> View | None:
    """Like any run, so the gate guards it, Ctrl-C ends it, and it parks."""
    from critter.launch.console.terminal import Terminal

    with tempfile.TemporaryDirectory(prefix="critter-") as scratch:
        changes = {"robot": rig.robot, "port": rig.port, "device.rig": name}
        session = Session(prepare(table, changes, record=True), "calibrate", "realtime", Path(scratch))
        session.report = False
        with Terminal(session).showing():
            session.run()
        if session.signal:
            raise typer.Abort
        for _, measured in Recording(scratch).read(Rig):
            return msgspec.convert({key: _plain(getattr(measured, key)) for key in View.__struct_fields__}, View)
    return None


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value
