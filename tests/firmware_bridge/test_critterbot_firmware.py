"""The sketch, built the Arduino way and run under simavr, against the real driver. Times are the chip's own."""

import json
import math
import shutil
import struct
import subprocess
from collections import Counter
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from critterbot_inputs import malformed
from parts import critter

from critter import firmware_bridge
from critter.firmware_bridge.critterbot import SPEC
from critter.firmware_bridge.critterbot.driver import Critterbot
from critter.firmware_bridge.critterbot.protocol import BAUD, STATUS, Decoder, Frame, Kind, encode
from critter.firmware_bridge.device import DeviceSettings, RestartedError
from critter.firmware_bridge.port import Port
from critter.launch import run
from critter.robot.kinematics import odometry_matrix, wheel_matrix
from critter.sim import critterbot as simulator
from critter.sim.emulators.wire import Faults, spoil

SKETCH = Path(firmware_bridge.__file__).parent / "firmware" / "critterbot"
pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ("arduino-builder", "avr-gcc", "gcc"))) or not Path("/usr/include/simavr").exists(),
    reason="needs Debian's arduino-builder, arduino-core-avr, gcc-avr, avr-libc, gcc, libsimavr-dev and libelf-dev",
)


class Chip(NamedTuple):
    """The table's pins again, in the data sheet's names."""

    mcu: str
    board: str
    wheels: list[str]
    bumps: list[str]
    cliffs: list[str]
    battery: int


MEGA = Chip(
    "atmega2560",
    "mega:cpu=atmega2560",
    ["a0 7 a8 H3 A0 A1 E4 L7", "a0 5 aa H4 A2 A3 E5 L6", "a0 3 ac H5 A4 A5 D3 L5"],
    ["C7", "C6", "C5", "C4", "C3", "C2"],
    ["C1", "C0"],
    15,
)
UNO = Chip("atmega328p", "uno", ["80 7 88 B1 D6 D7 D2 D4", "80 5 8a B2 B0 B5 D3 D5"], ["B3"], ["B4"], 5)


def build(folder, chip, rows="", code=""):
    """With more rows in the table, and more code in the sketch. Returns the compiler's words."""
    sketch = shutil.copytree(SKETCH, folder / "critterbot")
    (sketch / "table.h").write_text((SKETCH / "table.h").read_text() + rows)
    (sketch / "critterbot.ino").write_text(code + (SKETCH / "critterbot.ino").read_text())
    (folder / "build").mkdir()
    command = (
        "arduino-builder -compile -hardware /usr/share/arduino/hardware -hardware /usr/share/arduino-builder "
        "-tools /usr/bin -warnings all -prefs compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__ "
        f"-fqbn arduino:avr:{chip.board} -build-path"
    )
    done = subprocess.run(
        [*command.split(), folder / "build", sketch / "critterbot.ino"], capture_output=True, text=True
    )
    return [line for line in done.stderr.splitlines() if line.startswith(str(folder))]


