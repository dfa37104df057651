import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from parts import wait_for
from rigs import emulated

from critter.control.learning.method import read_task
from critter.control.learning.problem import Problem
from critter.control.learning.transitions import Transitions
from critter.launch import run
from critter.launch.gym import RobotEnv
from critter.launch.schema import read_launch
from critter.robot import EVERY, Command, CritterError, Node, Observation
from critter.sim.crawler.bodies import Crawler


def check(env):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(env.unwrapped)


@pytest.mark.parametrize(
    ("name", "options"),
    [("Crawl", {"discrete": True}), ("Caterpillar", {"pixels": True}), ("WallFollow", {})],
)
def test_the_checker_passes(name, options):
    with gymnasium.make(f"critter/{name}-v0", **options) as env:
        check(env)


def test_it_is_the_problem_that_our_learners_face():
    actions, seen = np.random.default_rng(0).uniform(-1, 1, (30, 2)), []
    problem = Problem(Crawler.spec, read_task(read_launch("crawl")["learn"] | {"step": 0.1}))

    class Script(Node):
        inputs, outputs = {Observation: EVERY}, (Command,)

        def step(self, now, inbox):
            seen.extend(inbox[Observation])
            return [seen[-1].command(problem.action(actions[round(now / 0.1) - 1]))] if seen else []

    run("crawl", nodes={"actor": Script, "learner": None}, seconds=3, seed=7)
    transitions = list(Transitions(problem).feed(seen))
    with RobotEnv(launch="crawl", period=0.1, seconds=2) as env:
        state, _ = env.reset(seed=7)
        for i, transition in enumerate(transitions[:20]):
            assert np.array_equal(state, problem.observe(transition.state.values))
            state, reward, terminal, truncated, _ = env.step(actions[i])
            assert (reward, terminal, truncated) == (pytest.approx(transition.reward), False, i == 19)
        assert truncated and env.summary()["distance"] != 0
        with pytest.raises(CritterError, match="2 finite"):
            env.step([np.nan, 0])
        env.emergency_stop()
        assert env.step(actions[0])[2]
        assert env.reset()[1]["source"] == "stopped"


def test_a_real_crawler_passes_too_and_keeps_its_gate():
    with emulated("crawler", "--set", "reversed=[2, 3]", "--corrupt", 0.002) as robot:
        env = gymnasium.make("critter/Crawler-v0", port=robot.port, period=0.5)
        env.unwrapped.reset()
        earned = [env.unwrapped.step(action)[1] for action in [(-1, 1), (-1, -1), (1, -1), (1, 1)] * 2]
        assert sum(earned) * 0.5 == pytest.approx(robot.now()["x"], rel=0.3)
        assert robot.now()["x"] > 0.04
        check(env)
        env.reset()
        for _ in range(2):
            env.step(np.ones(2, np.float32))
        env.unwrapped.emergency_stop("hands off")
        assert env.step(np.ones(2, np.float32))[2]
        with pytest.raises(CritterError, match="hands off"):
            env.reset()
        env.reset(options={"clear_stop": True})
        # It eases in after a stop, so this goal is still far off when the command runs out.
        env.step(-np.ones(2, np.float32))
        since = robot.now()["clock"] + 0.5
        still = wait_for(lambda: robot.log(since)[25:] and robot.log(since))
        assert np.ptp([entry["joints"] for entry in still], axis=0).max() < 0.02
        assert still[-1]["joints"][1] > -0.8
        assert env.reset()[1]["source"] == "stopped"
        env.close()
        assert robot.now()["torque"] == [False] * 3
        assert env.unwrapped.summary()["nodes"]["robot"]["link"]["frames"] > 0
