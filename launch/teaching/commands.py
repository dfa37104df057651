"""The subcommands that learn from people and planners, and judge a policy. Each imports what it needs."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from critter.launch.arguments import Changes, assignments, examples
from critter.launch.data.commands import words as split
from critter.launch.teaching import words

app = typer.Typer()

Policy = Annotated[Path, Option(metavar="POLICY", help="A new folder for the policy.")]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**63 - 1, help="Seeds all that is random.")]


@app.command(
    epilog=examples(
        "imitate runs/driven --out policy",
        "imitate runs/driven runs/corrected --out better",
        "imitate runs/driven --infer-reward --out wanted",
    )
)
def imitate(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Runs, folders of runs, or LeRobot datasets.")],
    out: Policy,
    sources: Annotated[
        list[str] | None, Option("--from", metavar="teleop,policy,reflex,idle", help="Whose steps. Default: teleop.")
    ] = None,
    channels: Annotated[
        list[str] | None, Option(metavar="A,B,...", help="Channels or kinds to read. Default: those that help.")
    ] = None,
    camera: Annotated[str | None, Option(metavar="NAME", help="Also read where things are in its pictures.")] = None,
    include: Annotated[
        list[str] | None, Option(metavar="failure|discarded|cut-short", help="Take these episodes too.")
    ] = None,
    robot: Annotated[
        str | None, Option(metavar="NAME", help="If the data do not say, or it is your own class.")
    ] = None,
    goal: Annotated[
        list[str] | None, Option(metavar="FORMULA", help="A reward that the person may have sought. Give several.")
    ] = None,
    infer_reward: Annotated[bool, Option("--infer-reward", help="Find a reward, by inverse RL.")] = False,
    term: Annotated[
        list[str] | None, Option(metavar="FORMULA", help="Build that reward from these. Can be repeated.")
    ] = None,
    seed: Seed = 0,
    changes: Changes = None,
) -> None:
    """Clone a policy from what a person did, and from their takeovers."""
    from critter.launch.teaching.imitate import PURSUIT, imitate

    summary = imitate(
        runs,
        out,
        sources=split(sources) or ["teleop"],
        channels=split(channels),
        camera=camera,
        include=split(include),
        robot=robot,
        goals=goal or (),
        terms=term or (() if infer_reward else None),
        seed=seed,
        set=assignments(changes),
    )
    print(*words.imitation_notes(summary), *words.imitation_warnings(summary), sep="\n")
    _show(words.imitation(summary) | {g["goal"]: f"{g['probability']:.0%}" for g in summary.get("goals", ())})
    if "reward" in summary:
        print(f"Reward: {summary['reward']}\nPursue it: {shlex.join(['critter', 'run', str(out / PURSUIT)])}")
    _finish(out, "imitate", robot or summary["robot"] or "ROBOT")


@app.command(epilog=examples("distil model --out fast", "distil runs/crawl --out planned"))
def distil(
    teacher: Annotated[
        list[Path], Argument(metavar="MODEL|RUN...", help="A video model, to push. Or runs, to learn a model from.")
    ],
    out: Policy,
    labels: Annotated[int, Option(metavar="N", help="Plans to learn from.")] = 3000,
    rounds: Annotated[int, Option(metavar="N", help="After the first, the pupil chooses where they are made.")] = 4,
    seed: Seed = 0,
    changes: Changes = None,
) -> None:
    """Turn a slow planner into a fast policy: the pushing planner, or UCT."""
    from critter.launch.console.progress import progress_bar
    from critter.launch.teaching.distil import distil

    with progress_bar() as show:
        summary = distil(teacher, out, labels=labels, rounds=rounds, seed=seed, set=assignments(changes), progress=show)
    _show(words.distillation(summary))
    _finish(out, summary["launch"], summary["robot"])


@app.command(
    epilog=examples("assess runs/learnt runs/explored", "assess policy runs/explored --reward 'rate(distance)'")
)
def assess(
    policy: Annotated[str, Argument(metavar="POLICY", help="A learner's run folder, a clone, or a launch file.")],
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Logs of a policy that explored.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="A new folder. Default: one under runs/.")] = None,
    reward: Annotated[str | None, Option(metavar="FORMULA", help="Default: the policy's own, or the logs'.")] = None,
    seconds: Annotated[float, Option(metavar="N", help="Of the run to foretell, where there are no episodes.")] = 60,
    exploring: Annotated[bool, Option("--exploring", help="Judge it as it explores, and not frozen.")] = False,
    load: Annotated[Path | None, Option(metavar="RUN", help="For a launch file: its weights.")] = None,
    model: Annotated[Path | None, Option("--model", metavar="MODEL", help="For a launch file: its model.")] = None,
    seed: Seed = 0,
    changes: Changes = None,
) -> None:
    """Estimate from logs what a policy would earn, before it touches the robot."""
    from critter.launch.teaching.assess import assess
    from critter.robot.storage.files import new_folder

    out = out or new_folder("assess")
    options = {"reward": reward, "seconds": seconds, "exploring": exploring, "load": load, "model": model, "seed": seed}
    summary = assess(policy, runs, out, set=assignments(changes), **options)  # type: ignore[arg-type]
    print(words.what_is_estimated(summary), *summary["notes"], sep="\n")
    _show(words.assessment(summary))
    print(f"All estimates. {words.about_sampling(summary)}")
    _show(words.estimates(summary))
    print(f"Report: {out / 'report.html'}")


def _show(figures: Mapping[str, str]) -> None:
    width = max(9, *map(len, figures.values()))
    for label, value in figures.items():
        print(f"  {value:>{width}}  {label}")


def _finish(out: Path, launch: str, robot: str) -> None:
    print(f"Run it: {shlex.join(['critter', 'run', launch, '--robot', robot, '--model', str(out)])}")
    print(f"Report: {out / 'report.html'}")
