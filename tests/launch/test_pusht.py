import numpy as np
import pytest

from critter.control.pushing.glider import Glider
from critter.launch import evaluate, run, train
from critter.robot import Context, Inbox, Observation, Settings
from critter.robot.errors import CritterError
from critter.robot.messages import Command, Move
from critter.robot.storage.recording import Recording
from critter.sim.gym.pusht import SPEC

gymnasium = pytest.importorskip("gymnasium", reason="needs the sim extra")


class Mail(Inbox):
    def __init__(self, *messages):
        self.messages = messages

    def __getitem__(self, kind):
        return [message for message in self.messages if type(message) is kind]


@pytest.mark.parametrize(("stiffness", "damping"), [(100, 20), (60, 18), (300, 25)])
def test_the_glider_learns_any_servo_and_then_keeps_to_straight_lines(stiffness, damping):
    glider, rng = Glider(Settings(), Context("glider", SPEC, 0.05)), np.random.default_rng(stiffness)
    place, speed, action, seq, steps = np.array([256.0, 256.0]), np.zeros(2), np.zeros(2), 0, []
    news = [Observation(0, 0, np.append(place, [0, 0, 0]), action, "stopped", -1, 1)]
    for goal in rng.uniform(150, 360, (8, 2)):
        start, began, news = place, seq, [*news, Move(0, goal[None])]
        while isinstance(said := next(glider.step(0, Mail(*news))), Command):
            for _ in range(10):
                speed = speed + 0.01 * (stiffness * (said.action - place) - damping * speed)
                place = place + 0.01 * speed
            (x, y), (dx, dy), seq = place - start, goal - start, seq + 1
            assert abs(x * dy - y * dx) < 1.5 * np.hypot(dx, dy)
            news = [Observation(seq, 0, np.append(place, [0, 0, 0]), said.action, "policy", seq - 1, 1)]
        assert said.outcome == "done"
        assert np.abs(place - goal).max() < 0.6
        steps, news = [*steps, seq - began], []
    assert max(steps[1:]) <= 4


def test_pusht_is_solved_from_play_and_a_plain_environment_agrees():
    pytest.importorskip("torch", reason="needs the foresight extra")
    pytest.importorskip("gym_pusht", reason="needs the pusht extra")
    run("play", robot="pusht", seconds=80, seed=1, set={"player.pushes": 30, "sim.goal": "random"}, out="play")
    errors = train("play", "model", preset="tiny")["errors"]["1"]["squared"]
    assert errors["model"] < 0.6 * errors["copy"]
    summary = evaluate("pusht", "model", episodes=1, seed=918, set={"sim.goal": "random"})  # it starts on the block
    assert summary["success_rate"] == 1

    scores = run("push", robot="pusht", model="model", seed=7, out="push").summary
    assert scores["nodes"]["learner"]["pushes"] > 0
    env = gymnasium.make("gym_pusht/PushT-v0")
    env.reset(seed=7)
    said = [env.step(o.action)[4]["is_success"] for _, o in Recording("push").read(Observation) if o.cause >= 0]
    assert said == [False] * (scores["steps"] - 1) + [True]
    assert scores["success"]
    with pytest.raises(CritterError, match="did not learn from pushes by a tool like that of 'so101'"):
        run("push", model="model")
