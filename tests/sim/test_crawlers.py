from pathlib import Path

import numpy as np
import pytest

from critter.firmware_bridge.crawler import CRAWLER, wrapped
from critter.launch import run
from critter.perception.formulas import Formulas
from critter.robot import EVERY, Command, Node, Observation, Settings
from critter.robot.gate import Gate
from critter.robot.spec import bounds
from critter.sim.crawler.bodies import Crawler

ROWING = np.array([(0, 1), (0, 1), (0, 0), (0, 0), (0, 0), (1, 0), (1, 1), (1, 1)])
"""Lower the arm, pull, lift it, and reach out again."""


class Gait(Node):
    class Settings(Settings):
        way: int = 1
        """Or 0, to flail."""
        until: float = 1e9

    inputs, outputs, period = {Observation: EVERY}, (Command,), 0.2
    seen = []

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.rng, Gait.seen = context.rng(), []

    def step(self, now, inbox):
        self.seen.extend(inbox[Observation])
        (low, high), way, beat = bounds(self.context.spec.actions), self.settings.way, round(now / 0.2)
        if not way:
            shares = self.rng.random(len(low))
        elif len(low) == 2:
            shares = ROWING[way * beat % len(ROWING)]
        else:
            shares = np.sin(np.pi * (beat / 3 - way * np.arange(3) / 2)) > 0
        if self.seen and now < self.settings.until:
            yield self.seen[-1].command(low + (high - low) * shares)


def crawl(robot, seconds, **gait):
    Path("bare.toml").touch()
    changes = {f"gait.{key}": value for key, value in gait.items()}
    return run("bare.toml", robot=robot, nodes=[Gait], seconds=seconds, seed=3, set=changes).summary


@pytest.mark.parametrize("robot", ["crawler", "caterpillar"])
def test_a_gait_goes_either_way_and_flailing_goes_nowhere(robot):
    for way in (1, -1):
        summary = crawl(robot, 8, way=way)
        assert way * summary["speed"] > 0.035
        assert summary["distance"] == pytest.approx(8 * summary["speed"])
        assert Gait.seen[-1].values[-1] == pytest.approx(summary["distance"], abs=0.06)  # a step behind
        assert summary["nodes"]["robot"]["latched"] is None
    assert abs(crawl(robot, 30, way=0)["speed"]) < 0.012


def test_a_stopped_crawler_holds_its_pose():
    crawl("crawler", 4, until=1.3)
    stopped = np.array([o.values for o in Gait.seen if o.t > 1.7])
    assert {o.source for o in Gait.seen if o.t > 1.7} == {"stopped"}
    assert abs(stopped[0, :2]).max() > 0.3
    assert np.ptp(stopped[:, :2], axis=0).max() < 0.015
    assert np.ptp(stopped[:, -1]) < 0.001


def test_the_gate_ramps_joints_but_reports_their_goal():
    gate, values = Gate(CRAWLER), np.array([0.6, 0, 0, 0, 0], np.float32)
    assert gate.decide(0).action is None
    goals = [values[:2]]
    for tick in range(30):
        seq = gate.observe(values, 0.02 * tick)
        gate.offer(Command(np.array([-5, -1], np.float32), seq, gate.session), 0.02 * tick)
        assert gate.decide(0.02 * tick).action.tolist() == [0, -1]
        goals.append(gate.ramp.goal)
    assert abs(np.diff(goals, axis=0)).max() == pytest.approx(0.02 * CRAWLER.joint_speed, rel=1e-4)
    assert goals[-1].tolist() == [0, -1]


def test_a_stall_latches_and_the_servo_stops_straining():
    class Jammed(Crawler):
        def open(self):
            super().open()
            self.brakes = {0: 20.0}

    class Lower(Gait):
        def step(self, now, inbox):
            self.seen.extend(inbox[Observation])
            return [observation.command([0, 0]) for observation in self.seen[-1:]]

    Path("bare.toml").touch()
    summary = run("bare.toml", robot=Jammed, nodes=[Lower], seconds=2.5).summary
    assert summary["nodes"]["robot"]["latched"] == "stalled (shoulder_load)"
    assert abs(Gait.seen[-1].values[2]) < 0.3


def test_the_reward_is_right_where_the_odometer_wraps():
    rewards = Formulas(["rate(distance)", "-rate(distance)", "change(-distance)"], CRAWLER)
    before, after = (np.array([0, 0, 0, 0, wrapped(metres)], np.float32) for metres in (4099.995, 4100.005))
    assert before[-1] > 99 > -99 > after[-1]
    assert rewards(after, CRAWLER.action(), before, 0.2) == pytest.approx([0.05, -0.05, -0.01], rel=0.01)
