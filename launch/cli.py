"""The `critter` command. Each subcommand imports what it needs, so that help is instant."""

import os
import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

if TYPE_CHECKING:
    from critter.launch.runner import Session


def _examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  critter {line}" for line in lines)


app = typer.Typer(
    help="Robots that learn from their own experience, in real time, on an ordinary CPU.",
    epilog=_examples("run wall-follow --seconds 120", "predict sensors.csv --out predicted", "run --help"),
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    add_completion=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Run = Annotated[Path, Argument(metavar="RUN", help="A run folder, finished or not.")]
Out = Annotated[Path | None, Option(metavar="DIR", help="A new folder for the results. Default: one under runs/.")]
Load = Annotated[Path | None, Option(metavar="RUN", help="Start from this run's weights.")]
Frozen = Annotated[bool, Option("--frozen", help="Neither learn nor explore.")]
Model = Annotated[Path | None, Option("--model", metavar="MODEL", help="A video model that `critter train` made.")]
Changes = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Can be repeated.")]


@app.command(
    epilog=_examples(
        "run wall-follow --lockstep --out runs/learnt",
        "run wall-follow --load runs/learnt --frozen --seed 7 --seconds 60",
        "run wall-follow-pd --set wall.side=left --set sim.room=kitchen.toml",
        "run play --lockstep --out runs/play",
        "run push --model model --goal 310,240:400,260",
    )
)
def run(
    launch: Annotated[str, Argument(metavar="LAUNCH", help="A name from `critter list`, or a TOML file.")],
    robot: Annotated[str | None, Option(metavar="NAME", help="A name from `critter list`, or module:Class.")] = None,
    port: Annotated[str | None, Option(metavar="PATH", help="Drive hardware here. Without it, simulate.")] = None,
    seconds: Annotated[float | None, Option(metavar="N", help="Robot time to run for.")] = None,
    episodes: Annotated[int | None, Option(metavar="N", help="Episodes to play.")] = None,
    model: Model = None,
    goal: Annotated[
        list[str] | None,
        Option(metavar="X,Y:X,Y|FILE", help="Push one pixel to another (can be repeated), or to match a picture."),
    ] = None,
    lockstep: Annotated[bool, Option("--lockstep", help="Run on simulated time, as fast as it goes.")] = False,
    inline: Annotated[bool, Option("--inline", help="Like --lockstep, but in one process.")] = False,
    seed: Annotated[int | None, Option(metavar="N", help="Seeds the room, the noise and the learners.")] = None,
    out: Out = None,
    load: Load = None,
    frozen: Frozen = False,
    changes: Changes = None,
    clear_stop: Annotated[bool, Option("--clear-stop", help="Clear a stop that an earlier run latched.")] = False,
) -> None:
    """Run a launch file, and leave a run folder with a report."""
    from critter.launch.options import for_nodes
    from critter.launch.runner import Host, Session, prepare
    from critter.launch.schema import read_launch
    from critter.robot.messages import Stop
    from critter.robot.storage.files import new_folder

    options = {"robot": robot, "port": port, "seconds": seconds, "seed": seed, "load": load, "frozen": frozen or None}
    table = read_launch(launch)
    options |= for_nodes(table, model=model, episodes=episodes, goal=_goal(goal))
    plan = prepare(table, options | _assignments(changes), record=True)
    name = Path(launch).stem
    host: Host = "inline" if inline else "lockstep" if lockstep else "realtime"
    session = Session(plan, name, host, out or new_folder(name))
    if clear_stop:
        session.control.posts.append(Stop(clear=True))
    _show(session)


@app.command(epilog=_examples("predict sensors.csv --out predicted", "predict runs/learnt --gammas 0.9,0.99 --out far"))
def predict(
    log: Annotated[Path, Argument(metavar="LOG", help="A CSV, TSV or space-separated table, or a run folder.")],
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
    for gamma, error, baseline in zip(discounts, summary["error"], summary["persistence_error"], strict=True):
        if error is not None:
            print(f"Discount {gamma:g}: normalised error {error:.3f} (persistence gets {baseline:.3f})")
    print(f"Report: {out / 'report.html'}")


@app.command(epilog=_examples("train runs/play --out model", "train clip.mp4 --arch sna --out sna-model"))
def train(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Runs of an arm. For sna, also .npz files or videos.")],
    out: Annotated[Path, Option(metavar="MODEL", help="A new folder, or one whose training was cut short.")],
    arch: Annotated[Literal["flow", "sna"], Option(case_sensitive=False, help="The kind of model.")] = "flow",
    preset: Annotated[str | None, Option(metavar="NAME", help="flow: default or tiny. sna: tiny or published.")] = None,
    seed: Annotated[int, Option(metavar="N", min=0, max=2**63 - 1, help="Seeds the weights and the batches.")] = 0,
    device: Annotated[str | None, Option(metavar="NAME", help="cpu or cuda. Default: a GPU if there is one.")] = None,
    changes: Changes = None,
) -> None:
    """Train a video model on what an arm did."""
    from critter.launch.console.progress import progress_bar
    from critter.launch.console.scores import describe_errors
    from critter.launch.experiments.train import train

    with progress_bar() as show:
        summary = train(
            runs, out, arch=arch, preset=preset, seed=seed, set=_assignments(changes), device=device, progress=show
        )
    tested = "On held-out episodes" if summary["held_out"] else "On the same episode, since there is no other"
    print(f"Trained on {summary['actions']:,} actions in {summary['wall_seconds']:.0f} s. {tested}:")
    _print_figures(describe_errors(summary), out)


@app.command(
    "eval",
    epilog=_examples("eval push-point --model model", "eval push-pose --model model --set sim.objects=my-urdfs"),
)
def eval_(
    task: Annotated[str, Argument(metavar="TASK", help="push-point, push-pose or push-scene.")],
    model: Model = None,
    episodes: Annotated[int, Option(metavar="N", help="Each is on a new rig, with new objects.")] = 100,
    seed: Annotated[int, Option(metavar="N", help="Of the first episode. Each next one adds 1.")] = 0,
    out: Out = None,
    workers: Annotated[int | None, Option(metavar="N", help="Processes. Default: one for each core, up to 8.")] = None,
    changes: Changes = None,
) -> None:
    """Score a model on a pushing task, in simulation."""
    from critter.launch.console.progress import progress_bar
    from critter.launch.console.scores import describe_evaluation
    from critter.launch.experiments.evaluate import evaluate
    from critter.robot.storage.files import new_folder

    out, successes = out or new_folder("eval"), list[bool]()
    workers = min(os.cpu_count() or 1, 8) if workers is None else workers
    with progress_bar() as show:

        def progress(episode: dict[str, Any]) -> None:
            successes.append(episode["success"])
            show("Episodes", len(successes), episodes, f"{sum(successes)} succeeded")

        summary = evaluate(
            task,
            model,
            episodes=episodes,
            seed=seed,
            set=_assignments(changes),
            out=out,
            workers=workers,
            progress=progress,
        )
    _print_figures(describe_evaluation(summary), out)
    if summary["ended"] == "interrupted":
        raise typer.Exit(130)


@app.command(epilog=_examples("replay runs/learnt --set predictor.lam=0.5", "replay runs/learnt --launch mine.toml"))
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

    options = {"load": load, "frozen": frozen or None} | _assignments(changes)
    _show(replay_session(run, launch, options, out or new_folder("replay")))


@app.command(epilog=_examples("report runs/learnt"))
def report(run: Run) -> None:
    """Draw a run's report.html again."""
    from critter.launch.report.run import write_run_report

    print(f"Report: {write_run_report(run)}")


@app.command(epilog=_examples("export runs/learnt learnt.csv"))
def export(
    run: Run,
    out: Annotated[Path, Argument(metavar="OUT", help="A new file.")],
    format: Annotated[Literal["csv"], Option(case_sensitive=False, help="A row for each observation.")] = "csv",
) -> None:
    """Convert a recording to CSV."""
    from critter.launch.export import export_csv

    print(f"Wrote {export_csv(run, out):,} rows to {out}")


@app.command(epilog=_examples("emulate create2", "emulate critterbot --corrupt 0.01 --at '20:unplug 2'"))
def emulate(
    device: Annotated[str, Argument(metavar="DEVICE", help="critterbot, create2 or so101.")],
    seed: Annotated[int, Option(metavar="N", min=0, max=2**63 - 1, help="Seeds the world and the faults.")] = 0,
    seconds: Annotated[float | None, Option(metavar="N", help="End after this long.")] = None,
    corrupt: Annotated[float, Option(metavar="SHARE", help="Change this share of the bytes.")] = 0.0,
    lose: Annotated[float, Option(metavar="SHARE", help="Lose this share of the bytes.")] = 0.0,
    delay: Annotated[float, Option(metavar="SECONDS", help="Delay the bytes, each way.")] = 0.0,
    chatter: Annotated[float, Option(metavar="SHARE", help="Put text before this share of the messages.")] = 0.0,
    at: Annotated[
        list[str] | None, Option(metavar="SECONDS:ORDER", help="Such as reset or unplug. Repeatable.")
    ] = None,
    log: Annotated[Path | None, Option(metavar="FILE", help="Write the true state at each tick, as JSON.")] = None,
    changes: Changes = None,
) -> None:
    """Serve a device on a pty. The first line printed is its path."""
    from critter.launch.hardware.emulate import emulate

    faults = {"corrupt": corrupt, "lose": lose, "delay": delay, "chatter": chatter}
    emulate(device, seed, seconds or float("inf"), faults, _assignments(changes), at or (), log)


@app.command("list", epilog=_examples("list"))
def list_() -> None:
    """List the bundled launch files, robots and nodes."""
    from critter.launch.catalogue import descriptions

    for heading, entries in descriptions().items():
        print(heading)
        for name, description in entries.items():
            print(f"  {name:16}{description}")
    print("Your own robot or node is named as module:Class.")


def _assignments(changes: list[str] | None) -> dict[str, Any]:
    from critter.launch.schema import parse_assignment

    return dict(map(parse_assignment, changes or ()))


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
        _print_figures(describe_scores(summary), result.folder)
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
