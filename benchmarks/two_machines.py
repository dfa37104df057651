"""`wall-follow` on an emulated rover, with its learners in another network namespace, behind a bad link.

sudo python benchmarks/two_machines.py [ROBOT [SECONDS]]. It needs iproute2. The link is a pair of TUN devices, between
which this script delays each packet by 50 ms and drops 5%, each way. The operator's clock is a day ahead.
"""

import fcntl
import json
import os
import random
import select
import struct
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
from common import CRITTER, scratch
from hardware_faults import stop_time
from hardware_runs import scores
from parts import wait_for
from rigs import emulated

DELAY, LOSS, SEED = 0.05, 0.05, 201
ADDRESSES = {"robot": "10.77.0.1", "laptop": "10.77.0.2"}
_TUNSETIFF, _TUN_WITHOUT_HEADERS = 0x400454CA, 0x1001


def namespace(side: str) -> str:
    return f"{side}{os.getpid()}"


@contextmanager
def link(cut: threading.Event) -> Iterator[None]:
    with ExitStack() as stack:
        ends = []
        for side, address in ADDRESSES.items():
            name = namespace(side)
            subprocess.run(["ip", "netns", "add", name], check=True)
            stack.callback(subprocess.run, ["ip", "netns", "delete", name])
            ends.append(os.open("/dev/net/tun", os.O_RDWR))
            fcntl.ioctl(ends[-1], _TUNSETIFF, struct.pack("16sH", name.encode(), _TUN_WITHOUT_HEADERS))
            for words in (f"link set {name} netns {name}", f"-n {name} address add {address}/24 dev {name}"):
                subprocess.run(["ip", *words.split()], check=True)
            subprocess.run(["ip", "-n", name, "link", "set", name, "up"], check=True)
        threading.Thread(target=relay, args=(ends, cut), daemon=True).start()
        yield


def relay(ends: list[int], cut: threading.Event) -> None:
    rng, flying = random.Random(SEED), deque[tuple[float, int, bytes]]()
    with suppress(OSError):  # the namespaces have gone
        while True:
            for end in select.select(ends, [], [], max(0, flying[0][0] - time.monotonic()) if flying else None)[0]:
                packet = os.read(end, 1 << 16)
                if rng.random() >= LOSS and not cut.is_set():
                    flying.append((time.monotonic() + DELAY, sum(ends) - end, packet))
            while flying and flying[0][0] <= time.monotonic():
                os.write(*flying.popleft()[1:])


def command(who: str, *words: object) -> subprocess.Popen[str]:
    """Each has its own keys. The stranger is on the laptop's network."""
    inside = ["ip", "netns", "exec", namespace("robot" if who == "robot" else "laptop")]
    inside += ["unshare", "--time", "--monotonic=86400"] * (who != "robot" and Path("/proc/self/ns/time").exists())
    environment = os.environ | {"XDG_CONFIG_HOME": str(Path(f"{who}-keys").resolve())}
    return subprocess.Popen([*inside, *CRITTER, *map(str, words)], env=environment, stdout=subprocess.PIPE, text=True)


def megabytes(launcher: subprocess.Popen[str]) -> tuple[float, float]:
    """Resident, with shared pages counted in each process; and proportional."""
    root = psutil.Process(launcher.pid)
    sizes = [process.memory_full_info() for process in (root, *root.children(recursive=True))]
    return sum(size.rss for size in sizes) / 1e6, sum(size.pss for size in sizes) / 1e6


def main(robot: str = "create2", length: str = "240") -> None:
    cut, seconds = threading.Event(), float(length)
    with scratch(), link(cut), emulated(robot, "--seed", SEED) as device:
        keys = {who: command(who, "keygen").communicate()[0].split()[0] for who in (*ADDRESSES, "stranger")}
        for who, other in (("robot", "laptop"), ("laptop", "robot"), ("stranger", "robot")):
            command(who, "keygen", "--allow", keys[other]).communicate()
        connect = ["run", "wall-follow", "--connect", ADDRESSES["robot"], "--out"]
        laptop = command("laptop", *connect, "laptop")
        stranger = command("stranger", *connect, "stranger")
        hardware = ["--robot", robot, "--port", device.port, "--seconds", seconds + 25]
        pi = command("robot", "run", "wall-follow", *hardware, "--listen", 7753, "--out", "robot")
        wait_for(device.moving)
        began = time.monotonic()
        time.sleep(10)
        stranger.terminate()
        refused = "refused this machine's key" in stranger.communicate()[0] and not Path("stranger").exists()
        time.sleep(seconds - 10)
        memory, entries = megabytes(pi), device.log(began)
        stopped = stop_time(device, cut.set)
        time.sleep(6)
        cut.clear()
        wait_for(device.moving, 15)
        pi.communicate(), laptop.communicate()
        here, there = (json.loads(Path(side, "summary.json").read_text()) for side in ADDRESSES)

    loops, learner = here["timing"]["nodes"], there["timing"]["nodes"]["learner"]
    on_time = {name: 1 - loops[name]["late"] / loops[name]["steps"] for name in ("robot", "actor")}
    print("Steps on time:", ", ".join(f"{name} {share:.1%}" for name, share in on_time.items()))
    print("Pauses, with the one cut:", here["nodes"]["robot"].get("pauses"))
    print(f"Observations that the learner lost, with the cut: {learner['lost']} of {loops['robot']['steps']}")
    print(
        f"Steps learnt: {there['nodes']['learner']['steps']}; in the actor's weights: {here['nodes']['actor']['steps']}"
    )
    shares = [scores(robot, SEED, part)["in_band"] for part in np.array_split(entries, 4)]
    print("Time in the band, by quarters:", ", ".join(f"{share:.0%}" for share in shares))
    print(f"Wheels at rest after the cut: {stopped}. The stranger was refused: {refused}")
    print("The robot's side: {:.0f} MB resident, {:.0f} MB proportional".format(*memory))


if __name__ == "__main__":
    main(*sys.argv[1:])
