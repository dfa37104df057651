import json
from pathlib import Path

import pytest
from parts import Drive, Follower, SlowThinker, Witness, motor_log, spy, survivors

from critter.launch import run
from critter.launch.export import export_csv
from critter.robot import EVERY, CritterError, Node, Observation, Stop


def bits(launch, host, seed, **options):
    folder = Path(f"{host}-{len(list(Path().iterdir()))}")
    summary = run(launch, seconds=15.03, seed=seed, host=host, out=folder, **options).summary
    assert summary == json.loads((folder / "summary.json").read_text())
    assert not any(node["lost"] for node in summary.pop("timing")["nodes"].values())
    export_csv(folder, folder / "run.csv")
    files = [folder / "run.csv", *sorted(folder.glob("checkpoint/*"))]
    return summary, [path.read_bytes() for path in files]


@pytest.mark.parametrize("launch", ["wall-follow", "nexting"])
def test_one_seed_gives_the_same_bits_in_lockstep_and_inline(launch):
    inline = bits(launch, "inline", 5)
    assert bits(launch, "lockstep", 5) == inline
    assert bits(launch, "inline", 5) == inline
    assert bits(launch, "inline", 6)[1][0] != inline[1][0]
    assert not survivors()


def test_so_it_does_with_odd_periods_and_slow_work():
    nodes = {"actor": Follower, "thinker": SlowThinker}
    inline = bits("nexting", "inline", 1, nodes=nodes, set={"predictor.period": 0.07})
    assert bits("nexting", "lockstep", 1, nodes=nodes, set={"predictor.period": 0.07}) == inline
    assert set(inline[0]["nodes"]["actor"]["delays"]) == {27, 28, 29}  # a tick each way, the latency, and its period


def test_real_time_records_every_observation():
    summary = run("wall-follow", seconds=2, host="realtime", out="out").summary
    assert summary["ended"] == "finished"
    assert summary["distance"] > 0
    assert export_csv(Path("out"), Path("run.csv")) == summary["nodes"]["robot"]["observations"]


def test_without_a_folder_nothing_is_written():
    assert run("wall-follow-pd", seconds=1).folder is None
    assert not list(Path().iterdir())


def test_inline_raises_a_nodes_own_exception_with_the_motors_stopped_and_the_run_saved():
    with pytest.raises(ZeroDivisionError, match="a bug of the user's"):
        run("nexting", robot=Witness, nodes={"actor": Drive}, set={"actor.fault": "raise"}, out="out")
    assert motor_log() == [0.25, 0]
    assert json.loads(Path("out/summary.json").read_text())["ended"] == "failed"
    assert Path("out/checkpoint/predictor.safetensors").exists()


@pytest.mark.parametrize(("fault", "stopped_at"), [("silence", 0.66), ("nan", 0.51)])
def test_the_observation_says_what_was_applied_and_when_it_stopped(fault, stopped_at):
    observer, seen = spy()
    changes = {"actor.fault": fault, "actor.speed": 7}
    run("nexting", seconds=1, robot=Witness, nodes={"actor": Drive, "spy": observer}, set=changes)
    moving = [observation for observation, _ in seen if observation.action.any()]
    assert {(o.action[0], o.source) for o in moving} == {(1, "policy")}
    assert (moving[0].seq, moving[0].cause) == (6, 4)
    assert moving[-1].t == pytest.approx(stopped_at - 0.01)


def test_a_node_can_latch_a_stop_but_not_clear_it():
    class Nervous(Node):
        outputs = (Stop,)

        def step(self, now, inbox):
            return [Stop("saw a cat", clear=now > 0.65)] * (now > 0.45)

    summary = run("nexting", seconds=2, robot=Witness, nodes={"actor": Drive, "nervous": Nervous}).summary
    assert summary["nodes"]["robot"]["latched"] == "saw a cat"
    assert motor_log() == [0.25, 0]


def test_no_node_can_change_what_another_sees():
    class Meddler(Node):
        inputs = {Observation: EVERY}

        def step(self, now, inbox):
            assert not self.context.scene
            for observation in inbox[Observation]:
                observation.values[0] = 0

    with pytest.raises(ValueError, match="read-only"):
        run("nexting", seconds=1, nodes=[Meddler])
    with pytest.raises(CritterError, match="cannot import"):
        run("nexting", seconds=1, nodes=[Meddler], host="lockstep")
