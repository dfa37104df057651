"""Finding out what is on a port, without moving it."""

from critter.firmware_bridge.crawler.driver import Caterpillar, Crawler
from critter.firmware_bridge.create2.driver import Create2
from critter.firmware_bridge.critterbot.driver import Critterbot
from critter.firmware_bridge.device import Device, Exam
from critter.firmware_bridge.port import Port
from critter.firmware_bridge.so101.driver import So101

_IN_TURN: tuple[type[Device], ...] = (Critterbot, Create2, Caterpillar, Crawler, So101)
"""A Critterbot is found by listening, and any byte would hold a Mega in its bootloader, so it comes first. A Create 2
has no checksum, and might take bytes at another baud rate for a command, so it is ruled out next.
A crawler is known only by its rig, since any other bus of servos may be an arm with a loose cable."""


def identify(port: Port, but: type[Device] | None = None) -> Exam | None:
    for kind in _IN_TURN:
        if not (but and issubclass(but, kind)):
            port.baud = kind.baud
            port.discard()
            if exam := kind.examine(port):
                return exam
    return None
