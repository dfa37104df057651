"""The PushT benchmark as a robot: `gym_pusht/PushT-v0`, seen through its 96x96 pictures and its pusher's position."""

import importlib.util
import os
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Annotated, Any, Literal

import msgspec
import numpy as np

from critter.robot.errors import CritterError
from critter.robot.messages import Goal, Metrics, Observation, Push, Status
from critter.robot.node import EVERY, Context, Inbox, Observer
from critter.robot.settings import Settings
from critter.robot.spec import Camera, Channel, Spec
from critter.sim.gym.robot import ENDINGS, PERIOD, GymRobot, GymSettings

STEPS = 300
_PUCK = 15.0
_XY = tuple(Channel(name, "px", 0, 512) for name in "xy")
SPEC = Spec(
    "pusht",
    (*_XY, Channel("reward", "", 0, 1, "reward"), *ENDINGS),
    _XY,
    PERIOD,
    camera=Camera(96, 96, 0.0),
    cameras=("front",),
    turns=True,
    puck=_PUCK,
)
_BARS = {
    "L": ((-45, 0, 45, 30), (-45, 30, -15, 120)),
    "Z": ((-60, 0, 15, 30), (-15, 30, 15, 60), (-15, 60, 60, 90)),
}
"""Left, top, right and bottom of each bar of the other blocks."""
_METRES, _DEGREES = 0.0012, 2.0
"""About as near as covering 95% of the goal needs, at the scale at which a planner takes the table."""


class PushTSettings(Settings, frozen=True):
    block: Literal["T", "L", "Z"] = "T"
    goal: Literal["usual", "random"] = "usual"
    """At their defaults, the environment is as it was published."""
    task: str = "pusht"
    """With "none", it gives a planner no goal."""
    episodes: Annotated[int, msgspec.Meta(ge=1)] | None = None
    """End the run after so many. Once it has given a goal, the run ends with that episode."""


class PushT(GymRobot):
    """The PushT benchmark: a puck that cannot lift, and a block to push onto a mark."""

    Settings = PushTSettings
    spec = SPEC
    scorer = "pusht-score"
    stand_ins = {"follower": "glider", "lookout": None, "calibrator": None}
    env_id = "gym_pusht:gym_pusht/PushT-v0"

    def __init__(self, settings: PushTSettings, seed: int) -> None:
        if not importlib.util.find_spec("gym_pusht"):
            raise CritterError("PushT needs its package. With uv, add `--extra pusht`; for pip, see docs/pusht.md.")
        super().__init__(settings, seed)
        self._gym = GymSettings({"obs_type": "pixels_agent_pos"}, episodes=settings.episodes)

    def attend(self, status: Status) -> Goal | None:
        from critter.robot.pictures import encode

        self._over |= status.state in ("new episode", "needs help")
        if status.state != "needs a goal" or self.settings.task == "none":
            return None
        self._gym = msgspec.structs.replace(self._gym, episodes=self._episodes + 1)
        with closing(self._make()) as copy:
            copy.reset(seed=0)
            world = copy.unwrapped
            world.goal_pose = x, y, world.block.angle = self._env.unwrapped.goal_pose
            world.block.position, world.agent.position = (x, y), (2 * _PUCK, 2 * _PUCK)
            for body in (world.block, world.agent):
                world.space.reindex_shapes_for_body(body)
            return Goal(np.zeros(0, np.float32), encode(world.get_obs()["pixels"]), _METRES, _DEGREES, STEPS)

    def _make(self) -> Any:
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        env = super()._make()
        if bars := _BARS.get(self.settings.block):
            env.unwrapped.add_tee = partial(_add_block, bars)
        return env

    def _reset(self, seed: int | None = None) -> Any:
        state, world = super()._reset(seed), self._env.unwrapped
        if self.settings.goal == "usual":
            return state
        angle = world.np_random.uniform(-np.pi, np.pi)
        corner = world.np_random.uniform(156, 356, 2) - world.block.center_of_gravity.rotated(angle)
        world.goal_pose = np.append(corner, angle)
        return world.get_obs()

    def _described(self) -> Spec:
        return SPEC


def _add_block(bars: tuple[tuple[int, int, int, int], ...], space: Any, position: Any, angle: float) -> Any:
    """As heavy as the T, as hard to turn, and of its colour."""
    import pymunk
    from gym_pusht.envs import PushTEnv

    tee, (like, _) = PushTEnv.add_tee(pymunk.Space(), position, angle)
    body = pymunk.Body(tee.mass, tee.moment)
    shapes = [pymunk.Poly(body, [(a, b), (c, b), (c, d), (a, d)]) for a, b, c, d in bars]
    for shape in shapes:
        shape.color = like.color
    body.center_of_gravity = tuple(np.mean([shape.center_of_gravity for shape in shapes], axis=0))
    body.angle, body.position = angle, position
    space.add(body, *shapes)
    return body, shapes


class PushTScore(Observer):
    """Counts PushT's steps and pushes. The environment ends an episode early if, and only if, it is a success."""

    inputs = dict.fromkeys((Observation, Push, Goal), EVERY)
    outputs = (Metrics,)
    period = 1.0

    def __init__(self, settings: Settings, context: Context) -> None:
        super().__init__(settings, context)
        self._columns = [context.spec.of_kind(kind)[0] for kind in ("reward", "terminal")]
        self._scores: dict[str, Any] = {"steps": 0, "pushes": 0}
        self._best, self._success = 0.0, False
        self._asked = False

    def step(self, now: float, inbox: Inbox) -> Iterator[Metrics]:
        self._asked |= bool(inbox[Goal])
        self._scores["pushes"] += len(inbox[Push])
        for observation in inbox[Observation]:
            reward, terminal = observation.values[self._columns].tolist()
            self._scores["steps"] += observation.cause >= 0
            self._best, self._success = max(self._best, reward), self._success or bool(terminal)
        yield Metrics(now, self._scores | {"best_reward": self._best})

    def summary(self) -> dict[str, Any]:
        task = {"task": "pusht", "success": self._success, "best_reward": self._best}
        return self._scores | (task if self._asked else {})
