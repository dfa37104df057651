"""A serial port: locked before it is opened, never blocking, and with errors that say what to do."""

import errno
import fcntl
import grp
import hashlib
import os
import select
import termios
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil
import serial

from critter.robot.errors import CritterError

_LOCKS = Path("/tmp")  # the same for every user and every environment
_STABLE_NAMES = Path("/dev/serial/by-id")


class Port:
    """A failure of the line itself, as when its cable is pulled, is an OSError. `reopen` then tries to get it back."""

    def __init__(self, path: str, baud: int) -> None:
        self.path = path
        self._stable = stable_name(path)
        self._serial = serial.Serial(baudrate=baud, timeout=0, exclusive=True)
        self._held = ExitStack()
        self._open()

    @property
    def baud(self) -> int:
        return self._serial.baudrate

    @baud.setter
    def baud(self, baud: int) -> None:
        with _as_os_error():
            self._serial.baudrate = baud

    @property
    def is_open(self) -> bool:
        return self._serial.is_open

    def fileno(self) -> int:
        if self._fd < 0:
            raise OSError(errno.EBADF, "it is closed")
        return self._fd

    def read(self, wait: float = 0.0) -> bytes:
        """What has arrived, after waiting up to this many seconds for anything to."""
        if not select.select((self.fileno(),), (), (), wait)[0]:
            return b""
        if not (data := os.read(self._fd, 4096)):
            raise OSError(errno.EIO, "it was unplugged")
        return data

    def write(self, data: bytes) -> None:
        """In one piece, so that nothing else can come between a command and its arguments."""
        if os.write(self._fd, data) < len(data):
            raise OSError(errno.EAGAIN, "it takes no more data")

    def discard(self) -> None:
        """Forget what has arrived and not been read."""
        with _as_os_error():
            termios.tcflush(self.fileno(), termios.TCIFLUSH)

    def set_rts(self, on: bool) -> None:
        with suppress(OSError):  # a pty has no modem lines
            self._serial.rts = on

    def reopen(self) -> None:
        self.close()
        self._open()

    def close(self) -> None:
        self._fd = -1  # its number may soon be another file's
        self._held.close()

    def _open(self) -> None:
        with ExitStack() as held:
            held.enter_context(locked(self._stable))
            if users := holders(self._stable):
                raise _busy(self.path, users)
            self._serial.port = self._stable
            try:
                self._serial.open()
            except (OSError, termios.error) as error:
                raise _explained(self.path, error) from None
            held.callback(self._serial.close)
            with suppress(ValueError, NotImplementedError):  # only some adapters have it
                self._serial.set_low_latency_mode(True)
            self._fd = self._serial.fileno()
            self._held = held.pop_all()


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Keep Critter's other commands off a port. Opening it comes too late for that, since it resets an Arduino."""
    lock = _LOCKS / f"critter-{hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:16]}.lock"
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    descriptor = os.open(lock, flags if lock.exists() else flags | os.O_CREAT, 0o444)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _busy(path, holders(str(lock))) from None
        yield
    finally:
        os.close(descriptor)


def holders(path: str) -> list[str]:
    """The other processes that have a file open, as far as this user may see. A pty's own server does not count."""
    target, found = os.path.realpath(path), []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, psutil.Error):
            files = set()
            for descriptor in (folder / "fd").iterdir():
                with suppress(OSError):
                    files.add(str(descriptor.readlink()))
            serves = target.startswith("/dev/pts/") and not files.isdisjoint(("/dev/ptmx", "/dev/pts/ptmx"))
            if target in files and not serves and int(folder.name) != os.getpid():
                found.append(_describe(psutil.Process(int(folder.name))))
    return found


def stable_name(path: str) -> str:
    """A name that stays with the device when it is plugged in again, if it has one."""
    same = (str(link) for link in _STABLE_NAMES.glob("*") if link.resolve() == Path(path).resolve())
    return next(same, path)


def no_permission(path: str) -> CritterError | None:
    if os.access(path, os.R_OK | os.W_OK):
        return None
    group = Path(path).stat().st_gid
    name = next((entry.gr_name for entry in grp.getgrall() if entry.gr_gid == group), group)
    return CritterError(
        f"No permission to open {path}, which belongs to the group '{name}'. "
        f"Run `sudo usermod -aG {name} $USER`, then log in again."
    )


def is_pty(path: str) -> bool:
    return os.path.realpath(path).startswith(("/dev/pts/", "/dev/ttys"))


def _describe(process: psutil.Process) -> str:
    """One of a run's processes is named by the command that the user typed."""
    if "critter.launch.processes.worker" in process.cmdline():
        process = process.parent() or process
    command = " ".join(
        " ".join(Path(word).name if word.startswith("/") else word for word in process.cmdline()).split()
    )
    return f"process {process.pid} ({command[:100]})"


def _busy(path: str, users: list[str]) -> CritterError:
    return CritterError(f"The port {path} is busy: {' and '.join(users) or 'another program'} has it. End that first.")


def _explained(path: str, error: Exception) -> CritterError:
    number = getattr(error, "errno", None)
    if number == errno.ENOENT:
        return CritterError(f"There is no port {path}. Check the cable, and see `critter doctor` for the ports here.")
    if number == errno.EACCES and (refusal := no_permission(path)):
        return refusal
    if number in (errno.EBUSY, errno.EAGAIN):
        return _busy(path, holders(path))
    return CritterError(f"{path} is not a serial port ({error}).")


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except termios.error as error:
        raise OSError(*error.args) from None
