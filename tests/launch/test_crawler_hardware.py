import threading
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
from parts import wait_for

from critter.firmware_bridge.crawler.driver import Caterpillar, Crawler
from critter.firmware_bridge.port import Port
from critter.launch.assembly import opened
from critter.launch.hardware import crawler_steps
from critter.launch.hardware.calibrate import calibrate
from critter.launch.hardware.doctor import doctor
from critter.robot import CritterError
from critter.sim.emulators.crawler import CaterpillarEmulator
from critter.sim.emulators.serving import Server
from critter.sim.emulators.wire import Faults, Wire


@contextmanager
def served(kind, **settings):
    """Gives a function that has a person do something, and waits for it to tell."""
    body, orders, ending = kind.Body(kind.Body.Settings(), 1), [], threading.Event()
    body.open()
    emulator = kind(body, kind.Settings(**settings))
    server = Server(emulator, Wire(Path("port").absolute(), emulator.baud, Faults(), np.random.default_rng(0)))

    def serve():
        while not ending.is_set():
            while orders:
                server.order(orders.pop())()
            server.step()

    def order(line):
        orders.append(line)
        until = server.ticks + 4
        wait_for(lambda: server.ticks > until)

    (thread := threading.Thread(target=serve)).start()
    try:
        yield emulator, order
    finally:
        ending.set()
        thread.join()
        server.wire.unplug()
        body.close()


def test_a_new_caterpillar_is_calibrated_recognised_and_read(monkeypatch, capsys):
    port, deeds = str(Path("port").absolute()), ["pose 0 0 0", "pose 0.5 0.5 0.5", "slide 0.03"]
    with served(CaterpillarEmulator, calibrated=False, reversed=(2, 4)) as (emulator, order):
        with pytest.raises(CritterError, match="critter calibrate --robot caterpillar"):
            Caterpillar(Caterpillar.Settings(port), 0).open()
        monkeypatch.setattr(crawler_steps, "ask", lambda _: order(deeds.pop(0)))
        options = {"leader": False, "again": False, "lerobot": None, "number": False}
        with pytest.raises(CritterError, match="more servos than a crawler"):
            calibrate(port, None, "crawler", None, **options)
        calibrate(port, None, "caterpillar", None, **options)
        with closing(Port(port, Crawler.baud)) as line:
            assert Crawler.examine(line) is None
        assert doctor([port], "caterpillar", None, None)
        assert "This is a caterpillar at 7.4 V" in capsys.readouterr().out
        order("pose 0.3 -0.4 0.2")
        with opened(Caterpillar(Caterpillar.Settings(port), 0)) as robot:

            def read():
                return [wait_for(lambda: (v := robot.read()).tolist() * bool(np.isfinite(v).all())) for _ in "abc"][-1]

            assert read()[:3] == pytest.approx([0.3, -0.4, 0.2], abs=0.06)
            start = emulator.body.truth()[0] - read()[-1]
            for _ in range(6):  # more than a turn of its wheel
                order("slide -0.03")
                metres = read()[-1]
            assert metres == pytest.approx(emulator.body.truth()[0] - start, abs=0.005)
            assert metres < -0.16
        assert not any(servo.goals_written for servo in emulator.servos)
