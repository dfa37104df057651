"""A launch whose runs are quick, and a Ray cluster of two nodes, one of which is killed at work.

The cluster is for a network namespace of its own: python sweeping.py
"""

import json
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from parts import wait_for

from critter.robot import Metrics, Observer, Settings

LAUNCH = 'robot = "parts:Witness"\nseconds = 8\n[nodes.dice]\nuse = "sweeping:Dice"\n'


class Dice(Observer):
    """Its metric is about its `mean`. Files and the environment make it fail."""

    class Settings(Settings):
        mean: float = 0
        label: str = ""

    outputs = (Metrics,)

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.rng = context.rng()
        with Path("begun.txt").open("a") as begun:
            begun.write(f"{settings.mean} {context.seed}\n")
        if os.environ.get("DOOMED"):
            Path("caught").touch()
            time.sleep(1000)
        if (mine := Path(f"mine-{settings.mean:g}-{context.seed}")).exists():
            mine.unlink()
            os.kill(os.getpid(), signal.SIGKILL)

    def step(self, now, inbox):
        if self.settings.mean < 0 < now - 1:
            raise OverflowError("it diverged")
        yield Metrics(now, {"throw": self.settings.mean + self.rng.standard_normal()})


def main():
    from critter.launch import sweep

    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
    env = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    start = [sys.executable, "-m", "ray.scripts.scripts", "start", "--num-cpus=1", "--object-store-memory=100000000"]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        head = ["--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={scratch}"]
        subprocess.run([*start, *head], env=env, check=True)
        second = [*start, "--address=127.0.0.1:6379", "--node-ip-address=127.0.0.1"]
        subprocess.run(second, env=os.environ | {"DOOMED": "1"}, check=True)
        listening = set()

        def progress(done, total):
            if done == 1:
                listening.update(c.laddr.ip for c in psutil.Process().net_connections() if c.status == "LISTEN")
                wait_for(Path("caught").exists)
                doomed = [p for p in psutil.process_iter(["environ"]) if "DOOMED" in (p.info["environ"] or ())]
                for process in doomed:
                    process.kill()

        sweep(
            "dice.toml",
            "ray",
            over={"dice.mean": [1, 5]},
            seeds=3,
            workers=None,
            ray="127.0.0.1:6379",
            progress=progress,
        )
    Path("listening.json").write_text(json.dumps(sorted(listening)))


if __name__ == "__main__":
    main()