class Bench:
    """A board, with the driver on it. Time stands still between steps, so the machine's load changes nothing."""

    def __init__(self, process, chip):
        self.process, self.chip, self.path = process, chip, process.stdout.readline().strip()
        self.order(f"adc {chip.battery} 3000")
        for pin in chip.cliffs:
            self.order(f"pin {pin} 0")

    def order(self, line):
        print(line, file=self.process.stdin, flush=True)
        self.state = json.loads(self.process.stdout.readline())
        return self.state

    def wheels(self, key):
        return np.array([wheel[key] for wheel in self.state["wheels"]])

    @contextmanager
    def driven(self):
        self.robot = Critterbot(DeviceSettings(port=self.path), 0)
        self.robot.open()
        with closing(self.robot):
            self.spec, self.port, self.values = self.robot.spec, self.robot.port, None
            self.order("step 0")
            self.run(50)
            yield self

    def run(self, ms, **action):
        """As the robot's process would. Returns each period's values."""
        rows = []
        for _ in range(ms // 10):
            self.robot.drive(self.spec.action(**action))
            self.order("step 10")
            self.values = self.values if (values := self.robot.sense()) is None else values
            rows.append(self.values)
        return rows

    def __getitem__(self, channel):
        return self.values[self.spec.index(channel)]

    def frames(self, ms):
        """Past the driver."""
        decoder, frames = Decoder(Counter()), []
        for _ in range(ms // 10):
            self.order("step 10")
            frames += decoder.feed(self.port.read())
        return frames

    def command(self, echoed, **changes):
        speeds = struct.pack("<h", 500) * len(self.chip.wheels)
        return encode(echoed._replace(kind=Kind.DRIVE, payload=speeds)._replace(**changes))


@pytest.fixture(scope="module")
def powered(tmp_path_factory):
    harness, built = tmp_path_factory.mktemp("harness") / "avr_board", {}
    source = Path(__file__).with_name("avr_board.c")
    subprocess.run(["gcc", "-O2", source, "-o", harness, "-lsimavr", "-lelf", "-lutil", "-lm"], check=True)

    @contextmanager
    def power(chip, *changes):
        if (key := (chip.mcu, *changes)) not in built:
            built[key] = tmp_path_factory.mktemp("sketch")
            assert build(built[key], chip, *changes) == []  # not even a warning
        command = [harness, chip.mcu, built[key] / "build" / "critterbot.ino.elf", *chip.wheels]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            yield Bench(process, chip)

    return power


@pytest.fixture
def mega(powered):
    with powered(MEGA) as board, board.driven():
        yield board


def test_the_default_table_has_the_simulators_names_and_layout(mega):
    assert mega.spec.actions == SPEC.actions
    assert Counter(channel.kind for channel in mega.spec.channels) == {
        "range": 10, "light": 2, "bump": 6, "cliff": 2, "wheel": 3, "current": 3, "battery": 1,
    }  # fmt: skip
    for real in mega.spec.channels:
        if real.kind not in ("cliff", "battery"):
            simulated = SPEC.channels[SPEC.index(real.name)]
            for field in ("unit", "low", "high", "kind", "bearing", "offset", "scale", "noise"):
                assert getattr(real, field) == getattr(simulated, field)
            for reading, metres in real.curve:
                assert np.interp(reading, *np.array(sorted(simulated.curve)).T) == pytest.approx(metres, rel=0.02)
    assert {trip.channel for trip in mega.spec.trips} >= {"motor_current_2", "cliff_0"}


@pytest.mark.parametrize("chip", [MEGA, UNO], ids=["mega", "uno"])
def test_each_table_has_enough_channels_to_follow_walls(powered, chip):
    with powered(chip) as board, board.driven():
        real = board.spec
    names = [channel.name for channel in SPEC.channels]
    shown = [names.index(c.name) if c.name in names else -1 for c in real.channels]
    motions = [SPEC.action_index(action.name) for action in real.actions]
    wheels = wheel_matrix(real) @ np.linalg.inv(wheel_matrix(SPEC))

    class Built(simulator.Critterbot):
        """The simulated body, with only the board's channels and actions."""

        spec = real

        def _drive(self, command):
            return super()._drive(command @ np.eye(3)[motions])

        def _sense(self):
            every = super()._sense()
            values = np.append(every, 0)[shown]  # no cliff
            values[real.of_kind("wheel")] = wheels @ every[SPEC.of_kind("wheel")]
            return values

    summary = run("wall-follow-pd", robot=Built, nodes={"predictor": None}, seconds=30, seed=1).summary
    assert summary["in_band"] > 0.9 and summary["wall_speed"] > 0.2 and summary["contacts"] == 0


def test_each_input_reaches_its_own_channel(mega):
    for pin in range(16):
        mega.order(f"adc {pin} {300 + 150 * pin}")
    mega.run(30)
    volts = 0.3 + 0.15 * np.arange(16)
    np.testing.assert_allclose([mega[f"ir_{i}"] for i in range(10)], 92 * volts[:10], atol=1)
    np.testing.assert_allclose([mega["light_1"], mega["light_3"]], 1023 / 5 * volts[10:12], atol=1)
    np.testing.assert_allclose([mega[f"motor_current_{i}"] for i in range(3)], volts[12:15] / 0.14, rtol=0.01)
    assert mega["battery"] == pytest.approx(volts[15] * 13.3 / 3.3, rel=0.01)
    switches = mega.spec.of_kind("bump") + mega.spec.of_kind("cliff")
    for channel, pin in zip(switches, MEGA.bumps + MEGA.cliffs, strict=True):
        on = int(pin in MEGA.cliffs)
        mega.order(f"pin {pin} {on}")
        assert [i for i in switches if mega.run(30)[-1][i]] == [channel]
        mega.order(f"pin {pin} {1 - on}")


def test_a_bump_between_two_frames_is_seen_even_if_frames_are_lost(mega):
    for order in ("pin C7 0", "step 3", "pin C7 1", "step 40"):
        mega.order(order)
    mega.port.discard()
    assert sum(row[mega.spec.index("bump_0")] for row in mega.run(50)) == 1
    assert mega.robot.counts["lost"] >= 4


@pytest.mark.parametrize(
    ("chip", "action"),
    [(MEGA, {"forward": 0.25, "left": -0.1, "turn": 0.5}), (UNO, {"forward": 0.25, "turn": -1.0})],
    ids=["mega", "uno"],
)
def test_it_starts_stopped_holds_its_speeds_under_load_and_stops_on_silence(powered, chip, action):
    with powered(chip) as board, board.driven():
        assert [channel.name for channel in board.spec.actions] == list(action)
        assert board.state["powered_until"] == 0
        motion = [action.get(name, 0) for name in ("forward", "left", "turn")]
        wanted = wheel_matrix(board.spec) @ motion / 0.035
        board.order("strength 0 0.6")
        rows = board.run(700, **action)
        np.testing.assert_allclose(board.wheels("speed"), wanted, atol=0.3)
        assert (np.sign(board.wheels("duty")) == np.sign(wanted)).all()
        np.testing.assert_allclose(odometry_matrix(board.spec) @ np.mean(rows[-20:], 0), motion, rtol=0.04, atol=0.01)
        travel = np.sum(rows, 0)[board.spec.of_kind("wheel")] * board.spec.period
        np.testing.assert_allclose(travel, board.wheels("angle"), atol=0.15)

        board.robot.drive(board.spec.action(**action))
        silent_from = board.state["ms"]
        assert 180 <= board.order("step 400")["powered_until"] - silent_from <= 200
        assert board.robot.counts["corrupt"] == board.robot.counts["lost"] == 0


def test_halt_cuts_the_power_within_a_tick(mega):
    mega.run(100, forward=0.3)
    mega.robot.halt()
    halted = mega.state["ms"]
    assert 0 <= mega.order("step 50")["powered_until"] - halted <= 12


@pytest.mark.parametrize("fault", ["encoder 2 0", "encoder 2 -1", "strength 2 0"])
def test_a_wheel_that_does_not_follow_stops_them_all(mega, fault):
    mega.order(fault)
    start = mega.state["ms"]
    mega.run(900, forward=0.25)
    assert mega.state["powered_until"] - start < 550
    assert abs(mega.wheels("angle")[2]) < 2 * math.pi * 1.2
    assert mega.robot.complaint().calls_for == "stop"
    assert "motor_speed_2" in mega.robot.complaint().reason
    mega.order(f"{fault.rpartition(' ')[0]} 1")
    mega.run(550)
    mega.run(100, forward=0.25)
    assert mega.robot.complaint() is None
    assert mega.wheels("duty")[2] > 0


def test_hard_reversals_and_a_crawl_are_no_fault(mega):
    for sign in (1, -1) * 4:
        mega.run(100, forward=0.4 * sign, turn=2.5 * sign)
    mega.run(700, turn=0.1)
    assert mega.robot.complaint() is None
    np.testing.assert_allclose(mega.wheels("speed"), 0.1 * 0.1 / 0.035, atol=0.25)


def test_no_old_command_moves_it(mega):
    old = mega.frames(230)[0]
    new = mega.frames(30)[-1]
    for command in (mega.command(old), mega.command(new, clock=new.clock + 1000), mega.command(new, boot=new.boot + 1)):
        mega.port.write(command)
        last = mega.frames(30)[-1]
    assert STATUS.unpack_from(last.payload)[2] - STATUS.unpack_from(new.payload)[2] == 3
    assert mega.state["powered_until"] == 0

    mega.order("reset")
    early = mega.frames(150)[-1]
    mega.order("reset")
    again = mega.frames(160)[-1]
    assert 0 <= again.clock - early.clock < 100  # only the count of starts tells them apart
    mega.port.write(mega.command(early))
    assert mega.order("step 50")["powered_until"] == 0
    mega.port.write(mega.command(again))
    assert mega.order("step 50")["powered_until"] > 0
    with pytest.raises(RestartedError):
        mega.robot.sense()


def test_it_drives_through_corruption(mega):
    rng, write = np.random.default_rng(1), mega.port.write
    mega.port.write = lambda data: write(spoil(b"text\r\n" + data, Faults(corrupt=0.01), rng))
    mega.run(300, turn=1.0)
    for _ in range(70):
        mega.run(10, turn=1.0)
        np.testing.assert_allclose(mega.wheels("speed"), 0.1 / 0.035, atol=0.5)
    assert mega.robot.counts["corrupt_commands"] > 100


def test_a_flood_of_garbage_neither_feeds_the_timeout_nor_delays_a_tick(mega):
    mega.run(100, forward=0.2)
    start, decoder, frames = mega.state["ms"], Decoder(Counter()), mega.frames(30)
    rng = np.random.default_rng(2)
    for _ in range(200):
        # Its checksum is spoilt first, or a cut or an overrun could turn a near miss back into a true command.
        sound = mega.command(frames[-1])
        spoilt = sound[:-4] + bytes(byte % 255 + 1 for byte in sound[-4:-1]) + sound[-1:]
        garbage = b"".join(islice(malformed(rng, spoilt), 40))
        mega.port.write(garbage[:400])
        mega.order("step 10")
        frames += decoder.feed(mega.port.read())
    assert mega.state["powered_until"] - start <= 200
    assert set(np.diff([frame.clock for frame in frames[3:]])) == {10}
    assert frames[-1].clock - frames[0].clock == pytest.approx(mega.state["ms"] - start, abs=30)
    mega.frames(200)
    mega.run(50, forward=0.2)
    assert mega.wheels("duty").any()


def test_the_sketchs_parser_takes_no_malformed_input_for_a_frame(tmp_path):
    """Too many for simavr, so the same header is built for this machine, with its memory checked."""
    (tmp_path / "parse.cpp").write_text("""
        #include <stdint.h>
        #include <stdio.h>
        #include <string.h>
        struct { void write(...) {} } Serial;
        #include "frames.h"
        int main() {
          Receiver receiver;
          for (int byte; (byte = getchar()) != EOF;)
            if (receiver.take(byte) == Receiver::FRAME) printf("%u\\n", receiver.header.clock);
        }""")
    checks = "-fsanitize=bounds,undefined", "-fsanitize-undefined-trap-on-error", "-fstack-protector-all"
    subprocess.run(["g++", *checks, "-I", SKETCH, "parse.cpp", "-o", "parse"], check=True)
    inputs = malformed(np.random.default_rng(3), encode(Frame(Kind.DRIVE, 1, 2, 10**6, b"\1\0\2\0\3\0")))
    stream = b"".join(b"".join(islice(inputs, 100)) + encode(Frame(Kind.GREET, 0, 0, i)) for i in range(1000))
    found = subprocess.run(["./parse"], input=stream, capture_output=True, check=True).stdout
    assert list(map(int, found.split())) == list(range(1000))


ADDED = (
    """
    SWITCH(50, LOW, name="tail", unit="on", low=0, high=1)
    CUSTOM(readCompass(), name="compass", unit="deg", low=-180, high=180, gain=0.1, zero=100)
    TRIP(reason="tail pulled", channel="tail", high=0.5)
    """,
    "int readCompass() { while (!digitalRead(50)) noInterrupts(); return -800; }\n",
)


def test_an_added_sensor_needs_no_python_and_one_that_hangs_meets_the_watchdog(powered):
    with powered(MEGA, *ADDED) as board, board.driven():
        assert (board["tail"], board["compass"]) == (0, pytest.approx(-90))
        assert board.spec.trips[-1].reason == "tail pulled"
        board.run(100, forward=0.2)
        hung = board.order("pin B3 0")["ms"]
        assert 40 <= board.order("step 80")["powered_until"] - hung <= 75
        board.order("pin B3 1")
        with pytest.raises(RestartedError):
            board.run(300, forward=0.2)
        assert board.state["powered_until"] - hung <= 75


def test_a_wrong_pin_does_not_compile(tmp_path):
    words = " ".join(build(tmp_path, UNO, 'SWITCH(9, LOW, name="x")\nWHEEL(14, 40, 41, 42, 43, name="y")\n'))
    for mistake in ("pin 9 is used twice", "pin 14 has no PWM", "an interrupt, not 42", "no digital pin 40"):
        assert mistake in words


def test_the_doctor_finds_it_and_its_problems(powered):
    with powered(MEGA) as board, closing(Port(board.path, BAUD)) as port:
        board.order("adc 15 2400")
        board.order("pin C0 1")
        exam = Critterbot.examine(port)
        assert board.order("step 0")["powered_until"] == 0
    assert "3 wheels and 27 channels" in exam.description
    assert exam.rate == 100
    assert [problem[:22] for problem in exam.problems] == ["cliff_1 sees no floor.", "The battery is low: 9."]


def test_a_launch_needs_only_the_port(powered):
    with powered(UNO) as board:
        done = critter(
            "run", "wall-follow-pd", "--robot", "critterbot", "--port", board.path, "--seconds", 3, "--out", "out"
        )
        board.order("step 30")
    assert done.returncode == 0, done.stderr
    left, right = board.wheels("angle")
    assert left < -1 and right > 1  # with no wall in sight, straight on
    assert not board.wheels("duty").any()
    assert json.loads(Path("out/summary.json").read_text())["nodes"]["robot"]["link"]["frames"] > 50
