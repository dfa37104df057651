"""A Gymnasium environment as a robot that takes turns: it steps once for each command, so no latency can reach it."""

import importlib
import importlib.util
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import msgspec
import numpy as np

from critter.robot.errors import CritterError, suggest
from critter.robot.settings import Settings
from critter.robot.spec import Camera, Channel, Robot, Spec, Trouble

if TYPE_CHECKING:
    from critter.sim.gym.spaces import Flat

PREFIX = "gym:"
PERIOD = 0.05
"""A turn takes two ticks, which is a node's usual period."""
ENDINGS = tuple(Channel(name, "", 0, 1, kind=name, whole=True) for name in ("terminal", "truncated"))
_SURVEY_STEPS, _WIDENING = 1000, 0.25
"""Of random play, which finds the ranges that an environment does not give."""
_NAMES = {
    "Acrobot": ("cos_1", "sin_1", "cos_2", "sin_2", "spin_1", "spin_2"),
    "CartPole": ("position", "velocity", "angle", "spin"),
    "MountainCar": ("position", "velocity"),
    "MountainCarContinuous": ("position", "velocity"),
    "Pendulum": ("cos_angle", "sin_angle", "spin"),
}
_Side = Annotated[int, msgspec.Meta(ge=8, le=4096)]


class GymSettings(Settings, frozen=True):
    make: dict[str, Any] = {}
    """Arguments of `gymnasium.make`."""
    ranges: dict[str, tuple[float, float]] = {}
    """Of channels and actions, in place of those that the environment gives or that random play finds."""
    pixels: bool = False
    """Give what the environment renders as the camera's picture."""
    size: tuple[_Side, _Side] | None = None
    """Width and height to scale pictures to."""
    episodes: Annotated[int, msgspec.Meta(ge=1)] | None = None
    """End the run after so many."""


def gym_robot(name: str) -> type[Robot]:
    """The robot that `gym:ID` names. Nothing is imported, not even by `gym:module:ID`, until it is opened."""
    if not re.fullmatch(r"([\w.]{1,100}:)?[\w./-]{1,100}", env_id := name.removeprefix(PREFIX), re.ASCII):
        raise CritterError(f"'{name:.80}' does not name a Gymnasium environment. One is like gym:CartPole-v1.")
    return type(GymRobot.__name__, (GymRobot,), {"env_id": env_id})


