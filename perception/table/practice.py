"""A made-up table, on which a node runs its work once, so that its kernels compile before the clock starts."""

import numpy as np

from critter.perception.table.flat import view_of
from critter.perception.table.scene import Scene, parse
from critter.robot.messages import Palette, Rig
from critter.robot.spec import Spec


def practice_scene(spec: Spec) -> Scene:
    """One block, under a camera that looks straight down."""
    if spec.puck and spec.camera:
        picture = np.zeros((spec.camera.height, spec.camera.width, 3), np.uint8)
        picture[tuple(slice(round(0.45 * side), round(0.6 * side)) for side in picture.shape[:2])] = 200, 30, 30
        return parse(view_of(spec, Palette(0, np.zeros(3))), picture)
    camera = np.array([0.25, 0, 0.6, np.pi, 0, np.pi / 2, 250, 0])
    rig = Rig(0, np.zeros(6), np.zeros(2), np.zeros(3), camera, 320, 240, 0)
    picture = np.full((240, 320, 3), 100, np.uint8)
    picture[112:128, 150:170] = 200, 30, 30
    return parse(view_of(spec, rig), picture)
