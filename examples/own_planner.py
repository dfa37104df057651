"""A planner with no model: it pushes each object through its middle, towards its goal. From this folder:

critter eval push-point --planner own_planner:Straight --episodes 10
"""

import time

import numpy as np

from critter.control.pushing.pusher import Pusher
from critter.perception.table.tracker import LostError, Tracker
from critter.robot import EVERY, End, Goal, Look, Push, Settings, Status, pictures
from critter.robot.messages import Move


class Straight(Pusher):
    class Settings(Settings, frozen=True):
        stride: float = 0.04
        """The most metres that an object is pushed at once."""

    inputs = {**Pusher.inputs, Goal: EVERY}
    outputs = (Move, Look, Push, Status, End)

    def __init__(self, settings, context):
        super().__init__(settings, context)
        self.plan_ms = []

    def script(self):
        """It runs a little further at each step. `yield from` waits for the arm or the camera."""
        yield from self.calibrated()
        yield Status(self.now, "needs a goal", "Waiting for a goal.")  # the task is set out on hearing this
        while not self.inbox[Goal]:
            yield None
        try:
            yield from self.pursue(self.inbox[Goal][-1])
        except LostError as error:
            yield Status(self.now, "gave up", str(error))
        yield from self.reported()
        yield End()

    def pursue(self, goal):
        picture = yield from self.see()
        tracker = Tracker(self.view, goal, pictures.decode(picture.data))
        for _ in range(goal.pushes):
            began = time.perf_counter()
            scene, targets = tracker.update(pictures.decode(picture.data))
            target = max(targets, key=lambda target: target.error)
            if target.error < goal.metres / 2 or (line := self.choose(scene, target)) is None:
                return
            self.plan_ms.append(1e3 * (time.perf_counter() - began))
            picture, _ = yield from self.push(line, picture, 0)

    def choose(self, scene, target):
        """The start and end of a push. Places on the table are x + iy, in metres."""
        centre, wanted = target.piece.centre, (target.goals[0] - target.points).mean()
        for turn in (0, 0.4, -0.4, 0.8, -0.8):
            way = wanted / abs(wanted) * np.exp(1j * turn)
            edge = centre + way * ((target.piece.outline - centre) / way).real.min()
            end = edge + way * min(abs(wanted), self.settings.stride)
            for line in np.array([[edge - way * gap, end] for gap in (0.012, 0.02, 0.03)]):
                if self.reach.allows(line[None], scene.clearance())[0]:
                    return line
        return None

    def summary(self):
        return {"plan_ms": self.plan_ms}
