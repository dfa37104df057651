import pytest

from critter.launch import evaluate
from critter.robot import CritterError


def test_eval_scores_it():
    summary = evaluate("push-point", planner="own_planner:Straight", episodes=1, seed=1)
    assert (summary["planner"], summary["success_rate"]) == ("own_planner:Straight", 1)
    assert summary["plan_ms"] > 0


def test_a_node_that_is_no_planner_is_refused():
    with pytest.raises(CritterError, match="is not a planner"):
        evaluate("push-point", planner="own_node:SeekLight")
