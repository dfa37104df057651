"""The actor and the learner, from a spec and a [learn] table to a checkpoint."""

from unittest.mock import patch

import gymnasium
import numpy as np
import pytest

from critter.control.learning.linear import ValuePolicy
from critter.control.learning.method import read_task
from critter.control.learning.moves import Moves
from critter.control.learning.nodes import Learner, LearnSettings, load_policy
from critter.control.learning.problem import Problem, State
from critter.control.learning.shaping import Shaping
from critter.control.learning.transitions import ThroughReflexes, Transition, Transitions
from critter.launch import run
from critter.launch.experiments.replay import replay_session
from critter.robot import NEWEST, Channel, Command, CritterError, Node, Observation, Robot, Spec
from critter.robot.messages import Glance
from critter.robot.node import Context, Envelope, Inbox

SPEC = Spec("slider", (Channel("place", "m", -1, 1),), (Channel("push", "m/s", -1, 1),), period=0.05)
TARGET = {"learn.reward": "-abs(place - 0.5)", "learn.gamma": 0.8, "learn.epsilon": 1.0}


class Slider(Robot):
    spec = SPEC
    place, speed = -0.5, 0.0

    def write(self, action):
        self.speed = float(action[0])

    def read(self):
        self.place = min(max(self.place + self.speed * SPEC.period, -1), 1)
        return [self.place]


class Fidget(Node):
    """A person with no aim."""

    inputs, outputs, period = {Observation: NEWEST}, (Command,), 0.05

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.pushes = iter(context.rng().choice([-1.0, 0.0, 1.0], 1000).repeat(6))

    def step(self, now, inbox):
        return [observation.command([next(self.pushes)], "teleop") for observation in inbox[Observation]]


class Corridor(gymnasium.Env):
    """Any step but the next one on leads back to the start, so chance seldom reaches the end."""

    observation_space, action_space = gymnasium.spaces.Discrete(9), gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}

    def step(self, action):
        self.place = self.place + 1 if action == self.place % 4 else 0
        return self.place, float(self.place == 8), self.place == 8, False, {}


gymnasium.register("Corridor-v0", Corridor)


@pytest.fixture(autouse=True)
def no_reports():
    with patch("critter.launch.report.run.write_run_report"):
        yield


def slide(seconds, out=None, load=None, frozen=None, **learn):
    changes = TARGET | {f"learn.{key}": value for key, value in learn.items()}
    options = {"seconds": seconds, "out": out, "load": load, "frozen": frozen, "set": changes}
    return run("learn", robot=Slider, nodes={"reflex": None}, **options).summary["nodes"]["learner"]


def pushes(folder):
    """Of a run's policy, to the left and to the right of the target."""
    policy = load_policy(folder, SPEC)
    return [float(policy.choose(State(0, 0.0, np.array([place]))).best()[0]) for place in (-0.2, 0.2, 0.85)]


@pytest.mark.parametrize(
    "learn",
    [
        {"method": "q"},
        {"method": "sarsa", "planning": "none", "average": True},
        {"method": "expected-sarsa", "planning": "dyna-q"},
        {"method": "greedy-gq"},
        {"method": "actor-critic"},
        {"planning": "dyna-q+"},
        {"planning": "sweeping"},
        {"planning": "linear"},
        {"planning": "options", "subtasks": ["place > 0.3"]},
        {"planning": "options", "termination": "critic"},
    ],
    ids=lambda learn: "-".join(map(str, learn.values())),
)
def test_each_method_and_planner_learns_and_its_checkpoint_loads(learn):
    steps = slide(60, out="learnt", **learn)["steps"]
    frozen = slide(8, load="learnt", frozen=True, **learn)
    assert frozen["reward"] > -0.3  # standing still earns -1
    assert frozen["steps"] == steps > 590


@pytest.mark.parametrize("method", ["q", "actor-critic"])
def test_it_learns_from_a_persons_log_alone(method, tmp_path):
    log = run("teleop", robot=Slider, seconds=80, nodes={"predictor": None, "person": Fidget}, out="log").folder
    replay_session(log, "learn", TARGET | {"learn.method": method}, tmp_path / "learnt").run()
    far, near, beyond = pushes(tmp_path / "learnt")
    assert far > 0 and near > 0 > beyond


def test_a_replay_learns_the_same_weights_as_the_run(tmp_path):
    slide(10, out="live")
    replay_session(tmp_path / "live", None, {}, tmp_path / "again").run()
    live, again = (load_policy(tmp_path / name, SPEC).weights for name in ("live", "again"))
    assert live.any() and np.array_equal(live, again)


def test_novelty_finds_a_reward_that_chance_does_not():
    def episodes(novelty):
        changes = {"learn.novelty": novelty, "learn.epsilon": 0.05}
        return run("learn", robot="gym:Corridor-v0", seconds=100, set=changes).summary["episodes"]

    assert episodes(0) == 0 and episodes(0.1) > 10


def test_crawl_learns_to_go_backward():
    """In a third of its usual time, so it explores less. Both bodies and both ways are benchmarked."""
    changes = {"learn.reward": "-rate(distance)", "learn.exploration_steps": 100}
    assert run("crawl", robot="caterpillar", seconds=100, set=changes).summary["last_minute"]["speed"] < -0.02


