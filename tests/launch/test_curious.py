import numpy as np
import pytest

from critter.control.curiosity.curious import Curious
from critter.launch import run
from critter.robot import Channel, Robot, Spec
from critter.robot.errors import CritterError
from critter.robot.messages import Curiosity, Observation
from critter.robot.settings import convert
from critter.robot.storage.recording import Recording
from critter.robot.storage.tensors import read_tensors
from critter.sim.create2 import Create2
from critter.sim.critterbot import Critterbot
from critter.sim.sources import Signals

KINDS = ["constant", "distractor", "distractor", "drifter"]
LAUNCH = """
[nodes.actor]
use = "behave"
[nodes.curious]
use = "curious"
hold = 2
signals = ["tone"]
behaviours.quiet = {}
behaviours.hiss = { action = { dial = -1 }, signals = ["1000 * tone"] }
behaviours.song = { action = { dial = 1 } }
"""


class Radio(Robot):
    """Its dial gives noise at one end, and a drifting tone at the other."""

    spec = Spec("radio", (Channel("tone", "V", -50, 50),), (Channel("dial", "turn", -1, 1),), period=0.1)

    def open(self):
        self.rng, self.dial, self.song = np.random.default_rng(self.seed), 0, 0

    def write(self, action):
        self.dial = action[0]

    def read(self):
        self.song += 0.3 * self.rng.standard_normal()
        return [self.song if self.dial > 0 else self.dial * self.rng.standard_normal()]


class Dying(Curious):
    def step(self, now, inbox):
        return super().step(now, inbox) if now < 1 else None


@pytest.fixture
def listen(tmp_path):
    (tmp_path / "radio.toml").write_text(LAUNCH)
    return lambda **options: run("radio.toml", robot=Radio, **options)


@pytest.fixture(autouse=True)
def no_report(monkeypatch):
    monkeypatch.setattr("critter.launch.report.run.write_run_report", lambda folder: None)


def chance(result, name):
    return result.summary["nodes"]["curious"]["behaviours"][name]["probability"]


def test_any_robot_learns_to_prefer_what_drifts_whatever_the_units_and_keeps_that_when_frozen(listen):
    assert chance(listen(seconds=150, set={"curious.reward": "absolute-error"}), "hiss") > 0.8
    learnt = listen(seconds=150, out="learnt")
    assert chance(learnt, "song") > 0.8
    frozen = listen(seconds=20, seed=1, load="learnt", frozen=True, out="frozen")
    assert {message.chosen for _, message in Recording(frozen.folder).read(Curiosity)} == {"song"}
    before, after = (read_tensors(r.folder / "checkpoint/curious.safetensors", 1, "")[0] for r in (learnt, frozen))
    np.testing.assert_equal(before, after)


def test_the_actor_goes_on_choosing_when_its_learner_falls_silent(listen):
    behaviours = {"a": {"action": {"dial": 1}}, "b": {"action": {"dial": -1}}}
    result = listen(seconds=60, nodes={"curious": Dying}, set={"curious.behaviours": behaviours}, out="run")
    late = [o for _, o in Recording(result.folder).read(Observation)][100:-1]
    assert {o.source for o in late} == {"policy"} and {o.action[0] for o in late} == {-1, 1}


def test_iac_splits_its_actions_into_regions_and_learns_nothing_when_frozen(listen):
    options = {"nodes": {"curious": "iac"}, "set": {"curious.capacity": 40, "curious.inputs": ["tone"]}}
    learnt = listen(seconds=60, out="learnt", **options).summary["nodes"]["curious"]
    frozen = listen(seconds=30, load="learnt", frozen=True, **options).summary["nodes"]["curious"]
    assert learnt["examples"] > 110 and frozen["examples"] == 0
    assert frozen["regions"] == learnt["regions"] > 2


@pytest.mark.parametrize(
    ("key", "value", "words"),
    [
        ("reward", "joy", "choose from absolute-error"),
        ("signals", ["tones"], "Did you mean 'tone'"),
        ("behaviours.song.action.dial", 2, "must be from -1 to 1"),
        ("behaviours.quiet.visit", "beacon_0", "no beacon"),
        ("ranges.tone", [1, 1], "the lower first"),
        ("ranges.tune", [0, 1], "not one of the signals"),
    ],
)
def test_bad_settings_are_named(listen, key, value, words):
    with pytest.raises(CritterError, match=words):
        listen(seconds=1, set={f"curious.{key}": value})


@pytest.mark.parametrize("body", [Critterbot, Create2])
def test_sources_only_add_channels_and_nothing_tells_them_apart(body):
    assert body(body.Settings(), 0).spec == body.spec
    rovers = [body(convert({"sources": KINDS, "room": 1}, body.Settings, ""), seed) for seed in range(8)]
    assert {rover.spec for rover in rovers} == {rovers[0].spec}
    assert rovers[0].spec.channels[:-12] == body.spec.channels
    assert len({rover.scene()["sources"]["kinds"].index("drifter") for rover in rovers}) > 2
    assert all(rover.room.is_free(place, 0.4) for rover in rovers for place in rover.room.sources)


def test_each_kind_of_source_has_its_noise_and_its_drift():
    signals, rows = Signals(KINDS, 1), []
    for step in range(2000):
        signals.advance(step / 10)
        rows.append((signals.means, signals.values - signals.means))
    means, noise = np.transpose(rows, (1, 0, 2))
    np.testing.assert_allclose(np.diff(means, axis=0).var(0), [0, 0, 0, 0.1], rtol=0.1)
    np.testing.assert_allclose(noise.var(0), [0, 1, 1, 0], rtol=0.1)


def test_the_rover_drives_round_a_wall_to_each_source(tmp_path):
    walls = "walls = [[0, 0], [1.2, 0], [1.2, 1.1], [1.3, 1.1], [1.3, 0], [2.5, 0], [2.5, 2], [0, 2]]\n"
    (tmp_path / "room.toml").write_text(walls + "start = [0.6, 0.5, 0]\nsources = [[0.6, 0.5], [1.9, 0.5]]")
    changes = {"sim.room": "room.toml", "sim.sources": ["constant", "drifter"], "curious.hold": 2}
    summary = run("curious", seconds=36, set=changes).summary
    curious = summary["nodes"]["curious"]
    assert summary["contacts"] == curious["given_up"] == 0 and summary["distance"] > 2
    rewards = {summary["sources"][name]: each["reward"] for name, each in curious["behaviours"].items()}
    assert rewards["drifter"] > rewards["constant"] == 0
    assert list(summary["behaviour_share"]) == ["constant", "distractor", "drifter"]
    assert sum(summary["behaviour_share"].values()) == pytest.approx(1) and summary["prediction_error"] < 5
    (tmp_path / "room.toml").write_text(walls + "sources = [[1.25, 0.5]]")
    with pytest.raises(CritterError, match="'sources' must be inside the walls"):
        run("curious", seconds=1, set=changes)
