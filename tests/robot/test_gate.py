import msgspec
import numpy as np
import pytest
from parts import SPEC

from critter.robot import Command
from critter.robot.gate import Gate

COOL, HOT = np.array([0, 20.0]), np.array([0, 90.0])


def answer(gate, now, speed=0.5, **changes):
    command = Command(np.array([speed], np.float32), gate.observe(COOL, now), gate.session)
    return msgspec.structs.replace(command, **changes)


def speed(gate, now):
    action = gate.decide(now).action
    return None if action is None else action[0]


@pytest.fixture
def gate():
    return Gate(SPEC)


def test_it_starts_stopped(gate):
    assert gate.decide(0) == (None, "stopped", -1, 1.0)


@pytest.mark.parametrize(("asked", "applied"), [(5, 1), (-1e30, -1), (0.5, 0.5)])
def test_it_clips(gate, asked, applied):
    gate.offer(answer(gate, 0, asked), 0)
    assert speed(gate, 0) == applied
    assert gate.clipped == (asked != applied)


@pytest.mark.parametrize(("hold", "lasts"), [(0.2, 0.2), (60, 0.2), (0.05, 0.05)])
def test_a_command_stands_for_200_ms_at_most(gate, hold, lasts):
    gate.offer(answer(gate, 1, hold=hold), 1)
    assert speed(gate, 1 + lasts - 0.01) == 0.5
    assert speed(gate, 1 + lasts) is None


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"action": np.array([np.nan])}, "non-finite"),
        ({"action": np.array([np.inf])}, "non-finite"),
        ({"hold": float("nan")}, "non-finite"),
        ({"action": np.zeros(2)}, "malformed"),
    ],
)
def test_a_broken_command_stops_its_sender_at_once(gate, changes, reason):
    gate.offer(answer(gate, 0), 0)
    gate.offer(answer(gate, 0.01, **changes), 0.01)
    assert speed(gate, 0.01) is None
    assert gate.refused == {reason: 1}


@pytest.mark.parametrize("changes", [{"session": 7}, {"cause": 99}])
def test_it_refuses_foreign_commands(gate, changes):
    gate.offer(answer(gate, 0, **changes), 0)
    assert speed(gate, 0) is None
    assert gate.refused == {"foreign": 1}


@pytest.mark.parametrize("observed_since", [0, 30])
def test_it_refuses_the_answer_to_an_old_observation(gate, observed_since):
    old = answer(gate, 0)
    for tick in range(observed_since):
        gate.observe(COOL, (tick + 1) / 100)
    gate.offer(old, 0.3)
    assert speed(gate, 0.3) is None
    assert gate.refused == {"expired": 1}


def test_teleop_beats_reflex_beats_policy_and_each_hands_back(gate):
    for priority, value, hold in (("teleop", 0.75, 0.05), ("reflex", 0.5, 0.1), ("policy", 0.25, 0.2)):
        gate.offer(answer(gate, 0, value, priority=priority, hold=hold), 0)
    assert [gate.decide(now).source for now in (0, 0.05, 0.1, 0.2)] == ["teleop", "reflex", "policy", "stopped"]


def test_a_stop_latches_and_nothing_moves_on_a_command_from_before_it_was_cleared(gate):
    gate.offer(answer(gate, 0), 0)
    gate.latch("emergency stop")
    during = answer(gate, 0.01, priority="teleop")
    gate.offer(during, 0.01)
    assert gate.decide(0.01)[:2] == (None, "latched: emergency stop")
    gate.clear()
    gate.offer(during, 0.02)
    assert speed(gate, 0.02) is None
    gate.offer(answer(gate, 0.03), 0.03)
    assert speed(gate, 0.03) == 0.5


def test_a_trip_needs_a_sustained_reading_and_outlasts_it(gate):
    for tick, values in enumerate([HOT] * 4 + [COOL] + [HOT] * 4):
        gate.observe(values, tick / 100)
    assert gate.latched is None
    for tick, values in enumerate([np.array([0, np.nan]), HOT, COOL], 9):
        gate.observe(values, tick / 100)
    assert gate.latched == "overheated (heat)"


def test_a_pause_drops_every_command_and_only_a_later_observation_can_be_answered():
    gate = Gate(SPEC)
    gate.observe(np.zeros(2), 0)
    old = Command(np.array([0.5], np.float32), 0, gate.session)
    gate.offer(old, 0)
    gate.pause("the cable is out")
    assert gate.decide(0.01) == (None, "paused: the cable is out", -1, 1)
    gate.pause("")
    gate.offer(old, 0.02)
    assert gate.decide(0.02).action is None
    gate.offer(Command(old.action, gate.observe(np.zeros(2), 0.03), gate.session), 0.03)
    assert gate.decide(0.04).action == 0.5


@pytest.mark.parametrize(("priority", "speeds"), [("policy", [0.5, 0.5, 0.75, 1]), ("teleop", [1] * 4)])
def test_unproven_weights_get_half_the_speed_at_first_and_a_person_all_of_it(priority, speeds):
    gate, applied = Gate(SPEC), []
    gate.distrust()
    for now in np.arange(6100) / 100:
        gate.offer(Command(np.ones(1, np.float32), gate.observe(np.zeros(2), now), gate.session, priority), now)
        applied.append(gate.decide(now).action[0])
    assert np.array(applied)[[0, 2990, 4500, 6050]] == pytest.approx(speeds, abs=0.01)
