"""A made-up table, on which a node runs its work once, so that its kernels compile before the clock starts."""

import numpy as np

from critter.perception.table.scene import Scene, parse
from critter.perception.table.view import View
from critter.robot.arm.calibration import Calibration
from critter.robot.arm.chain import Chain
from critter.robot.messages import Rig


def practice_scene(chain: Chain) -> Scene:
    """One block, under a camera that looks straight down."""
    camera = np.array([0.25, 0, 0.6, np.pi, 0, np.pi / 2, 250, 0])
    rig = Rig(0, np.zeros(6), np.zeros(2), np.zeros(3), camera, 320, 240, 0)
    picture = np.full((240, 320, 3), 100, np.uint8)
    picture[112:128, 150:170] = 200, 30, 30
    return parse(View(Calibration(rig, chain)), picture)
