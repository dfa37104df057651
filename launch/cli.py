"""The `critter` command. Each subcommand imports what it needs, so that help is instant."""

import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from critter.launch.arguments import Changes, Ray, Workers, assignments, examples
from critter.launch.batch import commands as batch
from critter.launch.data import commands as data
from critter.launch.hardware import commands as hardware
from critter.launch.reproduce import commands as reproduce
from critter.launch.teaching import commands as teaching

if TYPE_CHECKING:
    from critter.launch.runner import Session


app = typer.Typer(
    help="Robots that learn from their own experience, in real time, on an ordinary CPU.",
    epilog=examples("run wall-follow --seconds 120", "predict sensors.csv --out predicted", "run --help"),
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.add_typer(batch.app)
app.add_typer(data.app)
app.add_typer(hardware.app)
app.add_typer(reproduce.app)
app.add_typer(teaching.app)

Run = Annotated[Path, Argument(metavar="RUN", help="A run folder, finished or not.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="A new folder for the results. Default: one under runs/.")]
Load = Annotated[Path | None, Option(metavar="RUN", help="Start from this run's weights.")]
Frozen = Annotated[bool, Option("--frozen", help="Neither learn nor explore.")]
Model = Annotated[Path | None, Option("--model", metavar="MODEL", help="What `train`, `imitate` or `distil` made.")]


@app.command(
    epilog=examples(
        "run wall-follow --lockstep --out runs/learnt",
        "run wall-follow --load runs/learnt --frozen --seed 7 --seconds 60",
        "run wall-follow-pd --set wall.side=left --set sim.room=kitchen.toml",
        "run play --lockstep --out runs/play",
        "run push --model model --goal 310,240:400,260",
        "run teleop --robot so101 --dataset blocks --task 'Push the block'",
        "run wall-follow --robot create2 --port /dev/ttyUSB0",
        "run wall-follow --robot create2 --port /dev/ttyUSB0 --listen 7753   # on the robot",
        "run wall-follow --connect robot.local                               # on a laptop",
    )
)
def run(
    launch: Annotated[str, Argument(metavar="LAUNCH", help="A name from `critter list`, or a TOML file.")],
    robot: Annotated[str | None, Option(metavar="NAME", help="A name from `critter list`, or module:Class.")] = None,
    port: Annotated[str | None, Option(metavar="PATH", help="Drive hardware here. Without it, simulate.")] = None,
    rig: Annotated[str | None, Option(metavar="NAME", help="Drive the hardware that `calibrate` saved.")] = None,
    camera: Annotated[
        list[str] | None, Option(metavar="[NAME=]SOURCE", help="An index, path, stream or video. Can be repeated.")
    ] = None,
    leader: Annotated[str | None, Option(metavar="PATH", help="The port of an SO-101 leader arm.")] = None,
    seconds: Annotated[float | None, Option(metavar="N", help="Robot time to run for.")] = None,
    episodes: Annotated[int | None, Option(metavar="N", help="Episodes to play, or to record.")] = None,
    model: Model = None,
    goal: Annotated[
        list[str] | None,
        Option(metavar="X,Y:X,Y|FILE", help="Push one pixel to another (can be repeated), or to match a picture."),
    ] = None,
    lockstep: Annotated[bool, Option("--lockstep", help="Run on simulated time, as fast as it goes.")] = False,
    inline: Annotated[bool, Option("--inline", help="Like --lockstep, but in one process.")] = False,
    seed: Annotated[int | None, Option(metavar="N", help="Seeds the room, the noise and the learners.")] = None,
    out: Out = None,
    dataset: Annotated[Path | None, Option(metavar="DIR", help="Add this run to a folder of runs.")] = None,
    task: Annotated[str, Option(metavar="TEXT", help="What the episodes show.")] = "",
    dashboard: Annotated[int, Option(metavar="PORT", min=0, max=65535, help="Default: any that is free.")] = 0,
    no_dashboard: Annotated[bool, Option("--no-dashboard", help="Serve none.")] = False,
    no_report: Annotated[bool, Option("--no-report", help="Leave the report to `critter report`.")] = False,
    load: Load = None,
    frozen: Frozen = False,
    changes: Changes = None,
    clear_stop: Annotated[bool, Option("--clear-stop", help="Clear a stop that an earlier run latched.")] = False,
    listen: Annotated[str | None, Option(metavar="[HOST:]PORT", help="Be the robot's side of two machines.")] = None,
    connect: Annotated[str | None, Option(metavar="HOST[:PORT]", help="Be the operator's side, and learn.")] = None,
    unattended: Annotated[bool, Option("--unattended", help="Drive on while the operator's side is away.")] = False,
    workers: Annotated[int | None, Option(metavar="N", help="Share simulated play out, to a folder of runs.")] = None,
    ray: Ray = None,
) -> None:
    """Run a launch file, and leave a run folder with a report."""
    from critter.launch.desk.collecting import Desks
    from critter.launch.options import add_leader, for_nodes, for_robot
    from critter.launch.runner import Host, Session, prepare
    from critter.launch.schema import launch_digest, read_launch
    from critter.robot.messages import Stop
    from critter.robot.storage.files import new_folder

    host: Host = "inline" if inline else "lockstep" if lockstep else "realtime"
    if (listen and connect) or ((listen or connect) and host != "realtime"):
        raise typer.BadParameter("give only one of --listen, --connect, --lockstep and --inline")
    if unattended and not listen:
        raise typer.BadParameter("it goes with --listen, on the robot's side", param_hint="--unattended")
    if dataset and (out or connect):
        raise typer.BadParameter("it takes the place of --out, on the robot's machine", param_hint="--dataset")
    if host != "realtime" and (dataset or task or leader or dashboard):
        raise typer.BadParameter("--dataset, --task, --leader and --dashboard need real time")
    table, name, desks = read_launch(launch), Path(launch).stem, Desks(task, dataset)
    if leader and not connect:
        add_leader(table, leader)
    if camera and not (port or rig or connect or "port" in table):
        raise typer.BadParameter("it goes with --port or --rig", param_hint="--camera")
    options = {"seconds": seconds, "seed": seed, "load": load, "frozen": frozen or None}
    options |= {} if connect else for_robot(robot, port, rig, camera or ()) | desks.changes()
    options |= for_nodes(table, robot=robot, model=model, episodes=episodes, goal=_goal(goal)) | assignments(changes)
    out, posts = out or desks.folder or new_folder(name), [Stop(clear=True)] * clear_stop
    if workers is not None or ray:
        if listen or connect or dataset or leader:
            raise typer.BadParameter("it goes with simulated play alone", param_hint="--workers")
        return _play_in_pieces(launch, options, out, workers, ray)
    runs: Iterator[Session]
    tell = partial(print, flush=True)
    with ExitStack() as stack:
        if connect:
            from critter.launch.remote.operating import sessions

            runs = stack.enter_context(closing(sessions(launch, connect, options, out, tell)))
        elif listen:
            from critter.launch.remote.robot_end import RobotEnd

            plan = prepare(table, options, record=True, side="robot")
            bridge = stack.enter_context(closing(RobotEnd(listen, launch_digest(launch), unattended, out)))
            runs = iter([Session(plan, name, host, out, bridge)])
        else:
            runs = iter([Session(prepare(table, options, record=True), name, host, out)])
        if host == "realtime" and not (listen or no_dashboard):
            desks.serve(dashboard, stack, tell)
        for session in runs:
            if host == "realtime":
                desks.seat(session)
            session.report = not no_report
            session.control.posts.extend(posts)
            posts.clear()
            _show(session)


@app.command(epilog=examples("predict sensors.csv --out predicted", "predict runs/learnt --gammas 0.9,0.99 --out far"))
def predict(
    log: Annotated[Path, Argument(metavar="LOG", help="A table, a run, a folder of runs or a LeRobot dataset.")],
    out: Out = None,
    gammas: Annotated[str, Option(metavar="G,G,...", help="Discounts for each row.")] = "0,0.8,0.95,0.9875",
    columns: Annotated[str | None, Option(metavar="A,B,...", help="Use only these columns.")] = None,
    decimal: Annotated[Literal[".", ","] | None, Option(help="The decimal mark, if the file leaves doubt.")] = None,
) -> None:
    """Learn to predict every column of a table or recording."""
    from critter.launch.console.progress import progress_bar
    from critter.launch.experiments.predict import predict
    from critter.robot.storage.files import new_folder

    try:
        discounts = [float(gamma) for gamma in gammas.split(",")]
    except ValueError:
        raise typer.BadParameter("give numbers between commas, as in 0.9,0.99", param_hint="--gammas") from None
    names = [name.strip() for name in columns.split(",")] if columns else []
    out = out or new_folder("predict")
    with progress_bar(" rows") as show:
        summary = predict(log, out, discounts, names, decimal, lambda done, total: show("Learning", done, total, ""))
    for note in summary["notes"]:
        print(note)
    errors = (summary[key] for key in ("error", "persistence_error", "mean_error"))
    for gamma, error, same, mean in zip(discounts, *errors, strict=True):
        if error is not None:
            print(
                f"Discount {gamma:g}: normalised error {error:.3f} (persistence gets {same:.3f}, the mean {mean:.3f})"
            )
    print(f"Report: {out / 'report.html'}")


@app.command(epilog=examples("train runs/play --out model", "train datasets/cubes --out sna-model"))
def train(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Runs, LeRobot datasets, videos, or folders of them.")],
    out: Annotated[Path, Option(metavar="MODEL", help="A new folder, or one whose training was cut short.")],
    arch: Annotated[
        Literal["flow", "sna"] | None, Option(case_sensitive=False, help="Default: flow for pushes, or else sna.")
    ] = None,
    preset: Annotated[str | None, Option(metavar="NAME", help="flow: default or tiny. sna: tiny or published.")] = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**63 - 1, help="Seeds the weights and the batches.")] = 0,
    device: Annotated[str | None, Option(metavar="NAME", help="cpu or cuda. Default: a GPU if there is one.")] = None,
    camera: Annotated[str | None, Option(metavar="NAME", help="Of episodes with video. Default: the first.")] = None,
    fps: Annotated[float | None, Option(metavar="N", help="Of their pictures, take N a second. Default: 10.")] = None,
    include: data.Include = None,
    changes: Changes = None,
) -> None:
    """Train a video model on what an arm did."""
    from critter.launch.console.progress import progress_bar
    from critter.launch.console.scores import describe_errors
    from critter.launch.experiments.train import train

    options: dict[str, Any] = {"camera": camera, "fps": fps, "include": data.words(include), "device": device}
    with progress_bar() as show:
        summary = train(
            runs, out, arch=arch, preset=preset, seed=seed, set=assignments(changes), progress=show, **options
        )
    for note in summary["notes"]:
        print(note)
    tested = "On held-out episodes" if summary["held_out"] else "On the same episode, since there is no other"
    print(f"Trained on {summary['actions']:,} actions in {summary['wall_seconds']:.0f} s. {tested}:")
    _print_figures(describe_errors(summary), out)


@app.command(
    "eval",
    epilog=examples("eval push-point --model model", "eval push-pose --model model --set sim.objects=my-urdfs"),
)
def eval_(
    task: Annotated[str, Argument(metavar="TASK", help="push-point, push-pose, push-scene or pusht.")],
    model: Model = None,
    planner: Annotated[str | None, Option(metavar="MODULE:CLASS", help="Score your own planner.")] = None,
    episodes: Annotated[int, Option(metavar="N", help="Each is on a new rig, with new objects.")] = 100,
    seed: Annotated[int, Option(metavar="N", help="Of the first episode. Each next one adds 1.")] = 0,
    out: Out = None,
    workers: Workers = None,
    ray: Ray = None,
    changes: Changes = None,
) -> None:
    """Score a model on a pushing task, in simulation."""
    from critter.launch.console.progress import progress_bar
    from critter.launch.console.scores import describe_evaluation
    from critter.launch.experiments.evaluate import evaluate
    from critter.robot.storage.files import new_folder

    out, successes = out or new_folder("eval"), list[bool]()
    with progress_bar() as show:

        def progress(episode: dict[str, Any]) -> None:
            successes.append(episode["success"])
            show("Episodes", len(successes), episodes, f"{sum(successes)} succeeded")

        summary = evaluate(
            task,
            model,
            planner=planner,
            episodes=episodes,
            seed=seed,
            set=assignments(changes),
            out=out,
            workers=workers,
            ray=ray,
            progress=progress,
        )
    _print_figures(describe_evaluation(summary), out)
    if summary["ended"] == "interrupted":
        raise typer.Exit(130)


@app.command(epilog=examples("replay runs/learnt --set predictor.lam=0.5", "replay runs/learnt --launch mine.toml"))
def replay(
    run: Run,
    launch: Annotated[str | None, Option(metavar="FILE", help="Use these nodes instead of the run's own.")] = None,
    out: Out = None,
    load: Load = None,
    frozen: Frozen = False,
    changes: Changes = None,
) -> None:
    """Feed a recording to nodes again, into a new run folder."""
    from critter.launch.experiments.replay import replay_session
    from critter.robot.storage.files import new_folder

    options = {"load": load, "frozen": frozen or None} | assignments(changes)
    _show(replay_session(run, launch, options, out or new_folder("replay")))


@app.command(epilog=examples("view runs/learnt", "view blocks --dashboard 8080"))
def view(
    run: Annotated[Path, Argument(metavar="RUN", help="A run folder, or a dataset.")],
    dashboard: Annotated[int, Option(metavar="PORT", min=0, max=65535, help="Default: any that is free.")] = 0,
) -> None:
    """Open a finished run in the dashboard, with a time slider."""
    from critter.launch.desk.finished import view

    view(run, dashboard, partial(print, flush=True))


@app.command(epilog=examples("report runs/learnt"))
def report(run: Run) -> None:
    """Draw a run's report.html again."""
    from critter.launch.report.run import write_run_report

    print(f"Report: {write_run_report(run)}")


@app.command("list", epilog=examples("list"))
def list_() -> None:
    """List the bundled launch files, robots and nodes."""
    from critter.launch.catalogue import descriptions

    for heading, entries in descriptions().items():
        print(heading)
        for name, description in entries.items():
            print(f"  {name:16}{description}")
    print("Your own robot or node is named as module:Class.")


def _play_in_pieces(launch: str, options: dict[str, Any], out: Path, workers: int | None, ray: str | None) -> None:
    from critter.launch.batch.pieces import play_in_pieces
    from critter.launch.console.progress import progress_bar

    with progress_bar() as show:
        pushes = play_in_pieces(launch, options, out, workers, ray, lambda n, of: show("Pieces", n, of, ""))
    print(f"Made {pushes:,} pushes. Runs: {out}")


def _goal(texts: list[str] | None) -> str | list[list[float]] | None:
    if not texts:
        return None
    if len(texts) == 1 and (Path(texts[0]).is_file() or re.search(r"[A-Za-z]", texts[0])):
        return texts[0]
    pixels = [[float(number) for number in re.findall(r"-?\d+(?:\.\d+)?", text)] for text in texts]
    if any(len(pair) != 4 for pair in pixels):
        raise typer.BadParameter("give one picture, or pairs of pixels such as 310,240:400,260", param_hint="--goal")
    return pixels


def _print_figures(figures: dict[str, str], folder: Path | None) -> None:
    for label, value in figures.items():
        print(f"  {value:>9}  {label}")
    if folder:
        print(f"Report: {folder / 'report.html'}", flush=True)


def _show(session: "Session") -> None:
    from critter.launch.console.scores import describe_scores
    from critter.launch.console.terminal import Terminal

    with Terminal(session).showing():
        result = session.run()
    summary = result.summary
    with suppress(OSError):  # the terminal may have closed
        print(f"{summary['ended'].capitalize()} after {summary['seconds']:g} robot-seconds.")
        _print_figures(describe_scores(summary), result.folder if session.report else None)
        if result.folder and not session.report:
            print(f"Run: {result.folder}")
    if summary["ended"] == "interrupted":
        raise typer.Exit(128 + (session.signal or 15))
    if any(node.get("outcome") == "gave up" for node in summary["nodes"].values()):
        raise typer.Exit(3)


def main() -> None:
    """Errors that are the user's to fix take a line or two. Only a crash shows a traceback."""
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="critter", standalone_mode=False)
    except typer.Abort:
        status = 130
    except Exception as error:
        from critter.robot.errors import CritterError

        if hasattr(error, "format_message"):  # one of the parser's usage errors
            known = typer.main.get_group(app).commands
            command = " ".join(["critter", *(word for word in sys.argv[1:2] if word in known)])
            message, status = f"{error.format_message()}\nSee `{command} --help`.", 2
        elif isinstance(error, CritterError):
            print(getattr(error, "traceback", ""), end="", file=sys.stderr)
            message, status = str(error), 1
        elif isinstance(error, OSError) and error.filename and not hasattr(error, "__notes__"):
            message, status = f"Cannot use {error.filename}: {error.strerror}.", 1
        else:
            raise
        print(f"Error: {message}", file=sys.stderr)
    sys.exit(status or 0)
