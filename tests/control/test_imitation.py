import json
from pathlib import Path

import numpy as np
import pytest
from people import FilmedRail, Parker, Rail, Reacher, WallDriver, drive, mark, record
from typer.testing import CliRunner

from critter.control.imitation.arbiter import Arbiter, reliability
from critter.control.imitation.clone import Clone
from critter.control.imitation.intent import maximum_entropy, soft_policy
from critter.control.imitation.network import Network
from critter.launch import distil, imitate, run
from critter.launch.cli import app
from critter.launch.export import export_lerobot
from critter.robot import EVERY, CritterError, Observation, Observer, open_run

RAIL = "people:Rail"
NEAR = "-abs(position - 0.5)"


def readings(launch, seconds=8, nodes=(), **options):
    """Of a run, and its summary."""
    seen = []

    class Listener(Observer):
        inputs = {Observation: EVERY}

        def step(self, now, inbox):
            seen.extend(observation.values for observation in inbox[Observation])

    summary = run(launch, seconds=seconds, nodes={"listener": Listener, **dict(nodes)}, **options).summary
    return np.array(seen), summary


def parks_at(launch, **options):
    return readings(launch, robot=Rail, **options)[0][-60:, 0].mean()


@pytest.fixture(scope="module")
def parked(tmp_path_factory):
    return drive(Parker, tmp_path_factory.mktemp("parked") / "run", robot=Rail, seconds=40)


@pytest.fixture(scope="module")
def explored(tmp_path_factory):
    out, changes = tmp_path_factory.mktemp("explored") / "run", {"learn.epsilon": 1, "learn.final_epsilon": 1}
    return record("learn", out, robot=Rail, seconds=150, nodes={"learner": None}, set=changes | {"learn.reward": NEAR})


def test_the_network_learns_what_no_line_can_and_survives_storing():
    rng = np.random.default_rng(0)
    inputs = rng.normal(5, 3, (500, 2))
    wanted = np.abs(inputs[:, :1] - inputs[:, 1:]) / 3
    network = Network.fresh(inputs, (16, 16, 1), rng)
    network.fit(inputs, lambda outputs, rows: outputs - wanted[rows], 600, 32, rng)
    assert np.abs(Network(network.arrays())(inputs) - wanted).mean() < 0.05


def test_the_command_clones_a_person_and_ignores_a_useless_channel(parked):
    result = CliRunner().invoke(app, ["imitate", str(parked), "--out", "policy"])
    assert "held-out error" in result.output and "Held-out steps" in Path("policy/report.html").read_text()
    summary = json.loads(Path("policy/summary.json").read_text())
    assert summary["channels"] == ["position"] and summary["choices"] == 3
    assert parks_at("imitate", model="policy") == pytest.approx(0.5, abs=0.1)

    with pytest.raises(CritterError, match="for the robot 'rail', and this is 'critterbot'"):
        run("imitate", model="policy", seconds=1)
    with pytest.raises(CritterError, match="can only copy"):
        run("imitate", model="policy", robot=Rail, seconds=1, set={"actor.mode": "emulate"})
    with pytest.raises(CritterError, match="already exists"):
        imitate(parked, "policy")
    clone = Clone.load("policy")
    clone.outline.channels.append("lamp")
    clone.save(Path("damaged"))
    for model, words in (("damaged", "is damaged"), (parked, "no policy at"), (None, "add --model")):
        with pytest.raises(CritterError, match=words):
            run("imitate", model=model, robot=Rail, seconds=1)


def test_takeovers_are_corrections_and_a_policys_own_steps_are_not_copied(parked, explored):
    with pytest.raises(CritterError, match=r"0.0 s of teleop, beside .* s policy.*--from policy"):
        imitate(explored, "none")
    assert not Path("none").exists()
    imitate(parked, "first", report=False)
    takeover = {"person.place": -0.5, "person.since": 3, "person.until": 15}
    options = {"robot": Rail, "model": "first", "seconds": 20, "nodes": {"person": Parker}, "set": takeover}
    summary = imitate(record("imitate", "corrected", **options), "second", report=False)
    assert summary["correction_seconds"] == summary["seconds"] == pytest.approx(12, abs=1)
    assert summary["left_out_seconds"]["policy"] == pytest.approx(8, abs=0.5)
    assert parks_at("imitate", model="second") == pytest.approx(-0.5, abs=0.15)


def test_a_clone_follows_walls_in_a_room_that_it_has_not_seen(parked):
    driven = drive(WallDriver, "driven", seconds=50, seed=2, set={"wall.side": "right"})
    assert imitate(driven, "policy", report=False)["held_out_error"] < 0.9
    summary = run("imitate", model="policy", seconds=15, seed=104, set={"wall.side": "right"}).summary
    assert summary["contacts"] == 0 and summary["wall_speed"] > 0.15
    with pytest.raises(CritterError, match="of the robot 'rail', not 'critterbot'"):
        imitate([driven, parked], "both")