class GymRobot(Robot):
    """Any Gymnasium environment. After an episode's last state, the next reading is the first of another."""

    Settings: type[Any] = GymSettings
    scorer = "return-score"
    env_id: ClassVar[str]

    def __init__(self, settings: Any, seed: int) -> None:
        super().__init__(settings, seed)
        self._gym: GymSettings = settings

    def open(self) -> None:
        with ExitStack() as held, self._explained():
            self._env = env = held.enter_context(closing(self._make()))
            from critter.sim.gym.spaces import Flat

            self._senses = Flat(env.observation_space, "x", _NAMES.get(env.spec.name, ()))
            self._acts = Flat(env.action_space, "action")
            if self._acts.left_out or self._acts.picture_path is not None:
                raise CritterError(f"Its actions must be numbers, not {env.action_space}.")
            self._filmed = self._gym.pixels or self._senses.picture_path is not None
            if not (self._senses.names or self._filmed):
                raise CritterError(f"Its observations must hold numbers or a picture, not {env.observation_space}.")
            self._state = self._reset(self.seed)
            self._action: Any = None
            self._picture: np.ndarray | None = None
            self._over, self._episodes, self._states, self._shown = False, 0, 1, 0
            self.spec = self._described()
            held.pop_all()

    def write(self, action: np.ndarray) -> None:
        self._action = self._acts.value(action)

    def stop(self) -> None:
        """It does not move unless it is told to."""

    def read(self) -> list[float]:
        reward, terminal, truncated = 0.0, False, False
        if self._over or self._action is not None:
            if self._over:
                self._state = self._reset()
            else:
                self._state, reward, terminal, truncated, _ = self._env.step(self._action)
            self._action, self._picture, self._over = None, None, bool(terminal or truncated)
            self._states += 1
            self._episodes += self._over
        return [*self._senses.numbers(self._state), float(reward), float(terminal), float(truncated)]

    def trouble(self) -> Trouble | None:
        done = self._episodes >= (self._gym.episodes or math.inf)
        return Trouble("end", "its episodes are done") if done else None

    def picture(self, shrink: int) -> np.ndarray:
        if self._picture is None:
            seen = self._senses.picture_path is not None
            image = self._senses.picture(self._state) if seen else np.array(self._env.render(), np.uint8, order="C")
            self._picture = _scaled(image, self._gym.size)
            self._picture.flags.writeable = False
        height, width, _ = self._picture.shape
        return _scaled(self._picture, (max(1, width // shrink), max(1, height // shrink)))

    def frames(self) -> list[tuple[str, int, float, bytes]]:
        if not self._filmed or self._shown == self._states:
            return []
        from critter.robot.pictures import encode

        self._shown = self._states
        return [(self.spec.cameras[0], self._states, 0.0, encode(self.picture(1)))]

    def close(self) -> None:
        self._env.close()

    def _reset(self, seed: int | None = None) -> Any:
        return self._env.reset(seed=seed)[0]

    def _make(self) -> Any:
        try:
            import gymnasium
        except ImportError:
            raise CritterError('It needs Gymnasium. In the checkout, run: pip install ".[sim]"') from None
        if self.env_id not in gymnasium.registry and ":" not in self.env_id:
            if importlib.util.find_spec("ale_py"):
                ale = importlib.import_module("ale_py")  # which registers the games
                ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)
            elif self.env_id.startswith("ALE/"):
                raise CritterError("Atari needs its package. Run: pip install ale-py")
        drawn = {"render_mode": "rgb_array"} if self._gym.pixels else {}
        if drawn and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # or pygame complains of the missing screen
        env = gymnasium.make(self.env_id, **{"disable_env_checker": True, **self._gym.make, **drawn})
        if self._gym.pixels and "rgb_array" not in env.metadata.get("render_modes", ()):
            raise CritterError("It cannot draw pictures. Leave out sim.pixels.")
        return env

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """An environment is others' code, and may raise anything at an unknown name or argument."""
        try:
            yield
        except Exception as error:
            why = str(error).partition(" was raised from the environment creator")[0] or type(error).__name__
            raise CritterError(f"Cannot make {PREFIX}{self.env_id}: {why:.400}") from None

    def _described(self) -> Spec:
        senses, acts = self._senses, self._acts
        known = [*senses.names, "reward", *acts.names]
        if unknown := next((name for name in self._gym.ranges if name not in known), None):
            raise CritterError(f"sim.ranges has '{unknown}', which is no channel or action. {suggest(unknown, known)}")
        *seen, rewards = self._survey()
        most = max(1.0, *map(abs, rewards))
        low, high = self._gym.ranges.get("reward", (-most, most))
        channels = (
            *self._channels(senses, seen),
            Channel("reward", "", low, high, kind="reward"),
            *ENDINGS,
        )
        actions = tuple(self._channels(acts, [(-1.0, 1.0)] * len(acts.names)))
        spec = Spec(PREFIX + self.env_id, channels, actions, PERIOD, turns=True)
        if not self._filmed:
            return spec
        height, width, _ = self.picture(1).shape
        return msgspec.structs.replace(spec, camera=Camera(width, height, 0.0), cameras=("front",))

    def _channels(self, flat: "Flat", guesses: Sequence[Sequence[float]]) -> Iterator[Channel]:
        for name, low, high, whole, (least, most) in zip(
            flat.names, flat.low.tolist(), flat.high.tolist(), flat.whole, guesses, strict=True
        ):
            if math.isinf(low) and math.isinf(high) and least < 0 < most:
                least, most = min(least, -most), max(most, -least)
            if whole:
                least, most = math.floor(least), math.ceil(most)
            low, high = low if low > -math.inf else min(least, high - 1e-6), high if high < math.inf else most
            low, high = self._gym.ranges.get(name, (low, high if high > low else low + 1))
            yield Channel(name, "", low, high, whole=whole)

    def _survey(self) -> list[list[float]]:
        """The range of each number, and last of the reward. It is the same for any seed, so that checkpoints fit."""
        with closing(self._make()) as env:
            env.action_space.seed(0)
            rows = [[*self._senses.numbers(env.reset(seed=0)[0]), 0.0]]
            for _ in range(_SURVEY_STEPS):
                state, reward, terminal, truncated, _ = env.step(env.action_space.sample())
                rows.append([*self._senses.numbers(state), float(reward)])
                if terminal or truncated:
                    env.reset()
        seen = np.nan_to_num(rows, posinf=0, neginf=0)
        least, most = seen.min(0), seen.max(0)
        margin = np.where(most > least, _WIDENING * (most - least), 1.0)
        margin[-1] = 0
        return [[float(f"{end:.3g}") for end in ends] for ends in zip(least - margin, most + margin, strict=True)]


def _scaled(image: np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
    if size is None or size == image.shape[1::-1]:
        return image
    import cv2

    return cv2.resize(image, size, interpolation=cv2.INTER_AREA)
