"""Host CPU for one read and one write of six servos: our whole driver, against feetech-servo-sdk, on one emulator.

The SDK does the least that it can: it reads positions alone, and converts nothing. Our driver also reads load, voltage,
temperature, torque and status, checks them, and converts both ways. Both are paced at 50 Hz, as in a run.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import scservo_sdk as sdk
from common import scratch
from rigs import driven, emulated

from critter.firmware_bridge.so101 import SERVOS, SPEC
from critter.firmware_bridge.so101.driver import So101

ROUNDS, CYCLES = 5, 150
Cycle = Callable[[], None]


@contextmanager
def ours(port: str) -> Iterator[Cycle]:
    with driven(So101, port) as arm:
        robot, goal = arm.robot, arm.robot.read()[:6]

        def cycle() -> None:
            robot.read()
            robot.write(goal)

        yield cycle


@contextmanager
def theirs(port: str) -> Iterator[Cycle]:
    line, handler = sdk.PortHandler(port), sdk.PacketHandler(0)
    line.openPort()
    reader, writer = sdk.GroupSyncRead(line, handler, 56, 2), sdk.GroupSyncWrite(line, handler, 42, 2)
    for servo in SERVOS:
        reader.addParam(servo)
    reader.txRxPacket()
    goals = {servo: reader.getData(servo, 56, 2) for servo in SERVOS}

    def cycle() -> None:
        if reader.txRxPacket() == sdk.COMM_SUCCESS:
            for servo in SERVOS:
                reader.getData(servo, 56, 2)
        writer.clearParam()
        for servo, goal in goals.items():
            writer.addParam(servo, [sdk.SCS_LOBYTE(goal), sdk.SCS_HIBYTE(goal)])
        writer.txPacket()

    yield cycle
    line.closePort()


def microseconds(cycle: Cycle) -> list[float]:
    spent = []
    for _ in range(CYCLES):
        began = time.thread_time()
        cycle()
        spent.append(1e6 * (time.thread_time() - began))
        time.sleep(SPEC.period)
    return spent


if __name__ == "__main__":
    for delay, label in ((0, "An emulator that answers at once"), (0.0005, "With 1 ms there and back, as over USB")):
        spent: dict[str, list[float]] = {"ours": [], "theirs": []}
        with scratch(), emulated("so101", "--delay", delay) as robot:
            for _ in range(ROUNDS):
                for client in (ours, theirs):
                    with client(robot.port) as cycle:
                        spent[client.__name__] += microseconds(cycle)
        for name, average in (("mean", statistics.mean), ("median", statistics.median)):
            we, they = (average(times) for times in spent.values())
            print(f"{label}, {name}: {we:.0f} us against {they:.0f} us, or {we / they:.2f} of the SDK's")
