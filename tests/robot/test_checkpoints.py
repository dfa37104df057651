import json
from pathlib import Path

import numpy as np
import pytest
from parts import SPEC
from safetensors.numpy import load_file, save_file

from critter.launch import run
from critter.robot import Context, CritterError, Node
from critter.robot.storage.checkpoints import Checkpointer, restore
from critter.robot.storage.files import replacing

PATH = Path("counter.safetensors")


class Counter(Node):
    count = 1.0

    def save(self):
        return {"count": np.array(self.count)}

    def load(self, arrays):
        self.count = float(arrays["count"])


@pytest.fixture
def node():
    return Counter(None, Context("counter", SPEC, 0.1))


def test_weights_that_are_not_finite_never_replace_good_ones(node):
    Checkpointer(node, PATH, 5).close(final=True)
    node.count = np.nan
    with pytest.raises(CritterError, match="diverged"):
        Checkpointer(node, PATH, 5).close(final=True)
    restore(node, PATH)
    assert node.count == 1


def test_a_write_that_fails_leaves_the_old_file():
    PATH.write_text("old")
    with pytest.raises(OSError, match="disk full"), replacing(PATH) as partial:
        partial.write_text("ne")
        raise OSError("disk full")
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_a_cut_or_newer_checkpoint_is_refused(node):
    Checkpointer(node, PATH, 5).close(final=True)
    PATH.write_bytes(PATH.read_bytes()[:-3])
    with pytest.raises(CritterError, match="damaged"):
        restore(node, PATH)
    save_file({"count": np.ones(1)}, PATH, {"critter": json.dumps({"version": 2})})
    with pytest.raises(CritterError, match="format version 2"):
        restore(node, PATH)


def test_a_checkpoint_for_other_features_is_refused_by_name(recorded):
    with pytest.raises(CritterError, match="does not fit 'predictor': it has gammas"):
        run("wall-follow", seconds=1, load=recorded, set={"predictor.gammas": [0.5]}, out="out")
    assert not Path("out").exists()


@pytest.mark.parametrize("frozen", [True, False])
def test_loading_goes_on_from_the_weights_and_frozen_changes_none(recorded, frozen):
    run("wall-follow", seconds=3, load=recorded, frozen=frozen, out="out")
    for name in ("learner", "predictor"):
        before, after = (load_file(folder / f"checkpoint/{name}.safetensors") for folder in (recorded, Path("out")))
        assert np.array_equal(before["weights"], after["weights"]) == frozen
        assert after["steps"] == before["steps"] if frozen else after["steps"] > before["steps"]
