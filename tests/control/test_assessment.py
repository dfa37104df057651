import json
from pathlib import Path

import numpy as np
import pytest
from people import Parker, Rail, drive, record
from typer.testing import CliRunner

from critter.control.assessment.logs import Log
from critter.control.assessment.sampling import doubly_robust, effective_size, importance_sampling, products
from critter.control.assessment.verdict import judge
from critter.launch import assess, imitate
from critter.launch.cli import app
from critter.robot import CritterError, open_run

RANDOM = {"learn.epsilon": 1, "learn.final_epsilon": 1, "learn.reward": "position"}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A log of random moves, and a policy that has learnt to stay near 0.5."""
    folder = tmp_path_factory.mktemp("assessed")
    log = record("learn", folder / "log", robot=Rail, seconds=120, nodes={"learner": None}, set=RANDOM)
    near = {"learn.reward": "-abs(position - 0.5)", "learn.channels": ["position"]}
    return log, record("learn", folder / "learnt", robot=Rail, seconds=60, set=near)


def test_the_estimators_on_three_episodes_of_two_steps():
    actions = np.array([[1.0, 1], [1, 0], [0, 1]])
    ratios = np.where(actions, 0.8, 0.2) / 0.5
    assert list(importance_sampling(ratios, actions).values()) == pytest.approx([2.1333, 1.6667, 2.1333, 1.7222], 1e-4)
    assert effective_size(products(ratios)[:, -1]) == pytest.approx(2)
    for weighted in (False, True):
        assert doubly_robust(
            ratios, actions, actions + np.array([0.8, 0]), np.array([1.6, 0.8]), weighted
        ) == pytest.approx(1.6)


def ladder(chance, episodic, count=3000):
    """Action 1 goes up one of four rungs, and 0 down. The log tosses a coin. The reward is the rung reached."""
    rng, rungs = np.random.default_rng(1), np.zeros((count, 2))
    actions, first = rng.integers(2, size=count), np.arange(count) % (5 if episodic else count) == 0
    for t in range(count):
        rungs[t] = (start := 0 if first[t] else rungs[t - 1, 1]), np.clip(start + 2 * actions[t] - 1, 0, 3)
    wanted, ratios = 1.0 * (rng.random((count, 64, 1)) < chance), np.where(actions, chance, 1 - chance) / 0.5
    rows = rungs[:, 1], ratios, np.full(count, 0.5), ~first, np.zeros(count, bool), np.roll(first, -1) & episodic, first
    moves = np.eye(4)[[1, 2, 3, 3]] * chance + np.eye(4)[[0, 0, 1, 2]] * (1 - chance)
    truth = [np.linalg.matrix_power(moves, t + 1)[0] @ np.arange(4) for t in range(5 if episodic else 100)]
    log = Log(rungs[:, :1], rungs[:, 1:], 1, 1.0 * actions[:, None], wanted, *rows)
    return log, sum(truth) if episodic else np.mean(truth)


@pytest.mark.parametrize(("episodic", "recommended"), [(False, "stitched"), (True, "doubly_robust")])
def test_the_estimates_find_a_chains_exact_value(episodic, recommended):
    log, truth = ladder(0.75, episodic)
    verdict = judge(log, 100, np.random.default_rng(0))
    low, high = verdict["interval"]
    assert verdict["recommended"] == recommended and low < truth < high < low + 0.25 * truth
    assert verdict["logged_value"] < low
    for name in ("doubly_robust", "stationary_ratio"):
        assert verdict["estimates"][name] == pytest.approx(truth, rel=0.05)


def test_the_command_foretells_what_a_learnt_policy_earns(runs):
    log, learnt = runs
    arguments = ["assess", str(learnt), str(log), "--reward", "position", "--seconds", "20", "--out", "judged"]
    assert "90% interval" in CliRunner().invoke(app, arguments).output
    summary = json.loads(Path("judged/summary.json").read_text())
    real = record(learnt / "launch.toml", "real", load=learnt, frozen=True, seconds=20, seed=5)
    truth, (low, high) = open_run(real).arrays()["values"][:, 0].mean(), summary["interval"]
    assert low - 0.02 < truth < high + 0.02 and high - low < 0.4 and truth > 0.3
    assert "stationary ratio" in Path("judged/report.html").read_text()


def test_it_refuses_what_the_logs_cannot_tell(runs, recorded):
    log, learnt = runs
    driven = drive(Parker, "driven", robot=Rail, seconds=10)
    imitate(driven, "clone", report=False)
    frozen = record("learn", "frozen", robot=Rail, seconds=10, frozen=True, nodes={"learner": None}, set=RANDOM)
    short = record("learn", "short", robot=Rail, seconds=5, nodes={"learner": None}, set=RANDOM)
    slow = {"learn.moves": [{"speed": 0.3}, {"speed": -0.3}]}
    timid = record("learn", "timid", robot=Rail, seconds=10, nodes={"learner": None}, set=RANDOM | slow)
    for policy, logs, words in [
        (learnt, driven, "no behaviour probabilities: a person drove"),
        (learnt, frozen, "no behaviour probabilities: their policy was frozen"),
        (learnt, short, "effective sample is too small"),
        (timid, log, "do not cover this policy"),
        (recorded, log, "another robot, 'critterbot'"),
        ("clone", recorded, "for the robot 'rail'"),
        (learnt, [log, recorded], "of another robot"),
        ("learn", log, "has learnt nothing yet"),
    ]:
        with pytest.raises(CritterError, match=words):
            assess(policy, logs, "out")
    assert not Path("out").exists()


def test_a_run_folder_cannot_make_it_import_code(runs):
    log, learnt = runs
    Path("theirs").mkdir()
    text = (learnt / "launch.toml").read_text().replace('use = "actor"', 'use = "this:Actor"')
    Path("theirs/launch.toml").write_text(text.replace("people:Rail", "rail"))
    with pytest.raises(CritterError, match="never trusted to import code"):
        assess("theirs", log)
