"""Kill or freeze each process of a run on an emulated robot, and pull its cable. How soon do its motors stop?

python benchmarks/hardware_faults.py [ROBOT...]. Times are from the fault to the emulator's first tick at rest.
"""

import signal
import sys
import time
from collections.abc import Callable
from functools import partial

from common import scratch
from parts import started, wait_for
from rigs import Emulated, emulated, process_of, stirred

LAUNCHES = {"critterbot": "wall-follow-pd", "create2": "wall-follow-pd", "so101": "nexting"}
PROCESSES = ["actor", "learner", "recorder", "robot", "janitor", "launcher"]
WATCH = 0.9


def stop_time(device: Emulated, fault: Callable[[], object]) -> str:
    wait_for(lambda: len(device.during(0.2)) >= 9)
    began = time.monotonic()
    fault()
    wait_for(lambda: device.log(began + WATCH))
    entries = device.log(began)
    last = max(stirred(entries), default=began)
    rest = next((entry["clock"] for entry in entries if entry["clock"] > last), None)
    if not all(entries[-1].get("torque", ())):
        return "dropped"
    return f"{1e3 * (rest - began):.0f} ms" if rest and rest < began + WATCH - 0.2 else "drives on"


def trial(robot: str) -> None:
    names = PROCESSES + ["deadman"] * (robot == "create2")
    frozen = {}
    with emulated(robot, "--seed", 7) as device:
        run = [LAUNCHES[robot], "--robot", robot, "--port", device.port]
        run += ["--set", "actor.hold=0.5", "--set", "actor.effort=0.3"] * (robot == "so101")
        with scratch(), started(*run) as launcher:
            for name in names:
                wait_for(device.moving)
                process = process_of(launcher, name)
                frozen[name] = stop_time(device, process.suspend)
                process.resume()
            cable = stop_time(device, partial(device.order, "unplug 1.5"))
            time.sleep(1)
            wait_for(device.moving)
            launcher.terminate()
        for name in names:
            with scratch(), started(*run) as launcher:
                wait_for(device.moving)
                killed = stop_time(device, partial(process_of(launcher, name).send_signal, signal.SIGKILL))
                launcher.terminate()
            print(f"{robot:12}{name:10}{killed:12}{frozen[name]}", flush=True)
        print(f"{robot:12}{'cable':10}{cable}", flush=True)


if __name__ == "__main__":
    print(f"{'':22}{'killed':12}frozen")
    with scratch():
        for name in sys.argv[1:] or LAUNCHES:
            trial(name)