def observed(count, first=0, source="policy"):
    """Each answers the last observation on which a step began."""
    values, action = np.zeros(1, np.float32), np.ones(1, np.float32)
    return [
        Observation(seq, seq * SPEC.period, values + seq / 100, action, source, max(seq - 2 + seq % 2, -1) - 1, 1.0)
        for seq in range(first, first + count)
    ]


def test_a_learner_that_is_behind_learns_from_every_step_and_does_not_plan():
    learner = Learner(LearnSettings(read_task({"reward": "place"})), Context("learner", SPEC, 0.1))

    def feed(observations):
        mail = {Observation: [Envelope(0, "robot", 0, each) for each in observations], Glance: []}
        with patch.object(learner.method, "idle") as idle:
            list(learner.step(0.0, Inbox(mail)))
        return idle.call_count, learner.policy.steps

    plans, steps = feed(observed(40))
    assert plans == 0 and steps >= 17
    assert feed(observed(2, 40)) == (1, steps + 1)


def test_no_transition_spans_a_gap():
    problem = Problem(SPEC, read_task({"reward": "change(place)"}))
    transitions = list(Transitions(problem).feed(observed(20) + observed(20, 30)))
    assert [each.reward for each in transitions] == pytest.approx([0.02] * len(transitions), abs=1e-6)
    assert [each.follows for each in transitions].count(False) == 2


def test_a_reflex_is_charged_to_the_decision_before_it():
    states = [State(seq, 0.0, np.zeros(1)) for seq in range(4)]
    sources = "policy", "reflex", "reflex", "policy"
    steps = [
        Transition(states[i], np.full(1, i), 1.0, sources[i], 1.0, states[i + 1], True, next_source=sources[i + 1])
        for i in range(3)
    ]
    (joined,) = ThroughReflexes(0.5).feed(steps)
    assert (joined.state.seq, joined.after.seq, joined.action[0], joined.reward, joined.steps) == (0, 3, 0, 1.75, 3)


def test_shaping_takes_out_what_comes_and_goes_with_the_state():
    shaping, shaped = Shaping(Problem(SPEC, read_task({}))), []
    for a, b in np.random.default_rng(0).uniform(-1, 1, (200, 2, 1)):
        shaped += shaping.feed(Transition(State(0, 0, a), a, 1, "policy", 0.1 + (b - a)[0], State(0, 0, b), True))
    assert [each.reward for each in shaped] == pytest.approx([0.1] * 200, abs=0.05)


@pytest.mark.parametrize(("actions", "moves"), [(1, 3), (2, 9), (3, 8), (4, 16), (6, 13)])
def test_moves_stay_few(actions, moves):
    spec = Spec("body", SPEC.channels, tuple(Channel(f"joint_{i}", "rad", -1, 1) for i in range(actions)))
    assert len(Moves(spec, read_task({}))) == moves


@pytest.mark.parametrize(
    ("learn", "message"),
    [
        ({"method": "sarsaa"}, "Did you mean 'sarsa'"),
        ({"method": "os:getcwd"}, "subclass of Method"),
        ({"reward": "plaice"}, "place"),
        ({"planning": "dyna"}, "dyna-q"),
        ({"subtasks": ["place > 0"]}, "learn.planning=options"),
        ({"planning": "options", "average": True}, "need a discount"),
        ({"moves": [{"push": 0}, {"push": 2}]}, "from -1 to 1"),
        ({"method": "actor-critic", "moves": [{"push": 0}, {"push": 1}]}, "continuous actions"),
    ],
)
def test_bad_settings_are_refused_by_name(learn, message):
    with pytest.raises(CritterError, match=message):
        slide(1, **learn)


def test_a_methods_own_table_is_for_it_alone():
    table = {"q": {"step_size": 0.01, "backups": 3}, "backups": 5}
    assert (read_task(table).step_size, read_task(table).backups) == (0.01, 5)
    assert read_task(table | {"method": "sarsa"}).step_size == 0.2


def test_a_checkpoint_of_other_moves_is_refused():
    slide(1, out="learnt")
    with pytest.raises(CritterError, match="does not fit"):
        slide(1, load="learnt", effort=0.5)


@pytest.mark.parametrize(("reward", "stays"), [("place", False), ("1 + place", True)])
def test_a_frozen_policy_leaves_a_circle_only_if_that_earns_less_than_its_values_promise(reward, stays):
    task = read_task({"reward": reward, "gamma": 0.9})
    policy = ValuePolicy(Problem(SPEC, task), Context("actor", SPEC, 0.1, frozen=True))
    policy.weights.reshape(-1, 3)[:] = np.array([10, 8, 9]) / policy.tiles.n_active
    states = [State(k, k / 10, np.zeros(1)) for k in range(14)]
    assert {policy.choose(state).best()[0] for state in states} == {0}
    assert [policy.drive(state).best()[0] for state in states] == (
        [0] * 14 if stays else [0] * 6 + [1] + [0] * 6 + [-1]
    )
