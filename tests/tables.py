"""Tables, pictures and objects that the arm's tests share."""

from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from critter.firmware_bridge.so101 import SPEC
from critter.launch.assembly import opened
from critter.perception.table.practice import practice_scene
from critter.perception.table.view import pairs
from critter.robot import EVERY, Observer
from critter.sim.table.so101 import So101, So101Settings

RED, BLUE, GREEN = (200, 40, 30), (30, 60, 210), (40, 190, 60)
ELL = np.array([0, 0.06, 0.06 + 0.02j, 0.02 + 0.02j, 0.02 + 0.045j, 0.045j]) - (0.023 + 0.017j)
BAR = np.array([-0.03 - 0.012j, 0.03 - 0.012j, 0.03 + 0.012j, -0.03 + 0.012j])
SQUARE = 0.02 * np.array([-1 - 1j, 1 - 1j, 1 + 1j, -1 + 1j])
DISC = 0.022 * np.exp(2j * np.pi * np.arange(40) / 40)


@contextmanager
def arm(seed=0, **settings):
    with opened(So101(So101Settings(**settings), seed)) as robot:
        yield robot


def slanted_view():
    """A calibrated camera that looks at the table from in front, 58 degrees down."""
    view = practice_scene(SPEC).view
    rig = view.calibration.rig
    camera = np.array([0.52, 0, 0.5, np.pi + 0.56, 0, np.pi / 2, 560, -0.1])
    rig = type(rig)(0, rig.zeros, rig.sag, rig.plane, camera, 640, 480, 0)
    return type(view)(type(view.calibration)(rig, view.calibration.chain))


def draw(view, *things, height=0.02, seed=0):
    """A noisy picture of prisms, each an outline and a colour, whose sides are darker than their tops."""
    picture = np.full((480, 640, 3), (150, 130, 110), np.uint8)
    for outline, colour in sorted(things, key=lambda thing: thing[0].real.mean()):
        for z in np.linspace(0, height, 20):
            pixels = (16 * view.calibration.to_picture(pairs(outline), z)).round().astype(np.int32)
            cv2.fillPoly(picture, [pixels], colour if z == height else [0.6 * part for part in colour], shift=4)
    return (picture + np.random.default_rng(seed).normal(0, 2, picture.shape)).clip(0, 255).astype(np.uint8)


def write_box(path, size="0.05 0.03 0.02", mass=0.05, origin="0 0 0"):
    shape = f'<origin xyz="{origin}"/><geometry><box size="{size}"/></geometry>'
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(
        f'<robot name="box"><link name="box"><inertial><origin xyz="{origin}"/><mass value="{mass}"/>'
        '<inertia ixx="1e-5" iyy="1e-5" izz="1e-5" ixy="0" ixz="0" iyz="0"/></inertial>'
        f'<visual>{shape}<material name="m"><color rgba="0.9 0.1 0.7 1"/></material></visual>'
        f"<collision>{shape}</collision></link></robot>"
    )


def listener(*kinds):
    """An inline observer, and the list of messages that it fills."""
    heard = []

    class Listener(Observer):
        inputs = dict.fromkeys(kinds, EVERY)

        def step(self, now, inbox):
            heard.extend(message for kind in kinds for message in inbox[kind])

    return Listener, heard
