"""What every robot at the end of a serial line shares: its port, its camera, and riding out a lost link."""

import math
import time
from collections import Counter
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

import msgspec
import numpy as np

from critter.firmware_bridge.port import Port
from critter.firmware_bridge.rigs import SavedRig, read_rig
from critter.robot import limits
from critter.robot.errors import CritterError
from critter.robot.messages import COMMAND_TIMEOUT
from critter.robot.settings import Count, Positive, Settings
from critter.robot.spec import Robot, Trouble

if TYPE_CHECKING:
    from critter.firmware_bridge.camera import Webcam

_STALE_SECONDS = 0.2
"""Older readings are missing ones."""
_FIRST_SECONDS = 0.08
"""For which the very first reading is waited for, so that a recording does not begin with a hole."""
_GREET_AGAIN_SECONDS = 0.5
_Name = Annotated[str, msgspec.Meta(pattern=r"^(?!goal$|imagined$|readings$)[A-Za-z]\w{0,31}$")]
_Side = Annotated[int, msgspec.Meta(ge=64, le=4096)]


class DeviceSettings(Settings, frozen=True):
    port: str = ""
    rig: str | None = None
    """A name that `critter calibrate` saved, or the path of its file."""
    camera: str | Count | None = None
    """An index, a device's path, a stream's address, a video file, or "none". By default, the rig's."""
    cameras: Annotated[dict[_Name, str | Count], msgspec.Meta(max_length=limits.CAMERAS)] = {}
    """More, by name. `camera` is "front"."""
    rate: Annotated[float, msgspec.Meta(ge=20, le=200)] | None = None
    """Readings a second, of a device that is polled."""
    camera_size: tuple[_Side, _Side] = (640, 480)
    camera_latency: Annotated[float, msgspec.Meta(ge=0, le=2)] = 0.15
    """The most seconds from an exposure to its frame's arrival."""
    reconnect_seconds: Positive = 10.0
    """How long a lost link may stay lost before the run fails."""


class NotThereError(CritterError):
    """Nothing on the port answers as this kind of device."""


class RestartedError(Exception):
    """The device has lost its state, as after a reset, and must be greeted again."""


class Exam(NamedTuple):
    """What `critter doctor` found on a port."""

    robot: str
    description: str
    rate: float
    """Whole readings a second."""
    latency: float
    """Seconds from a request to its answer."""
    problems: list[str]


