"""Any robot, simulated or real, as a Gymnasium environment that keeps the safety gate."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import gymnasium
import msgspec
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from critter.control.learning.method import read_task
from critter.launch.gym.runs import GUEST, SEAT, Real, Seat, Simulated
from critter.launch.gym.tasks import General, Wall
from critter.launch.options import for_robot
from critter.launch.runner import prepare
from critter.launch.schema import read_launch
from critter.launch.wiring import Plan, make_plan
from critter.robot.driver import GLANCE_SHRINK
from critter.robot.errors import CritterError
from critter.robot.messages import Glance, Look, Message, Observation, Stop
from critter.robot.settings import WallTask, convert
from critter.robot.spec import Robot, Spec

ENTRY_POINT = "critter.launch.gym:RobotEnv"
_COMMAND_SECONDS, _PICTURE_SECONDS = 0.1, 0.04
"""The longest between two commands of one step; and with pixels, so that the picture is of the step's end."""
_READY_SECONDS = 15.0
_LATCHED = "latched: "
_SPECS: dict[str, Spec] = {}
"""Of the hardware that this process has met. A port takes one run, and Gymnasium's checker makes a second copy."""


class RobotEnv(gymnasium.Env[Any, Any]):
    """States and continuous actions run from -1 to 1. docs/gymnasium.md describes the arguments."""

    metadata = {"render_modes": ["rgb_array"]}

    def __init__(
        self,
        robot: str | type[Robot] | None = None,
        *,
        launch: str | Path | None = None,
        reward: str | None = None,
        channels: Sequence[str] | None = None,
        period: float | None = None,
        discrete: bool = False,
        moves: Sequence[Mapping[str, float]] | None = None,
        pixels: bool = False,
        seconds: float | None = 60.0,
        rebuild: bool = True,
        set: Mapping[str, Any] | None = None,
        port: str | None = None,
        rig: str | None = None,
        out: str | Path | None = None,
        render_mode: str | None = None,
    ) -> None:
        given = {key: value for key, value in locals().items() if key not in ("self", "__class__")}
        self.spec = EnvSpec("critter/Robot-v0", ENTRY_POINT, kwargs=given)
        self._classes: dict[str, Any] = {GUEST: Seat}
        if isinstance(robot, type):
            name = f"{robot.__module__}:{robot.__qualname__}"
            self._classes[name], robot = robot, name
        learn = {"reward": reward, "channels": channels, "moves": moves, "step": period}
        changes = (
            for_robot(robot, port, rig) | {f"learn.{key}": value for key, value in learn.items()} | dict(set or {})
        )
        self._plan, task, self._exchanges = _planned(launch, changes, pixels, self._classes)
        self.period = self._exchanges * float(self._plan.launch.nodes[SEAT]["period"])
        self.real, self._out = bool(self._plan.launch.port), Path(out) if out else None
        if out and not self.real:
            raise CritterError("`out` records a run on hardware. Leave it out, or give a port.")
        if seconds is not None and not seconds > 0:
            raise CritterError("An episode's `seconds` must be over 0, or None for an episode without end.")
        self._steps, self._length = 0, math.inf if seconds is None else seconds / self.period - 1e-6
        self._discrete, self._pixels, self._rebuild = discrete or moves is not None, pixels, rebuild
        self._run: Simulated | Real | None = None
        self._newest: Observation | None = None
        self._image: np.ndarray | None = None
        self._summary: dict[str, Any] = {}
        self._key = repr((self._plan.launch.robot, self._plan.launch.port, self._plan.launch.device))
        try:
            self.robot_spec = spec = _SPECS.get(self._key) or self._start(self._plan.launch.seed).spec
            self._task = Wall(spec, task) if isinstance(task, WallTask) else General(spec, task)
            self._describe(spec, render_mode)
        except BaseException:
            self.close()
            raise

    def __setattr__(self, name: str, value: Any) -> None:
        """`gymnasium.make` sets a spec of its own, which does not know that the robot is real."""
        super().__setattr__(name, value)
        if name in ("spec", "real") and self.spec and getattr(self, "real", False):
            super().__setattr__("spec", dataclasses.replace(self.spec, nondeterministic=True))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        afresh = seed is not None or self._rebuild or not self._newest or self._newest.source.startswith(_LATCHED)
        if not self._run or (afresh and not self.real):
            self._start(int(self.np_random.integers(2**63)) if seed is None else seed)
            self._task.begin()
        assert self._run
        self._steps = 0
        if clearing := (options or {}).get("clear_stop", False):
            self._run.clear_stop()
        for waited in range(math.ceil(_READY_SECONDS * self._exchanges / self.period)):
            if not self._newest or self._run.stale or waited or clearing:
                self._exchange([Look(glance=True)] * self._pixels)
            assert self._newest
            latched = (source := self._newest.source).startswith(_LATCHED)
            if latched and (not clearing or waited * self.period > self._exchanges):
                raise CritterError(
                    f"The robot is stopped: {source.removeprefix(_LATCHED)}. "
                    'Once a person has seen to it, call reset(options={"clear_stop": True}).'
                )
            if not (latched or source.startswith("paused") or (self._pixels and self._image is None)):
                return self._observed(self._newest)
        raise CritterError(f"The robot is not ready: {source if self._image is not None else 'it gives no picture'}.")

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if not (self._run and self._newest):
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        if self._run.stale:  # the gate has stopped the robot meanwhile, and would refuse an answer to the old state
            self._exchange([])
        before, since = self._newest, list[Observation]()
        wanted = self._wanted(action, before)
        for left in reversed(range(self._exchanges)):
            since += self._exchange([self._newest.command(wanted), *[Look(glance=True)] * (self._pixels and not left)])
        reward, spec, self._steps = self._task.reward(before, since), self.robot_spec, self._steps + 1
        terminal, truncated = (
            any(each.values[i] > 0.5 for i in spec.of_kind(kind) for each in since)
            for kind in ("terminal", "truncated")
        )
        terminal = terminal or self._newest.source.startswith(_LATCHED)
        state, info = self._observed(self._newest)
        return state, reward if math.isfinite(reward) else 0.0, terminal, truncated or self._steps >= self._length, info

    def render(self) -> Any:
        return self._run.robot.picture(1) if self.render_mode and isinstance(self._run, Simulated) else None

    def emergency_stop(self, reason: str = "emergency stop") -> None:
        """It latches, as any other does."""
        if self._run:
            self._exchange([Stop(reason)])

    def summary(self) -> dict[str, Any]:
        """As in summary.json, since the body was built. In simulation it has scores on true state."""
        return self._run.summary() if self._run else self._summary

    def close(self) -> None:
        run, self._run, self._newest, self._image = self._run, None, None, None
        if run:
            self._summary = run.close()

    def _start(self, seed: int) -> Simulated | Real:
        self.close()
        if not self.real:
            launch = msgspec.structs.replace(self._plan.launch, seed=seed % 2**63)
            self._run = Simulated(make_plan(launch, False, self._classes))
            return self._run
        self._run = run = Real(self._plan.launch, self._out)
        if run.spec != _SPECS.setdefault(self._key, run.spec):
            _SPECS[self._key] = run.spec
            self.close()
            raise CritterError("Another robot is on the port now. Make the environment again.")
        return run

    def _describe(self, spec: Spec, render_mode: str | None) -> None:
        if spec.turns:
            raise CritterError(f"'{spec.name}' is an environment already. Make it with gymnasium.make.")
        drawn = bool(spec.camera) and not self.real
        self.metadata = {"render_modes": ["rgb_array"] * drawn, "render_fps": max(1, round(1 / self.period))}
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise CritterError(f"'{spec.name}' cannot render '{render_mode}'. A simulated camera gives 'rgb_array'.")
        self.render_mode, self.names = render_mode, self._task.names
        parts: dict[str, spaces.Space[Any]] = {}
        if self.names or not self._pixels:
            parts["channels"] = spaces.Box(-1, 1, (len(self.names),))
        if self._pixels:
            if not (camera := spec.camera):
                raise CritterError(f"'{spec.name}' has no camera. Leave out `pixels`.")
            shape = camera.height // GLANCE_SHRINK, camera.width // GLANCE_SHRINK, 3
            parts["pixels"] = spaces.Box(0, 255, shape, np.uint8)
        self.observation_space = spaces.Dict(parts) if len(parts) > 1 else parts.popitem()[1]
        task = self._task
        self.action_space = spaces.Discrete(task.n_moves) if self._discrete else spaces.Box(-1, 1, (task.n_parts,))

    def _wanted(self, action: Any, newest: Observation) -> np.ndarray:
        if self._discrete:
            if action not in self.action_space:
                raise CritterError(f"A move is a whole number under {self._task.n_moves}, not {action!r:.60}.")
            return self._task.move(int(action), newest)
        if (unit := np.asarray(action, float)).shape != (self._task.n_parts,) or not np.isfinite(unit).all():
            raise CritterError(f"An action is {self._task.n_parts} finite number(s), not {action!r:.60}.")
        return self._task.action(unit)

    def _exchange(self, sent: Sequence[Message]) -> list[Observation]:
        assert self._run
        heard = self._run.exchange(sent)
        observations = [message for message in heard if type(message) is Observation]
        self._image = next((message.image for message in heard if type(message) is Glance), self._image)
        self._task.update(observations)
        self._newest = observations[-1]
        return observations

    def _observed(self, newest: Observation) -> tuple[Any, dict[str, Any]]:
        state: Any = self._task.state(newest)
        if self._pixels:
            state = {"channels": state, "pixels": np.array(self._image)} if self.names else np.array(self._image)
        info = {"t": newest.t, "values": newest.values.copy(), "applied": newest.action.copy(), "source": newest.source}
        return state, info


