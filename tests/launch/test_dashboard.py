"""The dashboard in a real browser, as a person would use it."""

import json
from pathlib import Path

import msgspec
import numpy as np
from browsing import address, chromium, shows, viewing
from parts import started, wait_for, write_room

from critter.launch import run
from critter.robot import Goal, Observation, Predictions, Truth
from critter.robot.arm.calibration import Calibration
from critter.robot.messages import Layout, Rig
from critter.robot.storage.recording import Recording
from critter.sim.table.so101 import So101

TASK = '<img src=x onerror="throw 1"> =1+1 wasd \N{LEMON}'
HALL = "walls = [[-9, -9], [9, -9], [9, 9], [-9, 9]]\nstart = [0, 0, 0]"
GAMEPAD = """
window.pad = { connected: true, mapping: "standard", axes: [0, -1, 0, 0],
               buttons: Array.from({ length: 16 }, () => ({ pressed: false, value: 0 })) };
navigator.getGamepads = () => [null, window.pad];
"""


def applied(folder="out"):
    """An observation that was taken after this was called."""
    before = Recording(folder).seconds
    wait_for(lambda: Recording(folder).seconds > before + 0.3)
    recording = Recording(folder)
    return [observation for _, observation in recording.between(recording.seconds - 1, 1e9, Observation)][-1]


def until(condition, folder="out"):
    return wait_for(lambda: condition(applied(folder)))


def test_take_over_from_a_policy_and_every_way_of_letting_go_stops_the_robot():
    hall = f"sim.room={write_room(HALL)}"
    with chromium() as visit, started("wall-follow-pd", "--set", hall, "--seconds", 600) as launcher:
        page, other = visit(address()), visit(address(), width=390, script=GAMEPAD)
        shows(page, "#source", "The policy has control")
        assert other.evaluate("document.documentElement.scrollWidth") <= 390
        page.select_option("#predicted", "motor_current_2")
        shows(page, "#prediction .u-legend", "motor_current_2")
        page.select_option("#channel", "action.turn")
        shows(page, "#chosen", "action.turn")

        for let_go in (lambda: page.keyboard.up("a"), lambda: page.evaluate("dispatchEvent(new Event('blur'))")):
            page.keyboard.down("a")
            until(lambda o: o.source == "teleop" and o.action.tolist() == [0, 0, 1.5])
            let_go()
            until(lambda o: o.source == "teleop" and not o.action.any())
        page.keyboard.up("a")
        shows(other, "#source", "Another browser has control")
        other.keyboard.press("h")
        shows(other, "#notice", "Someone else has control")

        other.click("#stop")
        shows(page, "#source", "STOPPED: emergency stop")
        page.click("#clear")
        shows(page, "#source", "You have control")
        page.click("text=Hand back")
        until(lambda o: o.source == "policy" and o.action.any())

        page.keyboard.down("s")
        until(lambda o: o.action[0] < 0)
        page.close()
        until(lambda o: o.source == "teleop" and not o.action.any())

        shows(other, "#pad", "gamepad connected")
        assert not applied().action.any(), "a stick that was never at rest moves nothing"
        other.evaluate("pad.axes[1] = 0")
        other.wait_for_timeout(200)
        other.evaluate("pad.axes[2] = -1")
        until(lambda o: o.action[1] > 0.2)
        other.evaluate("pad.connected = false")
        until(lambda o: not o.action.any())
        launcher.terminate()
        shows(other, "#source", "disconnected")
    recording = Recording("out")
    teleop = {o.seq for _, o in recording.read(Observation) if o.source == "teleop"}
    assert sum(p.seq in teleop for _, p in recording.read(Predictions)) > 0.08 * len(teleop)


