"""`critter emulate`: a device on a pty, until it is interrupted."""

import pkgutil
import queue
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np

from critter.launch.catalogue import EMULATORS
from critter.launch.signals import on_ending
from critter.robot.errors import CritterError, suggest
from critter.robot.settings import convert
from critter.sim.emulators.emulator import Emulator
from critter.sim.emulators.serving import Server
from critter.sim.emulators.wire import Faults, Wire


def emulate(
    device: str,
    seed: int,
    seconds: float,
    faults: Mapping[str, float],
    changes: Mapping[str, Any],
    schedule: Sequence[str],
    log: Path | None,
) -> None:
    """`changes` set the body's `sim.*` and the emulator's own settings. `schedule` has orders as in "5:unplug 2"."""
    if device not in EMULATORS:
        raise CritterError(f"Unknown device '{device}'. {suggest(device, EMULATORS)}")
    kind: type[Emulator] = pkgutil.resolve_name(EMULATORS[device])
    of_body = {key.removeprefix("sim."): value for key, value in changes.items() if key.startswith("sim.")}
    own = convert({key: value for key, value in changes.items() if not key.startswith("sim.")}, kind.Settings, "")
    body = kind.Body(convert(of_body, kind.Body.Settings, "sim."), seed)
    wire_faults, ending = convert(faults, Faults, "--"), threading.Event()
    with ExitStack() as stack:
        stack.enter_context(on_ending(lambda _: ending.set()))
        port = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="critter-"))) / device
        body.open()
        stack.callback(body.close)
        emulator = kind(body, own)
        stack.callback(emulator.close)
        wire = Wire(port, emulator.baud, wire_faults, np.random.default_rng([seed, 0x317E]))
        stack.callback(wire.unplug)
        more = emulator.serve(port)
        server = Server(emulator, wire, stack.enter_context(log.open("x")) if log else None)
        planned = sorted((_planned(server, entry) for entry in schedule), key=lambda entry: entry[0])
        print(port, *more, sep="\n", flush=True)
        orders = ", ".join([*Faults.__struct_fields__, *server.deeds()])
        print(f"Add `--robot {device} --port {port}` to a run. Orders to type here: {orders}.", file=sys.stderr)
        typed: queue.SimpleQueue[str] = queue.SimpleQueue()
        threading.Thread(target=_read_orders, args=(typed,), daemon=True).start()
        while not ending.is_set() and server.seconds < seconds:
            while planned and planned[0][0] <= server.seconds:
                planned.pop(0)[1]()
            while not typed.empty():
                try:
                    server.order(typed.get())()
                except CritterError as error:
                    print(error, file=sys.stderr)
            server.step()


def _planned(server: Server, entry: str) -> tuple[float, Callable[[], object]]:
    when, _, order = entry.partition(":")
    try:
        return float(when), server.order(order)
    except ValueError:
        raise CritterError(f"--at needs seconds and an order, as in --at '5:unplug 2', not '{entry}'.") from None


def _read_orders(typed: queue.SimpleQueue[str]) -> None:
    """Unbuffered, since a thread that waits in a buffered read keeps the interpreter from ending."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN])  # in a shell's background, reading fails instead
    with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as keyboard:
        for line in keyboard:
            if line.strip():
                typed.put(line.decode(errors="replace"))