def _planned(
    launch: str | Path | None, changes: Mapping[str, Any], pixels: bool, classes: Mapping[str, Any]
) -> tuple[Plan, Any, int]:
    """A launch file's robot and reflex, with a seat for the caller; its task; and the commands in a step."""
    table = read_launch(launch) if launch else {}
    changes = {key: value for key, value in changes.items() if value is not None}
    follows = "wall" in table and "learn" not in table and "learn.reward" not in changes
    if follows and (other := next((key for key in ("channels", "moves") if f"learn.{key}" in changes), None)):
        raise CritterError(f"The wall follower's task has its own {other}. Give a `reward` too, to set another.")
    reflexes = {name: node for name, node in table.get("nodes", {}).items() if name == "reflex"}
    table = {key: value for key, value in table.items() if key not in ("seconds", "load", "frozen")}
    table["nodes"] = {name: node | {"process": name} for name, node in reflexes.items()} | {SEAT: {"use": GUEST}}
    draft = prepare(table, changes, False, classes).launch
    task = read_task(draft.learn or {})
    exchanges = math.ceil(task.step / (_PICTURE_SECONDS if pixels else _COMMAND_SECONDS) - 1e-6)
    draft.nodes[SEAT]["period"] = task.step / exchanges
    wall = convert(draft.wall, WallTask, "wall.") if follows and draft.wall else None
    return make_plan(draft, False, classes), wall or task, exchanges
