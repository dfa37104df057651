import gc
import subprocess
import sys

import pytest

from critter.launch import run
from critter.robot import Observer
from critter.robot.kernels import kernel

FIRST_AND_LAST = """
import sys
from test_kernels import compiled_during
print(compiled_during(*sys.argv[1:]))
"""


def compiled():
    kernels = [found for found in gc.get_objects() if type(found) in (kernel, *kernel.__subclasses__())]
    return {(k.__name__, str(types)) for k in kernels if "_compiled" in vars(k) for types in k._compiled.signatures}


def compiled_during(launch, robot):
    """An observer is built last."""
    before = set()

    class Marker(Observer):
        def __init__(self, settings, context):
            super().__init__(settings, context)
            before.update(compiled())

        def step(self, now, inbox):
            pass

    run(launch, robot=robot, seconds=12, nodes=[Marker])
    assert before
    return compiled() - before


@pytest.mark.parametrize(
    ("launch", "robot"), [("wall-follow", "critterbot"), ("wall-follow", "create2"), ("play", "so101")]
)
def test_every_kernel_is_compiled_before_the_first_step(launch, robot, request, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(request.path.parent))
    done = subprocess.run([sys.executable, "-c", FIRST_AND_LAST, launch, robot], capture_output=True, text=True)
    assert done.stdout.strip() == "set()", done.stderr


def test_checking_a_launch_for_a_real_rover_loads_nothing_heavy():
    code = """
import sys
from critter.launch.runner import prepare, read_launch
prepare(read_launch("wall-follow"), {"robot": "create2", "port": "unopened"}, True)
print({"numba", "cv2", "torch", "pybullet", "matplotlib", "pandas", "scipy"} & set(sys.modules))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "set()"
