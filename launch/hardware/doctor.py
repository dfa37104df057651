"""`critter doctor`: what is on each port and camera, how fast it is, and what is wrong with it."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from serial.tools.list_ports import comports

from critter.firmware_bridge.crawler.driver import Crawling
from critter.firmware_bridge.device import DeviceSettings
from critter.firmware_bridge.identify import identify
from critter.firmware_bridge.port import Port
from critter.firmware_bridge.rigs import read_rig
from critter.launch.assembly import latch_file
from critter.launch.catalogue import DRIVERS, find_class
from critter.robot.errors import CritterError, suggest
from critter.robot.spec import Robot

Finding = tuple[bool, str]
"""Whether it is well, and the words."""

_LEAST_FRAMES = 7
_NOTHING = (
    "Nothing answers here as a Create 2, a Critterbot or an SO-101. Check that it is switched on (an arm needs its own "
    "power supply, and a Create 2 a press of Clean), and that a Critterbot has been flashed."
)


def doctor(ports: list[str], robot: str | None, camera: str | None, rig: str | None) -> bool:
    """Prints as it goes. With nothing named, it looks at every USB serial port and camera."""
    if robot and robot not in DRIVERS:
        raise CritterError(f"Unknown robot '{robot}'. {suggest(robot, DRIVERS)}")
    cameras = [camera] if camera else []
    if rig:
        saved = read_rig(rig)
        ports, robot = ports or [saved.port], robot or saved.robot
        cameras = cameras or [str(saved.camera)] * (saved.camera is not None)
    if not ports and not cameras:
        ports, cameras = sorted(port.device for port in comports() if port.vid), _cameras()
        if not ports:
            print("No USB serial port was found. Check the cable: some carry only power. Name any other with --port.")
        if not cameras:
            print("No camera was found. Name one with --camera.")
    checks = [(path, _check_port(path, robot)) for path in ports]
    checks += [(f"camera {source}", _check_camera(source)) for source in cameras]
    return all([_show(title, findings) for title, findings in checks]) and bool(checks)  # noqa: C419


def _show(title: str, findings: Iterator[Finding]) -> bool:
    print(title, flush=True)
    well = True
    try:
        for good, text in findings:
            well &= good
            print(f"  {'ok     ' if good else 'PROBLEM'}  {text}", flush=True)
    except (CritterError, OSError) as error:
        print(f"  PROBLEM  {error}", flush=True)
        return False
    return well


def _check_port(path: str, robot: str | None) -> Iterator[Finding]:
    with closing(Port(path, 115200)) as port:
        exam = identify(port)
    if not exam:
        yield False, _NOTHING
        return
    if robot and DRIVERS[robot] != DRIVERS[exam.robot]:
        yield False, f"This is not {robot}, but {exam.description}."
        if exam.robot == "so101" and issubclass(find_class(robot, DRIVERS, Robot), Crawling):
            yield False, f"A {robot} is known by its rig. Run `critter calibrate --robot {robot} --port {path}` first."
    else:
        yield True, f"This is {exam.description}. Use --robot {exam.robot} --port {path}"
    if math.isfinite(exam.latency):
        yield True, f"{exam.rate:.0f} readings a second; it answers in {1e3 * exam.latency:.1f} ms."
    yield from ((False, problem) for problem in exam.problems)
    if (latch := latch_file(exam.robot, path)).exists():
        yield False, f"An earlier run latched a stop: {latch.read_text()}. Clear it with --clear-stop."


def _check_camera(source: str) -> Iterator[Finding]:
    from critter.firmware_bridge.camera import Webcam

    usual = DeviceSettings()
    with closing(Webcam(source, usual.camera_size, usual.camera_latency)) as camera:
        before, began, ages = camera.counts()["frames"], time.monotonic(), []
        while (elapsed := time.monotonic() - began) < 1.5:
            ages.append(camera.picture(4)[1])
            time.sleep(0.002)
        counts = camera.counts()
    rate, size = (counts["frames"] - before) / elapsed, (counts["width"], counts["height"])
    age = f"{'' if camera.stamped else 'unstamped, and so taken to be '}{1e3 * min(ages):.0f} ms old"
    yield True, f"{size[0]}x{size[1]} {counts['format']} at {rate:.0f} frames a second, {age} on arrival."
    if camera.is_device and (counts["format"], size) != ("MJPG", usual.camera_size):
        yield True, "It did not grant 640x480 MJPG. Raw frames need a USB bus of their own."
    if counts.get("repeated", 0) > counts["frames"]:
        yield False, "It repeats one picture: it is stuck, or its lens is covered."
    elif rate < _LEAST_FRAMES:
        yield False, f"An arm needs {_LEAST_FRAMES} frames a second. In dim light a webcam slows down."


def _cameras() -> list[str]:
    """A webcam's second node holds only metadata, and a Raspberry Pi has many that are codecs."""
    nodes = sorted(Path("/sys/class/video4linux").glob("video*"))
    first = [node for node in nodes if "usb" in str(node.resolve()) and (node / "index").read_text().strip() == "0"]
    return [f"/dev/{node.name}" for node in first]
