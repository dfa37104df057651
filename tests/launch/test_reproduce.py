import json

import pytest
from typer.testing import CliRunner

from critter.launch.reproduce import experiments, reproduce
from critter.launch.reproduce.commands import app
from critter.launch.reproduce.findings import Check, Findings, Panel, experiment
from critter.launch.reproduce.running import find
from critter.robot.errors import CritterError


@pytest.mark.parametrize("name", ["conditioning", "dopamine", "distributional-dopamine", "baird", "options-rooms"])
def test_an_experiment_agrees(name):
    assert [check for check in reproduce(name, runs=1)["checks"] if not check["agrees"]] == []


def test_weight_change_finds_the_drifter_only_with_autostep():
    found = {check["name"]: check["measured"] for check in reproduce("drifter-distractor", runs=2)["checks"]}
    assert found["weight-change, Autostep"] > 0.95
    assert max(found["weight-change, fixed step"], found["absolute-error, Autostep"]) < 0.15
    assert 0.15 < found["error-reduction, Autostep"] < 0.3


def test_the_bonus_gets_sarsa_up_the_river():
    plain, curious = (check["measured"] for check in reproduce("riverswim", runs=1)["checks"])
    assert curious > 10 * plain > 200_000


def measured(name, runs=1):
    return [check["measured"] for check in reproduce(name, runs=runs)["checks"]]


def test_q_learning_walks_the_edge_and_earns_least():
    q, q_route, sarsa, expected, expected_route = measured("cliff-walking")
    assert (q, sarsa, expected) == pytest.approx((-49.9, -27.5, -21.0), rel=0.3)
    assert (q_route, expected_route) == (13, 15)


def test_planning_learns_the_maze_sooner():
    none, _, fifty, level, saving = measured("dyna-maze")
    assert fifty <= 4 < 10 < none and level < 19 and saving > 5


def test_dyna_q_plus_follows_a_changing_maze():
    assert 16 <= measured("blocking-maze")[1] < 24
    plain, plus = measured("shortcut-maze")
    assert plus < 16 < plain


def test_a_model_gives_the_right_detour_at_once():
    _, without, *planned = measured("tolman")
    assert planned == [0, 17, 1, 27] * 2 and without > 54


def test_names_are_forgiving_and_all_are_listed():
    assert [find(name).name for name in ("RiverSwim", "river_swim", "Drifter Distractor", "Baird's")] == [
        "riverswim",
        "riverswim",
        "drifter-distractor",
        "baird",
    ]
    with pytest.raises(CritterError, match="Did you mean 'dopamine'"):
        find("dopamin3")
    assert [line.split()[0] for line in CliRunner().invoke(app).output.splitlines()] == list(experiments())


def test_a_disagreement_is_shown_stored_and_never_overwritten(tmp_path, monkeypatch):
    @experiment("coin", "nobody", runs=5)
    def coin(runs):
        """Tosses a <coin>."""
        checks = [Check.near("heads", float("nan"), 0.5, 0.1, "exact"), Check("tosses", runs.count, "exact", low=1)]
        return Findings(checks, [Panel("Tosses", "x", "y", {"a": ([0, 1], [1, float("inf")])}, log=True)])

    monkeypatch.setattr("critter.launch.reproduce.running.experiments", lambda: {"coin": coin})
    output = CliRunner().invoke(app, ["coin", "--out", "out", "--runs", "2"]).output
    assert "1 of 2 results disagree" in output and "allow for 5 runs" in output
    summary = json.loads((tmp_path / "out/summary.json").read_text(), parse_constant=pytest.fail)
    assert summary["version"] == 1 and not summary["agrees"]
    assert [(check["measured"], check["agrees"]) for check in summary["checks"]] == [(None, False), (2, True)]
    assert "Tosses a &lt;coin&gt;" in (tmp_path / "out/report.html").read_text()
    with pytest.raises(CritterError, match="never overwritten"):
        reproduce("coin", out="out")
    with pytest.raises(CritterError, match="runs must be from 1"):
        reproduce("coin", runs=0)
