import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

from critter.control.learning.method import find_method, read_task
from critter.control.learning.neural.experience import Experience
from critter.control.learning.nodes import Learner, LearnSettings, load_policy
from critter.control.learning.problem import Problem, State
from critter.control.learning.transitions import Transition, Transitions
from critter.launch import run
from critter.robot.errors import CritterError
from critter.robot.messages import Glance, Observation
from critter.robot.node import EVERY, Context, Envelope, Inbox, Node
from critter.robot.spec import Camera, Channel, Spec

pytest.importorskip("torch", reason="needs the foresight extra")

SMALL = {"width": 32, "picture": 16, "span": 6, "lookahead": 1, "exploration_steps": 200}
SPEC = Spec("toy", (Channel("x", "", -1, 1),), (Channel("push", "", -2, 2),), 0.1, camera=Camera(8, 8, 0.0))


def play(puzzle, method, steps, make=(), learn=(), **options):
    changes = {f"learn.{key}": value for key, value in (SMALL | dict(learn) | {"method": method}).items()}
    changes["sim.make"] = dict(make)
    return run("learn", robot=f"gym:puzzles:{puzzle}-v0", seconds=steps / 10, set=changes, **{"seed": 3} | options)


def keep(folder, monkeypatch):
    """A run folder needs no report here, and drawing one is slow."""
    monkeypatch.setattr("critter.launch.report.run.write_run_report", lambda _: None)
    return Path(folder)


def method_of(**table):
    task = read_task(SMALL | {"reward": "x", "picture": 8} | table)
    return find_method(task.method)(Problem(SPEC, task), Context("learner", SPEC, 0.1))


def stream(count, rng, ending=0.1):
    """Transitions whose states are numbered, in episodes that end in either way."""

    def state(seq):
        return State(seq, 0.1 * seq, np.array([seq / 2000]), rng.integers(256, size=(8, 8, 3), dtype=np.uint8))

    here, follows = state(0), False
    for _ in range(count):
        after, (terminal, truncated) = state(here.seq + 1), rng.random(2) < ending / 2
        action, steps = rng.uniform(-2, 2, 1), int(rng.integers(1, 3))
        yield Transition(here, action, 1, "policy", rng.normal(), after, follows, terminal, truncated, steps=steps)
        follows = not (terminal or truncated)
        here = after if follows else state(after.seq + 1)


@pytest.mark.parametrize(("method", "continuous"), [("dqn", False), ("sac", True)])
def test_it_learns_from_pixels_and_acts_frozen_without_torch(method, continuous, monkeypatch):
    make = {"continuous": continuous}
    learnt = play("Spot", method, 450, make, out=keep("learnt", monkeypatch))
    assert abs(np.mean(learnt.summary["returns"][:9])) < 0.4
    monkeypatch.setitem(sys.modules, "torch", None)
    frozen = play("Spot", method, 110, make, load="learnt", frozen=True, seed=4, out="frozen")
    assert frozen.summary["mean_return"] > 0.85
    before, after = (load_file(f"{folder}/checkpoint/learner.safetensors") for folder in ("learnt", "frozen"))
    np.testing.assert_equal(after, before)
    with pytest.raises(CritterError, match=r"needs torch.*\[foresight\]"):
        play("Spot", method, 1, make)


def test_memory_solves_what_cannot_be_solved_without(monkeypatch):
    memory = {"memory": True}
    learnt = play("Cue", "sac", 400, learn=memory, out=keep("learnt", monkeypatch))
    assert play("Cue", "sac", 150, learn=memory, load=learnt.folder, frozen=True).summary["mean_return"] == 1
    assert abs(np.mean(play("Cue", "dqn", 400).summary["returns"][-50:])) < 0.4


@pytest.mark.parametrize(("method", "continuous"), [("dqn", False), ("sac", True)])
def test_the_scale_of_the_reward_changes_nothing(method, continuous):
    tiny, huge = (
        np.array(play("Cue", method, 170, {"continuous": continuous, "prize": prize}).summary["returns"]) / prize
        for prize in (2.0**-20, 2.0**20)
    )
    assert tiny.tolist() == huge.tolist()


def test_lockstep_and_inline_give_the_same_bits(monkeypatch):
    for host in ("inline", "lockstep"):
        learn, folder = {"memory": True}, keep(host, monkeypatch)
        summary = play("Spot", "sac", 130, {"continuous": True}, learn, host=host, out=folder).summary
        assert summary["nodes"]["learner"]["updates"] > 10
    np.testing.assert_equal(*(load_file(f"{host}/checkpoint/learner.safetensors") for host in ("inline", "lockstep")))