def test_record_redo_and_discard_and_then_view_what_was_recorded():
    with chromium() as visit:
        with started("teleop", "--robot", "so101", "--dataset", "data", "--episodes", 2) as launcher:
            page = visit(address())
            page.locator("#cameras figure:not(.stale)[data-t]").wait_for()
            page.click("#task")
            page.keyboard.type(TASK)
            page.keyboard.press("Enter")
            assert applied("data/run-0001").source == "stopped", "typing drives nothing"
            page.keyboard.press("Enter")
            shows(page, "#episodes", "recording")
            page.keyboard.press("r")
            shows(page, "#episodes li", "#1")
            page.keyboard.down("q")
            page.wait_for_timeout(1200)
            page.keyboard.up("q")
            page.click("[data-key=y]")
            shows(page, "#tally", "1 saved · 1 successful · 1 discarded")
            assert page.locator("#episodes .task").first.inner_text() == TASK
            page.click("#record")
            shows(page, "#record", "Stop")
            page.click("#record")
        assert launcher.returncode == 0
        recording = Recording("data/run-0001")
        episodes = recording.episodes()
        assert [(e.number, e.state, e.discarded, e.outcome, e.task) for e in episodes] == [
            (0, "saved", True, "", TASK),
            (1, "saved", False, "success", TASK),
            (2, "saved", False, "", TASK),
        ]
        path = np.array(
            [(truth.x, truth.y) for _, truth in recording.between(episodes[1].start, episodes[1].end, Truth)]
        )
        lifts = [o.values[2] for _, o in recording.between(episodes[1].start, episodes[1].end, Observation)]
        assert np.ptp(path, axis=0).max() < 0.02 < 0.1 < np.ptp(lifts), "the tool rose straight up"

        with viewing("data") as url:
            page = visit(url)
            assert page.locator("#episodes li").count() == 3
            assert not page.locator("#stop").is_visible()
            page.locator("#episodes button").nth(1).click()
            wait_for(lambda: float(page.get_attribute("#cameras figure", "data-t")) > episodes[1].start + 0.3)
            shows(page, "#play", "Play")  # it has reached the end
            page.fill("#time", "0.55")
            shows(page, "#clock", "0:00.")


class Calibrated(So101):
    """It has a saved rig, as a real one would, which spares the test most of a minute."""

    def open(self):
        super().open()
        camera = msgspec.structs.replace(self.spec.camera, saved=json.loads(Path("view.json").read_text()))
        self.spec = msgspec.structs.replace(self.spec, camera=camera)


def test_click_an_object_and_its_goal_and_then_push_back_to_a_captured_picture(model, monkeypatch, request):
    world = {"sim.count": 1, "sim.task": "none"}
    run("play", seed=1, set={"calibrator.only": True, **world}, nodes={"player": None}, out="rig")
    rig = next(Recording("rig").read(Rig))[1]
    Path("view.json").write_bytes(msgspec.json.encode(msgspec.structs.asdict(rig), enc_hook=np.ndarray.tolist))
    start = next(Recording("rig").read(Layout))[1].poses[:2]
    target = start + 0.04 * np.array([0, -np.sign(start[1])])
    pixels = Calibration(rig, None).to_picture(np.array([start, target]), 0.012)
    monkeypatch.setenv("PYTHONPATH", f"{request.path.parent}:{request.path.parents[1]}")
    options = [word for key, value in world.items() for word in ("--set", f"{key}={value}")]
    with started("push", "--robot", "test_dashboard:Calibrated", "--model", model, *options) as launcher:
        with chromium() as visit:
            page = visit(address())
            shows(page, "#status", "Waiting for a goal")
            page.click("#capture")
            scale = page.locator("#overlay").bounding_box()["width"] / 640
            for x, y in (pixels + 0.5) * scale:
                page.click("#overlay", position={"x": x, "y": y})
            shows(page, "#thoughts", "Imagined: after push")
            shows(page, "#status", "Finished")
            page.click("#go")
            shows(page, "#status", "Pushing to your goal")
        launcher.terminate()
    recording = Recording("out")
    goals = [goal for _, goal in recording.read(Goal)]
    assert np.abs(goals[0].pixels - pixels.ravel()).max() < 2
    assert goals[1].picture
    assert min(np.linalg.norm(layout.poses[:2] - target) for _, layout in recording.read(Layout)) < 0.02
