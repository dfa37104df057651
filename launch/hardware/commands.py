"""The subcommands that set up hardware. Each imports what it needs, so that help is instant."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from critter.launch.arguments import Camera, Changes, assignments, examples

app = typer.Typer()


@app.command(epilog=examples("doctor", "doctor --port /dev/ttyUSB0 --robot create2", "doctor --rig desk"))
def doctor(
    port: Annotated[list[str] | None, Option(metavar="PATH", help="Look only here. Can be repeated.")] = None,
    robot: Annotated[str | None, Option(metavar="NAME", help="What should be there.")] = None,
    camera: Camera = None,
    rig: Annotated[str | None, Option(metavar="NAME", help="Look at this rig's port and camera.")] = None,
) -> None:
    """Find ports and cameras, and check what is there without moving it."""
    from critter.launch.hardware.doctor import doctor

    raise typer.Exit(0 if doctor(port or [], robot, camera, rig) else 1)


@app.command(
    epilog=examples(
        "calibrate --port /dev/ttyACM0 --camera 0 --rig desk",
        "calibrate --port /dev/ttyACM1 --leader",
        "calibrate --port /dev/ttyACM0 --robot crawler --number-servos",
        "calibrate --port /dev/ttyUSB0 --robot create2 --rig hall",
    )
)
def calibrate(
    port: Annotated[str | None, Option(metavar="PATH", help="Default: that of the rig, if it exists.")] = None,
    rig: Annotated[str | None, Option(metavar="NAME", help="What to save it as. Default: the robot's name.")] = None,
    robot: Annotated[str | None, Option(metavar="NAME", help="so101 (the default), or any other.")] = None,
    camera: Camera = None,
    leader: Annotated[bool, Option("--leader", help="It is a leader arm.")] = False,
    again: Annotated[bool, Option("--again", help="Sweep the joints, even if they have a calibration.")] = False,
    lerobot: Annotated[Path | None, Option(metavar="FILE", help="Use this LeRobot calibration file.")] = None,
    number_servos: Annotated[bool, Option("--number-servos", help="First give new servos their ids.")] = False,
) -> None:
    """Calibrate an arm and its camera step by step, and save them as a named rig."""
    from critter.launch.hardware.calibrate import calibrate

    calibrate(port, rig, robot, camera, leader=leader, again=again, lerobot=lerobot, number=number_servos)


@app.command(epilog=examples("emulate create2", "emulate critterbot --corrupt 0.01 --at '20:unplug 2'"))
def emulate(
    device: Annotated[str, Argument(metavar="DEVICE", help="A robot's name, such as create2.")],
    seed: Annotated[int, Option(metavar="N", min=0, max=2**63 - 1, help="Seeds the world and the faults.")] = 0,
    seconds: Annotated[float | None, Option(metavar="N", help="End after this long.")] = None,
    corrupt: Annotated[float, Option(metavar="SHARE", help="Change this share of the bytes.")] = 0.0,
    lose: Annotated[float, Option(metavar="SHARE", help="Lose this share of the bytes.")] = 0.0,
    delay: Annotated[float, Option(metavar="SECONDS", help="Delay the bytes, each way.")] = 0.0,
    chatter: Annotated[float, Option(metavar="SHARE", help="Put text before this share of the messages.")] = 0.0,
    at: Annotated[list[str] | None, Option(metavar="SECONDS:ORDER", help="Such as reset. Can be repeated.")] = None,
    log: Annotated[Path | None, Option(metavar="FILE", help="Write the true state at each tick, as JSON.")] = None,
    changes: Changes = None,
) -> None:
    """Serve a device on a pty. The first line printed is its path."""
    from critter.launch.hardware.emulate import emulate

    faults = {"corrupt": corrupt, "lose": lose, "delay": delay, "chatter": chatter}
    emulate(device, seed, seconds or float("inf"), faults, assignments(changes), at or (), log)


@app.command(epilog=examples("keygen", "keygen --allow KEY"))
def keygen(
    allow: Annotated[list[str] | None, Option(metavar="KEY", help="List another machine's key.")] = None,
) -> None:
    """Make this machine's key for runs on two machines, and list the keys of others."""
    from critter.launch.remote import keys

    own = keys.make_key()
    for key in allow or ():
        keys.allow(key)
    print(f"{own}\nThat is this machine's public key. On the other machine, run:\n  critter keygen --allow {own}")
    print(f"Keys listed here: {len(keys.Keys().allowed())}. To revoke one, delete its line in {keys.allow_list()}")
