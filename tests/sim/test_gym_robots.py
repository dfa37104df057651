import inspect
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from critter.launch import run
from critter.launch.experiments.replay import replay_session
from critter.launch.report.run import write_run_report
from critter.robot import EVERY, NEWEST, Command, CritterError, Node, Observation, Observer, Settings, Stop
from critter.robot.messages import Glance
from critter.sim.gym.spaces import Flat


def lean(state):
    return int(state[2] + 0.1 * state[0] > 0)


class Lean(Node):
    class Settings(Settings):
        deaf: tuple[float, float] = (0, 0)

    inputs, outputs = {Observation: NEWEST}, (Command,)

    def step(self, now, inbox):
        if not self.settings.deaf[0] <= now < self.settings.deaf[1]:
            yield from (o.command([lean(o.values)]) for o in inbox[Observation])


def play(robot="gym:CartPole-v1", nodes=(Lean,), **options):
    Path("bare.toml").touch()
    return run("bare.toml", robot=robot, nodes=nodes, seed=5, **options)


def plain_loop(steps):
    env, rows, returns = gymnasium.make("CartPole-v1"), [], [0]
    state = env.reset(seed=5)[0]
    while len(rows) < steps:
        state, reward, terminal, truncated, _ = env.step(lean(state))
        rows.append([*state, reward, terminal, truncated])
        returns[-1] += reward
        if terminal or truncated:
            state = env.reset()[0]
            returns.append(0)
    return np.array(rows, np.float32), returns[:-1]


@pytest.mark.parametrize("changes", [{}, {"lean.period": 0.2}, {"lean.deaf": [2, 5]}])
def test_an_environment_sees_just_what_it_would_in_a_plain_loop(changes):
    observations = []

    class Spy(Observer):
        inputs = {Observation: EVERY}

        def step(self, now, inbox):
            observations.extend(inbox[Observation])

    summary = play(nodes=[Lean, Spy], seconds=30, set=changes).summary
    steps = [o for o in observations if o.cause >= 0]
    rows, returns = plain_loop(len(steps))
    assert np.array_equal([o.values for o in steps], rows)
    assert summary["returns"] == returns != []
    assert [o.seq for o in observations] == list(range(len(observations)))
    assert all(o.cause == o.seq - 1 for o in steps)
    assert len(observations) == 301 or changes


def test_and_so_it_does_across_processes():
    Path("mine.py").write_text(f"from critter.robot import *\n{inspect.getsource(lean)}{inspect.getsource(Lean)}")
    summary = play(nodes={"lean": "mine:Lean"}, seconds=30, host="lockstep").summary
    assert summary["returns"] == plain_loop(summary["steps"])[1] != []


def test_a_latched_stop_holds_an_environment_and_episodes_end_a_run():
    class Panic(Node):
        outputs = (Stop,)

        def step(self, now, inbox):
            return [Stop()] * (now > 1)

    assert 5 < play(nodes=[Lean, Panic], seconds=10).summary["steps"] < 13
    summary = play(set={"sim.episodes": 2, "sim.make.max_episode_steps": 7}, seconds=100).summary
    assert (summary["returns"], summary["ended"]) == ([7, 7], "finished")


class Odd(gymnasium.Env):
    observation_space = spaces.Dict(
        {
            "t": spaces.Discrete(3, start=-1),
            "far away": spaces.Box(0, np.inf, (2,)),
            "mission": spaces.Text(5),
            "screen": spaces.Box(0, 255, (20, 30), np.uint8),
        }
    )
    action_space = spaces.Tuple([spaces.MultiDiscrete([2, 3], start=[1, 1]), spaces.Box(-np.inf, np.inf, ())])

    def reset(self, seed=None, options=None):
        self.count = 0
        return self.step(((1, 1), 0))[0], {}

    def step(self, action):
        self.count += 1
        screen = np.full((20, 30), self.count % 256, np.uint8)
        state = {"t": 1, "far away": np.array([self.count, action[0][1]]), "mission": "go", "screen": screen}
        return state, -3.0, False, self.count == 40, {}


def test_other_spaces_and_pictures(monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Odd-v0", gymnasium.envs.registration.EnvSpec("Odd-v0", Odd))
    seen = []

    class Watch(Node):
        inputs, outputs = {Observation: EVERY, Glance: EVERY}, (Command,)

        def step(self, now, inbox):
            for o, glance in zip(inbox[Observation], inbox[Glance], strict=True):
                seen.append((self.context.spec, o.values, glance.image))
                yield o.command([0, 1.8, 9])

    assert play("gym:Odd-v0", [Watch], seconds=5).summary["returns"] == [-117]
    spec, values, _ = seen[1]
    assert {c.name: c.high for c in spec.channels[:3]} == {"far_away_0": 49.8, "far_away_1": 3.5, "x_t": 2}
    assert [(a.high, a.whole) for a in spec.actions] == [(1, True), (2, True), (1, False)]
    assert values.tolist() == [2, 3, 2, -3, 0, 0]
    assert all(image.shape == (20, 30, 3) and (image == values[0]).all() for _, values, image in seen)


@pytest.mark.parametrize(
    "space",
    [
        spaces.Discrete(4, start=2),
        spaces.MultiBinary([2, 2]),
        spaces.Box(-2, 3, (2, 3), np.int64),
        spaces.Dict(a=spaces.Tuple([spaces.Discrete(1), spaces.Box(-1, 1, (2,), np.float32)]), b=Odd.action_space),
    ],
)
def test_a_value_comes_back_from_its_numbers(space):
    flat = Flat(space, "x")
    space.seed(0)
    for value in (space.sample() for _ in range(20)):
        back = flat.value(np.array(flat.numbers(value)))
        assert back in space
        assert np.array_equal(spaces.flatten(space, back), spaces.flatten(space, value))


@pytest.mark.parametrize(
    ("robot", "changes", "words"),
    [
        ("gym:CartPol-v1", {}, "Did you mean: `CartPole`"),
        ("gym:", {}, "does not name"),
        ("gym:CartPole-v1", {"sim.make.weight": 1}, "unexpected keyword argument 'weight'"),
        ("gym:CartPole-v1", {"sim.ranges.spinn": [0, 1]}, "Did you mean 'spin'"),
    ],
)
def test_mistakes_are_explained(robot, changes, words):
    with pytest.raises(CritterError, match=words):
        play(robot, set=changes, seconds=1)


def test_opening_a_run_folder_does_not_import_the_module_that_its_id_names():
    Path("my_worlds.py").write_text(
        "import gymnasium\ngymnasium.register('Mine-v0', 'gymnasium.envs.classic_control:CartPoleEnv')"
    )
    folder = play("gym:my_worlds:Mine-v0", {"wander": "wander"}, seconds=8, out="out").folder
    del sys.modules["my_worlds"], gymnasium.registry["Mine-v0"]
    assert write_run_report(folder).exists()
    session = replay_session(folder, None, {}, Path("again"))
    session.report = False
    assert session.run().summary["episodes"] > 0
    assert "my_worlds" not in sys.modules
