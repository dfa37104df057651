"""Questions, the learnt reflex and alarms, on simulated robots."""

import pytest
from browsing import chromium, shows, viewing
from parts import write_room

from critter.launch import run
from critter.perception import Question
from critter.robot import Alarm
from critter.robot.errors import CritterError
from critter.robot.storage.recording import Recording

NAME = "<img src=x onerror=throw(1)> $x_$"
FAULTS = [{"at": 50, "lamp": [0.4, 0.4]}, {"at": 56, "seconds": 3, "cover": "light_2"}, {"at": 61, "jam": 1}]


def test_faults_are_named_and_with_answers_are_in_the_report_and_the_dashboard():
    changes = {"sim.faults": FAULTS, "sim.room": 3}
    asked = {NAME: Question("light_1", 1, band=0.8)}
    done = run("questions", seconds=64, seed=3, questions=asked, set=changes, out="out")
    raised = [alarm for _, alarm in Recording("out").read(Alarm) if alarm.on]
    assert [alarm.name for alarm in raised] == ["moved lamp", "covered sensor light_2", "jammed wheel motor_speed_1"]
    assert all(0 < alarm.t - fault["at"] <= 2 for alarm, fault in zip(raised, FAULTS, strict=True))
    assert list(done.summary["nodes"]["questions"]["answers"]) == ["time_to_bump", "light_ahead", "motor_heat", NAME]
    report = (done.folder / "report.html").read_text()
    assert "covered sensor light_2" in report
    assert "&lt;img src=x" in report
    with chromium() as visit, viewing("out") as url:
        page = visit(url)
        page.fill("#time", "63")
        shows(page, "#alarms", "jammed wheel motor_speed_1")
        page.select_option("#asked", NAME)
        shows(page, "#answer", "likely")


def test_a_rover_learns_to_brake_and_keeps_that_when_frozen():
    pen = {"sim.room": write_room("walls = [[0, 0], [1.5, 0], [1.5, 1.5], [0, 1.5]]")}
    run("flinch", seconds=90, seed=1, set=pen, out="learnt")
    trial = {"seconds": 40, "seed": 2, "load": "learnt", "frozen": True}
    learnt, inborn = (run("flinch", set=pen | {"reflex.anticipate": on}, **trial).summary for on in (True, False))
    assert learnt["contacts"] <= inborn["contacts"] / 4 > 1
    assert learnt["distance"] > 0.6 * inborn["distance"]


def test_an_arm_answers_questions_and_yields_to_a_stall():
    ask = {"questions.ask.load": {"each": "load", "seconds": 1, "policy": "hold"}, "sim.post": [0.25, 0.12]}
    summary = run("flinch", robot="so101", seconds=30, seed=1, nodes={"questions": "questions"}, set=ask).summary
    assert summary["nodes"]["questions"]["questions"] == 6
    assert summary["nodes"]["reflex"]["harms"] >= 1
    assert not summary["nodes"]["robot"]["latched"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"questions.ask.heat": {"cumulant": "thermal_0", "secs": 1}}, "ask.heat.secs"),
        ({"questions.ask.heat": {"each": "lihgt", "seconds": 1}}, "Did you mean 'light'"),
        ({"questions.publish": ["time_to_bum"]}, "Did you mean 'time_to_bump'"),
    ],
)
def test_a_mistake_in_a_question_is_named(change, cause):
    with pytest.raises(CritterError, match=cause):
        run("questions", seconds=1, set=change)