def test_an_arm_is_cloned_from_a_lerobot_dataset_that_is_not_ours():
    pytest.importorskip("av", reason="needs the data extra")
    for seed in (1, 2):
        drive(Reacher, f"shown/{seed}", robot="so101", seconds=4.5, seed=seed)
    export_lerobot(Path("shown"), Path("dataset"), cameras=[])
    Path("dataset/meta/critter.json").unlink()
    summary = imitate("dataset", "policy", report=False)
    assert summary["robot"] == "so101" and summary["left_out_seconds"]["idle"] > 1
    shown = open_run("shown/1").arrays()["values"][:, :6]
    reached = readings("imitate", 4, robot="so101", model="policy", seed=3)[0][-1, :6]
    assert np.abs(shown[-1] - shown[0]).max() > 0.6 and np.abs(reached - shown[-1]).max() < 0.15


def test_a_clone_goes_to_what_only_the_camera_shows_in_dimmer_light(parked):
    driven = drive(Parker, "driven", robot=FilmedRail, seconds=40)
    (camera,) = open_run(driven).cameras
    summary = imitate(driven, "policy", camera=camera, report=False)
    assert len(summary["channels"]) <= 5
    places = readings("imitate", 12, robot=FilmedRail, model="policy", seed=1)[0][:, 0]
    assert [places[80 * i + 60 : 80 * i + 80].mean() for i in range(3)] == pytest.approx(
        [mark(t) for t in (0, 4, 8)], abs=0.15
    )
    with pytest.raises(CritterError, match="has no camera 'top'"):
        imitate(parked, "blind", camera="top")


def test_inverse_rl_recovers_a_policy_and_its_feature_counts():
    rng = np.random.default_rng(0)
    onward, features = rng.dirichlet(np.full(8, 0.2), (8, 3)), rng.normal(size=(8, 3, 4))
    rewards = features @ [2, -1, 0, 0.5]
    policy, values = np.exp(soft_policy(onward, rewards, 0.9)), np.zeros(8)
    for _ in range(300):
        q = rewards + 0.9 * onward @ values
        values = np.log(np.exp(q).sum(axis=1))
    assert policy == pytest.approx(np.exp(q - values[:, None]), abs=1e-6)
    found = np.exp(soft_policy(onward, features @ maximum_entropy(onward, features, policy, 0.9), 0.9))
    assert found == pytest.approx(policy, abs=0.06)
    assert np.einsum("sa,saf->f", found - policy, features) / 8 == pytest.approx(np.zeros(4), abs=0.05)


def test_a_learner_pursues_the_reward_that_was_inferred(parked, explored):
    summary = imitate([parked, explored], "policy", terms=(), robot=RAIL, report=False)
    assert "position" in summary["reward"] and "lamp" not in summary["reward"] and summary["explained"] > 0.01
    learnt = record("policy/learn.toml", "learnt", seconds=100)
    assert parks_at("policy/learn.toml", load=learnt, frozen=True) == pytest.approx(0.5, abs=0.25)


def test_the_goal_is_inferred_and_followed_when_it_changes(parked, explored):
    goals = ["position", NEAR, "-abs(position + 0.5)"]
    summary = imitate([parked, explored], "policy", goals=goals)
    assert summary["reward"] == NEAR and summary["goals"][1]["probability"] > 0.99
    assert parks_at("imitate", model="policy", set={"actor.mode": "emulate"}) == pytest.approx(0.5, abs=0.15)
    changes = {"actor.mode": "emulate", "person.place": -0.5, "person.until": 6}
    seen, summary = readings("imitate", 12, {"person": Parker}, robot=Rail, model="policy", set=changes)
    assert np.argmax(summary["nodes"]["actor"]["belief"]) == 2 and seen[-60:, 0].mean() < -0.3

    # It emulates where the person never went, and less once it is unsure of the goal.
    arbiter, far, home = Arbiter.load("policy", Rail.spec), np.array([-0.8, 0]), np.array([0.45, 0])
    assert arbiter.weigh(far, 0)[1] > 0.7 > arbiter.weigh(home, 0)[1] > arbiter.weigh(home, -2)[1]
    sure = arbiter.weigh(np.zeros(2), 0)[1]
    arbiter.belief = np.array([0, 0.5, 0.5])
    assert arbiter.weigh(np.zeros(2), 0)[1] < sure
    assert reliability(np.full(4, 0.25)) == pytest.approx(0, abs=1e-9) and reliability(np.eye(4)[0]) == pytest.approx(1)


def test_uct_over_a_learnt_model_teaches_a_clone(explored):
    summary = distil(explored, "policy", labels=200, rounds=2, set={"learn.channels": ["position"], "learn.gamma": 0.9})
    assert summary["planner"] == "uct" and summary["rounds"][1]["agreement"] > 0.5
    assert parks_at("imitate", model="policy") == pytest.approx(0.5, abs=0.15)


def test_a_learner_trains_from_logs_alone(explored):
    from critter.launch.experiments.replay import replay_session

    session = replay_session(explored, "learn", {"learn.reward": NEAR}, Path("offline"))
    session.report = False
    session.run()
    assert parks_at("learn", load="offline", frozen=True) == pytest.approx(0.5, abs=0.15)
