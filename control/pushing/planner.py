"""Model-predictive control: look, imagine pushes, make the best one, and look again."""

import time
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import numpy as np

from critter.control.imitation.files import holds_policy
from critter.control.pushing.costs import Costs
from critter.control.pushing.pupil import Pupil, Sight
from critter.control.pushing.pusher import Pusher
from critter.control.pushing.pushes import ArmReach
from critter.control.pushing.routes import in_turn
from critter.control.pushing.routine import Script
from critter.control.pushing.search import Plan, SearchSettings, search
from critter.perception.table.pieces import Piece
from critter.perception.table.practice import practice_scene
from critter.perception.table.registration import Fit, register
from critter.perception.table.scene import Scene
from critter.perception.table.tracker import LostError, Target, Tracker
from critter.perception.table.view import pairs
from critter.perception.video.clips import Clip
from critter.perception.video.files import find_model
from critter.perception.video.learner import NAME
from critter.robot import pictures
from critter.robot.driver import OPERATOR
from critter.robot.errors import CritterError
from critter.robot.messages import End, Goal, Imagined, Look, Message, Metrics, Move, Palette, Push, Status, Weights
from critter.robot.node import EVERY, NEWEST, Context, Inbox
from critter.robot.runtime.hosts import ROBOT

if TYPE_CHECKING:
    from critter.perception.video.model import VideoModel

_SURE = 0.5
"""The share of the tolerance within which it stops. The rest allows for error in tracking."""
_HARMLESS = 0.6
_HINDER = 5.0
"""Pushes that it is worth not to put an object in another's way."""
_PATIENCE = 9
"""Pushes in a row that bring the goal no nearer, after which it gives up."""


class PlannerSettings(SearchSettings, frozen=True):
    model: str | None = None
    distilled: bool = True
    """If `model` is a folder that `critter distil` made, push by its policy, and do not search."""
    pixels: tuple[tuple[float, float, float, float], ...] = ()
    """Goals: x and y of a pixel on an object, then of where that should be."""
    picture: str | None = None
    """A goal: a file with the camera's view of the table as it should be."""
    metres: Annotated[float, msgspec.Meta(ge=0.002, le=0.2)] = 0.01
    degrees: Annotated[float, msgspec.Meta(ge=2, le=180)] = 10
    pushes: Annotated[int, msgspec.Meta(ge=1, le=10_000)] = 40
    """As in `Goal`, for the goal given here."""

    def __post_init__(self) -> None:
        if self.by_policy:
            Pupil.load(self.model)
        elif self.search != "scripted":
            find_model(self.model)
        if self.pixels and self.picture:
            raise CritterError("Give the planner pixels or a picture as its goal, not both.")
        self.goal()

    @property
    def by_policy(self) -> bool:
        return self.distilled and self.search == "beam" and holds_policy(self.model)

    def goal(self) -> Goal | None:
        picture = pictures.encode(pictures.read_picture(Path(self.picture))) if self.picture else b""
        pixels = np.array(self.pixels, np.float32).ravel()
        return Goal(pixels, picture, self.metres, self.degrees, self.pushes) if picture or self.pixels else None


