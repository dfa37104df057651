"""Outlives the supervisor, however that ends, to see that nothing is left behind.

It leads the workers' process group. Its input closes when the supervisor does. The workers then get a few seconds to
stop the motors and save; each holds a pipe open, which shows when all have gone. It imports nothing of Critter's, so
that it starts at once.
"""

import os
import select
import shutil
import signal
import sys

GRACE_SECONDS = 3.0


def main(workers: int, folder: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.buffer.read()
    os.killpg(0, signal.SIGCONT)
    select.select([workers], [], [], GRACE_SECONDS)
    shutil.rmtree(folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2])