@pytest.mark.parametrize(("method", "continuous"), [("dqn", False), ("sac", False), ("sac", True)])
def test_a_logged_probability_is_the_policys(method, continuous, monkeypatch):
    heard, make, learn = {}, {"continuous": continuous}, {"memory": True}

    class Log(Node):
        inputs = {Observation: EVERY, Glance: EVERY}

        def step(self, now, inbox):
            heard.setdefault("spec", self.context.spec)
            for kind in self.inputs:
                heard.setdefault(kind, []).extend(inbox[kind])

    learnt = play("Spot", method, 125, make, learn, out=keep("learnt", monkeypatch))
    play("Spot", method, 40, make, learn, load=learnt.folder, nodes={"learner": None, "log": Log})
    policy, logged, given = load_policy(learnt.folder, heard["spec"]), [], []
    for transition in Transitions(policy.problem).feed(heard[Observation], heard[Glance]):
        if not transition.follows:
            policy.reset()
        logged.append(transition.probability)
        given.append(policy.choose(transition.state).probability(transition.action))
    assert len(logged) > 30 and len(set(logged)) > 1
    assert given == pytest.approx(logged, rel=1e-4)


@pytest.mark.parametrize("memory", [False, True])
def test_a_batch_is_what_happened_even_after_the_ring_has_wrapped(memory):
    rng = np.random.default_rng(0)
    policy = method_of(method="sac", memory=memory, replay=1000, gamma=0.9, lookahead=3).policy
    experience, happened = Experience(policy, rng), {}
    for transition in stream(1300, rng):
        experience.add(transition)
        happened[transition.state.seq] = transition
    numbers = np.arange(transition.after.seq + 1)[-1000:]
    number_at = dict(zip(numbers % 1000, numbers, strict=True))
    for batch in (experience.sample() for _ in range(20)):
        rows = batch.rows.ravel()
        ends = rows[batch.ahead] if memory else batch.ahead
        for row, end, action, reward, discount in zip(rows[batch.here], ends, *batch[3:], strict=True):
            at, total, left = number_at[row], 0.0, 1.0
            assert 2 * action == pytest.approx(happened[at].action, abs=1e-6)
            for _ in range(3):
                if step := happened.get(at):
                    at, total, left = at + 1, total + left * step.reward, left * 0.9**step.steps * (not step.terminal)
            assert (number_at[end], reward * experience.scale, discount) == pytest.approx((at, total, left))


def test_the_learner_trains_the_very_function_that_the_actor_runs():
    method = method_of(method="sac", pixels=True, memory=True, frames=3, span=150, batch=1)
    transitions = list(stream(110, np.random.default_rng(1)))
    for transition in transitions:
        method.learn(transition)
    method.idle()
    method.publish()
    policy, trainer, means = method.policy, method._trainer, []
    for transition in transitions:
        if not transition.follows:
            policy.reset()
        means.append(policy.choose(transition.state).mean)
    rows = np.arange(transitions[-1].after.seq + 1)[:, None]
    starts = np.array([transition.state.seq for transition in transitions])
    features, _ = trainer._features(method._experience.sample()._replace(rows=rows, here=starts, ahead=starts))
    theirs = policy.head(trainer._net, features)[:, :1].tanh().detach().numpy()
    assert np.ptp(theirs) > 0.01 and theirs == pytest.approx(np.array(means), abs=1e-5)


def test_a_checkpoint_holds_all_of_the_training():
    first, second = method_of(method="sac"), method_of(method="sac")
    for transition in stream(105, np.random.default_rng(2)):
        first.learn(transition)
        first.idle()
    first.publish()
    second.policy.weights[:] = first.policy.weights
    second.load(first.save())
    second.publish()
    assert second.summary()["updates"] == 6
    np.testing.assert_equal((second.save(), second.policy.weights), (first.save(), first.policy.weights))


def test_a_learner_that_is_behind_stores_everything_and_trains_nothing():
    task = read_task(SMALL | {"method": "dqn", "reward": "x"})
    learner = Learner(LearnSettings(task), Context("learner", SPEC, 0.1))

    def hear(numbers):
        heard = [Observation(i, 0.1 * i, np.ones(1), np.zeros(1), "policy", i - 1, 1.0, 0) for i in numbers]
        list(learner.step(0.1 * numbers[-1], Inbox({Observation: [Envelope(0, "robot", 0, o) for o in heard]})))
        return learner.summary()["steps"], learner.summary()["updates"]

    assert [hear(range(150)), hear(range(150, 155)), hear([155])] == [(148, 0), (153, 0), (154, 1)]


def test_no_process_imports_torch_to_read_the_settings():
    code = "import sys, critter.control.learning.neural.methods; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("learn", "message"),
    [
        ({"pixels": True}, "no camera.*sim.pixels"),
        ({"channels": []}, "see nothing"),
        ({"picture": 20}, "multiple of 8"),
    ],
)
def test_bad_settings_are_explained(learn, message):
    with pytest.raises(CritterError, match=message):
        play("Cue", "dqn", 1, learn=learn)


def test_an_update_that_would_fill_the_memory_is_refused():
    with pytest.raises(CritterError, match=r"over 100 MB.*learn\.picture"):
        method_of(method="dqn", pixels=True, picture=128, frames=8, batch=1024)