class Device(Robot):
    """A subclass speaks the protocol. Only `greet`, `examine` and `part` may wait for long.

    While the link is lost, readings are NaN, the gate is paused, and a thread tries to greet the device again.
    """

    Settings = DeviceSettings
    title: ClassVar[str]
    """As in "a Create 2"."""
    baud: ClassVar[int]
    polled: ClassVar[bool] = False
    port: Port

    def __init__(self, settings: DeviceSettings, seed: int) -> None:
        super().__init__(settings, seed)
        if settings.rate:
            if not self.polled:
                raise CritterError(f"{self.title.capitalize()} sends at its own rate. Leave out device.rate.")
            self.spec = msgspec.structs.replace(self.spec, period=1 / settings.rate)
        self.counts: Counter[str] = Counter()
        """For the summary: frames, and each way of losing one."""
        self._cameras: dict[str, Webcam] = {}
        self._greeting: Future[None] | None = None
        self._heard = self._asked = self._greeted = self._lost_at = -math.inf
        self._why_lost = ""

    @classmethod
    def examine(cls, port: Port) -> Exam | None:
        """Identify and measure this kind of device without moving it. None if it is not what is on the port."""
        raise NotImplementedError

    @classmethod
    def not_there(cls, port: Port, error: NotThereError) -> CritterError:
        """Says what is on the port instead."""
        from critter.firmware_bridge.identify import identify  # it imports every driver

        if other := identify(port, but=cls):
            return CritterError(
                f"{port.path} is not {cls.title}, but {other.description}. Use --robot {other.robot}, or another port."
            )
        return CritterError(f"Nothing on {port.path} answers as {cls.title}. {error}")

    def greet(self) -> None:
        """Make sure of what is there, with its motors stopped, and have it ready for `sense`. Or raise CritterError."""
        raise NotImplementedError

    def sense(self) -> np.ndarray | None:
        """A value for each channel, or None if nothing new has come."""
        raise NotImplementedError

    def drive(self, action: np.ndarray) -> None:
        raise NotImplementedError

    def halt(self) -> None:
        raise NotImplementedError

    def part(self) -> None:
        """Last words to the device, after `halt`."""

    def let_go(self) -> None:
        """The port has gone. Close any copy of its descriptor, or the device cannot get its old name back."""

    def complaint(self) -> Trouble | None:
        """What the device's newest readings call for."""
        return None

    def silence(self) -> str:
        """Why there are no readings."""
        return f"{self.spec.name} is not answering on {self.settings.port}"

    def rig(self) -> SavedRig | None:
        """Once it has been greeted."""
        return read_rig(self.settings.rig) if self.settings.rig else None

    def open(self) -> None:
        with ExitStack() as held:
            self.port = Port(self.settings.port, self.baud)
            held.callback(self.port.close)
            self._greet_first()
            held.callback(self._part)
            self._open_cameras(held)
            self._greeter = held.enter_context(ThreadPoolExecutor(1))
            self._values = self._missing = np.full(len(self.spec.channels), np.nan)
            self._held = held.pop_all()

    def read(self) -> np.ndarray:
        now = time.monotonic()
        if self._greeting and not self._greeted_again(self._greeting, now):
            return self._missing
        try:
            if now - self._asked > _STALE_SECONDS:  # this process was starting or frozen, so all that waits is old
                self.port.discard()
                self._greeted = now
            first, self._asked = self._asked < 0, now
            while (values := self.sense()) is None and first and time.monotonic() - now < _FIRST_SECONDS:
                time.sleep(0.001)
            if values is not None:
                self._values, self._heard, self._why_lost = values, now, ""
            elif now - max(self._heard, self._greeted) > _GREET_AGAIN_SECONDS:
                self._lose(self.silence(), reopen=False)
        except RestartedError as error:
            self.counts["resets"] += 1
            self._lose(str(error), reopen=False)
        except OSError:
            self._unplugged()
        return self._values if self._live(now) else self._missing

    def write(self, action: np.ndarray) -> None:
        """Never on old readings: this process may have been frozen since the action was chosen."""
        if not self._live(time.monotonic(), COMMAND_TIMEOUT):
            return self.stop()
        try:
            self.drive(action)
        except OSError:
            self._unplugged()

    def stop(self) -> None:
        if not self._greeting:
            try:
                self.halt()
            except OSError:
                self._unplugged()

    def trouble(self) -> Trouble | None:
        if not self._live(self._asked):
            waiting = not self._why_lost and self._asked - self._greeted < _STALE_SECONDS
            return None if waiting else Trouble("pause", self._why_lost or self.silence())
        blind = (camera.trouble(needed=bool(self.spec.arm)) for camera in self._cameras.values())
        return self.complaint() or next(filter(None, blind), None)

    def picture(self, shrink: int) -> np.ndarray | None:
        image, self.picture_age = self._cameras[self.spec.cameras[0]].picture(shrink)
        return image

    def frames(self) -> list[tuple[str, int, float, bytes]]:
        filmed = [(name, *frame) for name, camera in self._cameras.items() for frame in camera.frames()]
        now = time.monotonic()
        return [(name, number, now - captured, data) for name, number, captured, data in filmed]

    def link_counts(self) -> dict[str, Any]:
        seen = {f"{name}_{key}": n for name, camera in self._cameras.items() for key, n in camera.counts().items()}
        return dict(self.counts) | seen

    def close(self) -> None:
        self._held.close()

    def _open_cameras(self, held: ExitStack) -> None:
        settings, rig = self.settings, self.rig()
        front = rig.camera if rig and settings.camera is None else settings.camera
        for name, source in ({"front": front} | settings.cameras).items():
            if source is not None and source != "none":
                from critter.firmware_bridge.camera import Webcam  # a robot with no camera need not load OpenCV

                self._cameras[name] = Webcam(source, settings.camera_size, settings.camera_latency)
                held.callback(self._cameras[name].close)
        for first in list(self._cameras.values())[:1]:
            self.spec = msgspec.structs.replace(self.spec, camera=first.spec, cameras=tuple(self._cameras))

    def _live(self, now: float, within: float = _STALE_SECONDS) -> bool:
        return not self._greeting and not self._why_lost and now - self._heard <= within

    def _greet_first(self) -> None:
        try:
            self.greet()
        except NotThereError as error:
            raise self.not_there(self.port, error) from None
        except OSError as error:
            raise CritterError(f"Lost {self.port.path} while greeting it: {error.strerror}.") from None

    def _part(self) -> None:
        with suppress(OSError, CritterError):  # the link is lost, which has been said
            self.part()

    def _unplugged(self) -> None:
        self._lose(f"the port {self.settings.port} has gone", reopen=True)

    def _lose(self, why: str, reopen: bool) -> None:
        if not self._why_lost:
            self.counts["outages"] += 1
            self._lost_at = time.monotonic()
        self._why_lost = why
        self._greeting = self._greeter.submit(self._greet_again, reopen)

    def _greet_again(self, reopen: bool) -> None:
        """In the thread."""
        if reopen:
            self.let_go()
            self.port.close()
            time.sleep(0.05)
            self.port.reopen()
        self.greet()

    def _greeted_again(self, greeting: Future[None], now: float) -> bool:
        if not greeting.done():
            return False
        error, self._greeting = greeting.exception(), None
        if error and not isinstance(error, OSError | CritterError):
            raise error
        if now - self._lost_at > self.settings.reconnect_seconds and (error or self._greeted > self._lost_at):
            raise CritterError(
                f"The link was lost for over {self.settings.reconnect_seconds:g} s: {self._why_lost}. "
                f"{f'{error} ' if isinstance(error, CritterError) else ''}"
                f"Check its cable and power, and try `critter doctor --port {self.settings.port}`."
            )
        if error:
            self._lose(self._why_lost, reopen=isinstance(error, OSError) or not self.port.is_open)
        else:
            self._greeted = now
        return not error