class Planner(Pusher):
    """Pushes things to a goal by planning through a video model, and ends the run when it has finished or given up."""

    Settings = PlannerSettings
    inputs = {**Pusher.inputs, Goal: EVERY, Weights: NEWEST}
    optional_inputs = (Weights,)
    latency = 0.06
    outputs = (Move, Look, Palette, Push, Status, Goal, Imagined, Metrics, End)

    def __init__(self, settings: PlannerSettings, context: Context) -> None:
        super().__init__(settings, context)
        self._model: VideoModel | None = None
        self._pupil = Pupil.load(settings.model, context.spec) if settings.by_policy else None
        if settings.search != "scripted" and not self._pupil:
            from critter.perception.video.models import load_model  # torch loads only in the process that plans

            self._model = load_model(settings.model, context.spec)
        self._goal = settings.goal()
        self._attended = False
        """A person at the dashboard has given a goal, and may give more."""
        self._judged = False
        """The goal is that of a world that ends the episode once it is met, so there is no stopping before that."""
        self._futile: list[complex] = []
        self._times: dict[str, list[float]] = {"plan_ms": [], "decide_ms": []}
        """From a JPEG to a push and its imagined pictures; and of that, from the tracked scene to the push."""
        self._facts: dict[str, Any] = {"outcome": "unfinished", "pushes": 0, "weights_taken": 0}
        scene = practice_scene(context.spec)
        block = scene.pieces[0]
        register(block, block)
        target = Target(block, np.array([block.centre]), np.array([[block.centre + 0.05j]]))
        self._choose(scene, [target], 0.01, 1, msgspec.structs.replace(settings, samples=16, rounds=1))

    def step(self, now: float, inbox: Inbox) -> Iterator[Message]:
        for goal in inbox.envelopes(Goal):
            self._attended |= goal.sender == OPERATOR
            if not self._goal or goal.sender == OPERATOR:
                self._goal = goal.message
                self._judged = goal.sender == ROBOT and bool(self.context.spec.of_kind("terminal"))
        for weights in inbox[Weights]:
            if self._model and weights.name == NAME and np.isfinite(weights.array).all():
                self._model.take_flat(weights.array)
                self._facts["weights_taken"] += 1
        yield from super().step(now, inbox)

    def script(self) -> Script[None]:
        yield from self.calibrated(self._model.palette if self._model else None)
        if not self._goal:
            yield from self.see()
            yield Status(self.now, "needs a goal", "Waiting for a goal.")
        elif not self._attended:
            yield self._goal  # for the record
        while True:
            while not (goal := self._goal):
                yield None
            if self._attended:
                yield Status(self.now, "working", "Pushing to your goal.")
            try:
                finished, why = yield from self._pursue(goal)
            except LostError as error:
                finished, why = False, str(error)
            if self._goal is goal:
                self._goal = None
                self._facts |= {"outcome": "finished" if finished else "gave up", "why": why}
                yield Status(self.now, "finished", why) if finished else Status(self.now, "gave up", f"Gave up. {why}")
                yield from self.reported()
            if not self._attended:
                yield End()
                return

    def summary(self) -> dict[str, Any]:
        return self._facts | self._times

    def _pursue(self, goal: Goal) -> Script[tuple[bool, str]]:
        picture = yield from self.see()
        tracker = Tracker(self.view, goal, pictures.decode(picture.data))
        pushed: tuple[Piece, Fit] | tuple[()] = ()
        nearest, stale, line = np.inf, 0, np.zeros(2, complex)
        earlier, aside = self._facts["pushes"], 0j
        while self._goal is goal:
            began = time.perf_counter()  # only for the summary
            scene, targets = tracker.update(pictures.decode(picture.data), *pushed)
            if self._judged:
                if max(target.shifted(aside).error for target in targets) <= _SURE * goal.metres or stale >= _PATIENCE:
                    aside, nearest, stale = goal.metres * complex(*self.rng.standard_normal(2)), np.inf, 0
                targets = [target.shifted(aside) for target in targets]
            errors, made = np.array([target.error for target in targets]), self._facts["pushes"] - earlier
            yield Metrics(self.now, {"goal_cm": 100 * float(errors.max())})
            stuck = pushed and any(abs(piece.centre - pushed[0].centre) < 0.0007 for piece in scene.pieces)
            self._futile = [*self._futile, line[0]] if stuck else []
            nearest, stale = (errors.sum(), 0) if errors.sum() < nearest - 0.002 else (nearest, stale + 1)
            off = f"{100 * errors.max():.1f} cm from the goal, after {made} push{'es' * (made != 1)}"
            plan, why = None, ""
            if made >= goal.pushes:
                why = "That is all the pushes allowed"
            elif stale >= _PATIENCE and not self._judged:
                why = f"The last {_PATIENCE} pushes brought it no nearer"
            elif errors.max() > _SURE * goal.metres or self._judged:
                with self._model.alone() if self._model else nullcontext():
                    seen = time.perf_counter()
                    piece, plan = self._choose(scene, targets, goal.metres, 0.7 ** max(0, stale - 1), self.settings)
                    deciding = time.perf_counter() - seen
                    imagined = self._imagine(scene, plan, picture.seq) if plan else None
                why = "The tool cannot get at what must move"
            if not plan and tracker.missing:
                return False, f"The goal picture shows an object that is not on the table. The rest is {off}."
            if not plan:
                return (True, f"Finished: {off}.") if errors.max() <= goal.metres else (False, f"{why}: it is {off}.")
            self._times["plan_ms"].append(round(1e3 * (time.perf_counter() - began), 2))
            self._times["decide_ms"].append(round(1e3 * deciding, 2))
            if imagined:
                yield imagined
            line, pushed = plan.lines[0], (piece, Fit(complex(plan.first.turn), complex(plan.first.shift), 0))
            picture, spoilt = yield from self.push(line, picture, 0)
            self._facts["pushes"] += 1
            if spoilt:
                pushed = piece, Fit(1, 0, 0)
            if self._judged and len(scene.pieces) > 1:  # a puck that starts on an object seems to cut it in two
                tracker, pushed = Tracker(self.view, goal, pictures.decode(picture.data)), ()
        return False, "Another goal was given."

    def _choose(
        self, scene: Scene, targets: list[Target], metres: float, care: float, settings: SearchSettings
    ) -> tuple[Piece, Plan | None]:
        """The first target in turn that can get on well and harm nothing, or else the best plan of any."""
        near, futile = _SURE * metres, np.array(self._futile)
        best: tuple[Piece, Plan | None] = targets[0].piece, None
        turns = in_turn([t for t in targets if t.error > near], metres) if len(targets) > 1 else [(targets[0], 0.0)]
        if (pupil := self._pupil) and isinstance(self.reach, ArmReach):
            plans = ((t.piece, pupil.choose(Sight(scene, t, self.reach, near), futile, self.rng)) for t, _ in turns)
            return next((found for found in plans if found[1]), best)
        allowed, past = partial(self.reach.allows, clearance=scene.clearance(), futile=futile), Clip.of(scene)
        for target, hindrance in turns:

            def carry(
                points: np.ndarray, lines: np.ndarray, piece: Piece = target.piece
            ) -> tuple[np.ndarray, np.ndarray]:
                assert self._model
                return self._model.carry(past, piece, points, pairs(lines).reshape(*lines.shape[:2], 4))

            plan = search(settings, Costs(scene, target, self.reach, near, care), carry, allowed, self.rng)
            plan = plan and plan._replace(gain=plan.gain - _HINDER * hindrance, harm=plan.harm + _HINDER * hindrance)
            if plan and plan.harm < _HARMLESS and plan.left < max(1.5 * near, target.error - 0.1) and plan.gain > 0:
                return target.piece, plan
            if plan and (not best[1] or plan.gain > best[1].gain):
                best = target.piece, plan
        return best

    def _imagine(self, scene: Scene, plan: Plan, seq: int) -> Imagined | None:
        if not self._model:
            return None
        actions = pairs(plan.lines).reshape(-1, 4).astype(np.float32)
        return Imagined(
            seq, self.now, actions.ravel(), pictures.encode(np.vstack(self._model.predict(Clip.of(scene), actions)))
        )
