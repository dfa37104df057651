"""The safety gate: the one place that decides what reaches the motors."""

import math
import secrets
from collections import Counter, deque
from typing import NamedTuple, get_args

import numpy as np

from critter.robot.footing import Footing
from critter.robot.messages import COMMAND_TIMEOUT, Command, Priority
from critter.robot.ramp import Ramp
from critter.robot.spec import Spec, bounds

_HIGHEST_FIRST: tuple[str, ...] = get_args(Priority)[::-1]
_ROUNDING = 1e-9
_PROVING = (30.0, 60.0), (0.5, 1.0)
"""Seconds of driving, and the share of its speed that a robot then gets with weights from elsewhere."""
_EASING_IN = (0.0, 2.0), (0.1, 1.0)
"""The same for real joints, after their start and after each pause or latched stop."""
_REMINDER_SECONDS = 1.0
"""After which a robot that takes turns shows its state again, in case the policy missed it."""


class Decision(NamedTuple):
    """What to apply. With no action, stop."""

    action: np.ndarray | None
    source: str
    cause: int = -1
    probability: float = 1.0


class Gate:
    """Starts stopped, clips commands, refuses bad ones, and stops on silence or a latch. Time is an argument."""

    def __init__(self, spec: Spec, real: bool = False) -> None:
        self.session = secrets.randbits(62) + 1
        self.latched: str | None = None
        self.paused = ""
        self.manual = False
        """A person has control, so policies and reflexes are not heeded even while that person does nothing."""
        self.refused: Counter[str] = Counter()
        self.clipped = 0
        self._low, self._high = (limit.astype(np.float32) for limit in bounds(spec.actions))
        self._whole = [i for i, action in enumerate(spec.actions) if action.whole]
        self._held: dict[str, tuple[float, Decision]] = {}
        self._seq = -1
        self._times: deque[float] = deque(maxlen=math.ceil(COMMAND_TIMEOUT / spec.period) + 2)
        self._trips = [(trip, spec.index(trip.channel)) for trip in spec.trips]
        self._tripping_since: dict[int, float] = {}
        self._period, self._eases_in = spec.period, real and spec.holds
        self._eased, self._proved = 0.0 if self._eases_in else math.inf, math.inf
        self.footing = Footing(spec) if Footing.fits(spec) else None
        self.ramp = Ramp(spec) if spec.joint_speed else None
        self._turns, self._endings = spec.turns, spec.endings
        self._turn, self._episode_over = 0, False
        """With turns: `seq` of the first observation of the present state, and whether that state ends an episode."""
        self.guard = None
        if spec.arm:
            from critter.robot.arm.guard import Guard  # a rover's process need not load its kernels

            self.guard = Guard(spec)

    def offer(self, command: Command, now: float) -> None:
        """Hold a command until it runs out, or count why not."""
        refusal = self._refusal(command, now)
        if refusal:
            self.refused[refusal] += 1
            if refusal in ("non-finite", "malformed"):  # its sender is broken, so its last word no longer stands
                self._held.pop(command.priority, None)
            return
        action = np.minimum(np.maximum(command.action, self._low), self._high).astype(np.float32)
        for i in self._whole:
            action[i] = round(action[i])
        action.flags.writeable = False
        self.clipped += bool((action != command.action).any())
        decision = Decision(action, command.priority, command.cause, command.probability)
        until = math.inf if self._turns else now + min(command.hold, COMMAND_TIMEOUT)
        self._held[command.priority] = until, decision

    def waits(self, now: float) -> bool:
        """Whether a robot that takes turns has nothing to do in this period."""
        recent = self._turns and bool(self._times) and now - self._times[-1] < _REMINDER_SECONDS - _ROUNDING
        return recent and self._winner(now).action is None

    def decide(self, now: float) -> Decision:
        """Once each period. Joints that are stopped still have an action: the goal that they hold."""
        decision = self._winner(now)
        action, source = decision.action, decision.source
        if self._turns:
            return self._take_turn(decision)
        if self.ramp:
            if action is None:
                return decision._replace(action=self.ramp.hold())
            return Decision(None, "stopped") if self.ramp.towards(action, self._pace(source)) is None else decision
        if self.guard:
            action = (
                self.guard.hold()
                if action is None
                else self.guard.towards(action, self._pace(source), source == "teleop")
            )
            if action is None:
                return Decision(None, "stopped")
        elif action is not None:
            if (pace := self._pace(source)) < 1:
                action = action * pace
            if self.footing:
                action, retreating = self.footing.allow(action)
                source = "reflex" if retreating else source
        if action is None or action is decision.action:
            return decision
        action = action.astype(np.float32)
        action.flags.writeable = False
        return decision._replace(action=action, source=source)

    def end(self, now: float) -> Decision:
        """Drop every command, for the last period of a run."""
        self._held.clear()
        return self.decide(now)._replace(source="stopped")

    def _take_turn(self, decision: Decision) -> Decision:
        """A command is applied once. The answer to an episode's last state is not applied at all."""
        if decision.action is None and not self._episode_over:
            return decision
        self._held.clear()
        self._turn = self._seq + 1
        return Decision(None, "stopped") if self._episode_over and decision.action is not None else decision

    def _pace(self, source: str) -> float:
        """The share of its speed that the robot gets, for one period of driving. A person is not on trial."""
        self._eased += self._period
        self._proved += self._period * (source != "teleop")
        pace = float(np.interp(self._eased, *_EASING_IN)) if self._eased < _EASING_IN[0][1] else 1.0
        if self._proved < _PROVING[0][1] and source != "teleop":
            pace = min(pace, float(np.interp(self._proved, *_PROVING)))
        return pace

    def _winner(self, now: float) -> Decision:
        if self.latched:
            return Decision(None, f"latched: {self.latched}")
        if self.paused:
            return Decision(None, f"paused: {self.paused}")
        for priority in _HIGHEST_FIRST[: 1 if self.manual else None]:
            held = self._held.get(priority)
            if held and now < held[0] - _ROUNDING:
                return held[1]
        return Decision(None, "teleop" if self.manual else "stopped")

    def observe(self, values: np.ndarray, now: float) -> int:
        """Check a reading against the trips, and give it its sequence number."""
        if self.guard:
            self.guard.observe(values)
        if self.footing:
            self.footing.observe(values)
        if self.ramp:
            self.ramp.observe(values)
        readings = values.tolist()
        self._episode_over = self._turns and any(readings[i] for i in self._endings)
        for i, (trip, channel) in enumerate(self._trips):
            if readings[channel] < trip.low or readings[channel] > trip.high:
                if now - self._tripping_since.setdefault(i, now) >= trip.seconds - _ROUNDING:
                    self.latch(f"{trip.reason} ({trip.channel})")
            elif self._tripping_since and not math.isnan(readings[channel]):
                self._tripping_since.pop(i, None)
        self._times.append(now)
        self._seq += 1
        return self._seq

    def latch(self, reason: str) -> None:
        self.latched = self.latched or reason or "emergency stop"
        self._held.clear()

    def clear(self) -> None:
        """Lift the latch. Only a command that answers a later observation moves the robot again."""
        if self.latched:
            self.latched = None
            self._resume()

    def pause(self, reason: str) -> None:
        """Stop for as long as there is a reason. Afterwards, as with a latch, no earlier command stands."""
        if reason:
            self._held.clear()
        elif self.paused:
            self._resume()
        self.paused = reason

    def distrust(self) -> None:
        """Weights from elsewhere have taken over, so start at reduced speed."""
        self._proved = 0.0

    def _resume(self) -> None:
        self._times.clear()
        self._turn = self._seq + 1
        if self._eases_in:
            self._eased = 0.0

    def _refusal(self, command: Command, now: float) -> str | None:
        age = self._seq - command.cause
        if command.session != self.session or age < 0:
            return "foreign"
        if np.shape(command.action) != self._low.shape or command.priority not in _HIGHEST_FIRST:
            return "malformed"
        if not (np.isfinite(command.action).all() and math.isfinite(command.hold + command.probability)):
            return "non-finite"
        if self.latched:
            return "latched"
        if self.paused:
            return "paused"
        if self._turns:
            return "expired" if command.cause < self._turn else None
        if age >= len(self._times) or now - self._times[-1 - age] > COMMAND_TIMEOUT + _ROUNDING:
            return "expired"
        return None
