import json

import numpy as np
import pytest
from tables import listener, write_box

from critter.firmware_bridge.so101 import SPEC
from critter.launch import run
from critter.perception.video.clips import read_clips
from critter.robot import EVERY, CritterError, End, Node, Observation, Push, Status, Stop
from critter.robot.arm.calibration import Calibration
from critter.robot.arm.inverse import Inverse
from critter.robot.messages import Hold, Layout, Rig
from critter.robot.storage.recording import Recording
from critter.sim.table.so101 import So101


class EndOnceCalibrated(Node):
    inputs = {Rig: EVERY}
    outputs = (End,)

    def step(self, now, inbox):
        return [End() for _ in inbox[Rig]]


@pytest.mark.parametrize(("seed", "colour"), [(11, None), (12, (0.05, 0.05, 0.05)), (13, (0.95, 0.95, 0.95))])
def test_after_calibration_the_tool_goes_where_the_picture_says_at_table_height(seed, colour):
    robots, inverse, (spy, heard) = [], Inverse(SPEC), listener(Rig)

    class Kept(So101):
        def open(self):
            super().open()
            robots.append(self)

    nodes = {"player": EndOnceCalibrated, "spy": spy}
    summary = run("play", robot=Kept, seed=seed, seconds=90, nodes=nodes, set={"sim.colour": colour}).summary
    assert summary["landings"] == 0 and summary["seconds"] < 60
    robot, calibration = robots[0], Calibration(heard[0], inverse.chain)
    for place in np.random.default_rng(0).uniform((0.18, -0.14), (0.29, 0.14), (20, 2)):
        (joints,) = inverse.joints([*place, calibration.table_z(place), 1.5])
        x, y, z = inverse.pose(joints - calibration.zeros + robot._zeros)
        pixel = robot._webcam.lens.project(np.array([x, y, robot._table.height]))
        assert z == pytest.approx(robot._table.height, abs=0.002)
        assert np.linalg.norm(calibration.to_table(pixel) - place) < 0.005


def test_a_covered_camera_is_named():
    class Covered(So101):
        def picture(self, shrink):
            return np.zeros((480 // shrink, 640 // shrink, 3), np.uint8)

    with pytest.raises(CritterError, match="saw the jaw move in only 0 places"):
        run("play", robot=Covered, seconds=60)


def test_play_makes_contact_keeps_things_in_reach_and_records_it_all(played):
    summary, recording = json.loads((played / "summary.json").read_text()), Recording(played)
    assert summary["pushes"] == 75 and summary["contact_rate"] > 0.85 and summary["landings"] == 0
    assert summary["ended"] == "finished" and summary["nodes"]["lookout"]["holds"] == 0
    assert np.bincount([push.episode for _, push in recording.read(Push)]).tolist() == [15] * 5
    layouts = [layout for _, layout in recording.read(Layout)]
    radii = np.hypot(*(np.concatenate([layout.poses.reshape(-1, 3)[:, :2] for layout in layouts]) - (0.039, 0)).T)
    assert radii.min() > 0.12 and radii.max() < 0.31 and layouts[-1].deal == 5
    assert Layout not in {type(message) for _, message in recording.read()}


@pytest.mark.parametrize("when", [50.0, 50.9, 51.8])
def test_a_hand_holds_the_arm_still_and_that_push_is_not_learnt_from(when):
    spy, heard = listener(Hold, Observation, Push)
    result = run("play", seconds=66, seed=3, nodes=[spy], set={"sim.hands": [when]}, out="run")
    assert [hold.on for hold in heard if type(hold) is Hold] == [True, False]
    held = [o.values[:6] for o in heard if type(o) is Observation and when + 1.3 < o.t < when + 3.5]
    assert np.ptp(held, axis=0).max() < 0.01
    pushes = [push for push in heard if type(push) is Push]
    for push in pushes:
        if push.before * SPEC.period < when + 3.3 and push.after * SPEC.period > when + 0.7:
            assert push.spoilt == "a hand came in"
    clean = sum(not push.spoilt for push in pushes)
    assert sum(len(clip.actions) for clip in read_clips(result.folder)) == clean < len(pushes)
    later = [push.spoilt for push in pushes if push.before * SPEC.period > when + 4]
    assert "" in later and "a hand came in" not in later


def test_it_asks_for_help_when_nothing_is_in_reach_and_goes_on_once_helped():
    class Emptied(So101):
        def attend(self, status):
            if status.text.startswith("Calibrated"):
                self._table.put([(0.6, 0.1 * i, 0) for i in range(3)])

        def read(self):
            if self._ticks == 3000:
                self._table.deal(3)
            return super().read()

    spy, heard = listener(Status, Push)
    run("play", robot=Emptied, seconds=70, nodes=[spy])
    assert [message.state for message in heard if type(message) is Status].count("needs help") == 1
    assert min(message.t for message in heard if type(message) is Push) > 60


def test_an_emergency_stop_holds_the_arm_where_it_is():
    class Panic(Node):
        outputs = (Stop,)

        def step(self, now, inbox):
            return [Stop()] * (abs(now - 47) < 0.01)

    write_box("mine/box.urdf")
    spy, heard = listener(Observation)
    summary = run("play", seconds=55, nodes=[spy, Panic], set={"sim.objects": "mine"}).summary
    later = [o for o in heard if o.t > 47.5]
    assert summary["nodes"]["robot"]["latched"] and np.ptp([o.values[:6] for o in later], axis=0).max() < 0.01
    assert np.abs(later[-1].action - later[-1].values[:6]).max() < 0.06


def test_lockstep_and_inline_play_alike():
    def recorded(host):
        recording = Recording(run("play", seconds=55, seed=5, host=host, out=host).folder)
        joints = np.array([o.values for _, o in recording.read(Observation)])
        return joints.tobytes(), [push.line.tolist() for _, push in recording.read(Push)]

    inline = recorded("inline")
    assert inline == recorded("lockstep") and len(inline[1]) > 2
