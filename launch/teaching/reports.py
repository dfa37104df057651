"""The reports of `imitate`, `distil` and `assess`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from critter.launch.report import plots
from critter.launch.report.page import Page
from critter.launch.teaching import words

_SHOWN_SECONDS, _SHOWN_ACTIONS, _SHOWN_GOALS = 40, 8, 8
_POINTS = 1500


def write_imitation_report(
    folder: Path,
    summary: Mapping[str, Any],
    real: np.ndarray,
    predicted: np.ndarray,
    period: float,
    beliefs: np.ndarray,
) -> None:
    page = Page(f"A clone for {summary['robot'] or 'a robot'}", f"From {', '.join(summary['runs'])}")
    for warning in words.imitation_warnings(summary):
        page.warning(warning)
    page.headline(words.imitation(summary))
    page.section("What it learnt from", *words.imitation_notes(summary))
    page.section(
        "Held-out steps",
        "A fifth of the steps, in blocks of a few seconds, was kept from a first fit. The clone then learnt from all. "
        "A person's own unsteadiness is in the error too, so only a run shows how well it drives.",
    )
    errors = summary["errors"]
    rows = [(name, e["unit"], f"{e['clone']:.3g}", f"{e['baseline']:.3g}") for name, e in errors.items()]
    page.table(["Action", "Unit", "The clone's error (RMS)", "That of the usual action"], rows)
    used = [(i, name) for i, name in enumerate(errors) if errors[name]["baseline"] > 1e-6][:_SHOWN_ACTIONS]
    with plots.style():
        if used:
            figure, some = (
                Figure((10, 0.5 + 1.5 * len(used)), layout="constrained"),
                slice(round(_SHOWN_SECONDS / period)),
            )
            for axes, (i, name) in zip(figure.subplots(len(used), squeeze=False, sharex=True).flat, used, strict=True):
                for label, series, colour in (("shown", real, plots.ORANGE), ("clone", predicted, plots.BLUE)):
                    axes.plot(period * np.arange(len(series[some])), series[some, i], color=colour, label=label)
                axes.set(title=name, ylabel=errors[name]["unit"])
            figure.axes[0].legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
            figure.axes[-1].set_xlabel("held-out seconds, end to end")
            page.figure(figure, "The clone's actions beside those that were shown")
        if "reward" in summary:
            _add_intent(page, summary, beliefs)
    page.write(folder / "report.html")


def _add_intent(page: Page, summary: Mapping[str, Any], beliefs: np.ndarray) -> None:
    tried = f"The model has seen {summary['tried']:.0%} of the moves in the places that the robot was in."
    page.section(
        "What was wanted", f"Reward: {summary['reward']}", tried, "learn.toml, beside this report, pursues it."
    )
    if goals := summary.get("goals"):
        page.table(["Goal", "Probability"], [(goal["goal"], goal["probability"]) for goal in goals])
        figure, steps = Figure((10, 3), layout="constrained"), np.arange(0, len(beliefs), len(beliefs) // _POINTS + 1)
        axes = figure.add_subplot(xlabel="the demonstrator's steps", ylabel="belief", title="If the goal may change")
        for i in np.argsort(-beliefs.mean(axis=0))[:_SHOWN_GOALS]:
            axes.plot(steps, beliefs[steps, i], label=f" {goals[i]['goal']:.40}")
        figure.legend(loc="outside right center")
        page.figure(figure, "The belief in each goal as the demonstration went on")


def write_distillation_report(folder: Path, summary: Mapping[str, Any]) -> None:
    page = Page(
        f"A fast policy for {summary['robot']}", f"Taught by {summary['planner']}, from {', '.join(summary['teacher'])}"
    )
    page.headline(words.distillation(summary))
    page.section(
        "Rounds",
        "The planner plays the first round, in its model. The pupil plays the rest, and the planner labels where it "
        "gets to. Agreement is on each round's labels, before the pupil has learnt from them.",
    )
    rows = [(r["round"], r["labels"], r["agreement"] and f"{r['agreement']:.0%}") for r in summary["rounds"]]
    page.table(["Round", "Labels so far", "Agreement"], rows)
    page.write(folder / "report.html")


def write_assessment_report(folder: Path, summary: Mapping[str, Any], draws: Sequence[float]) -> None:
    page = Page(f"An assessment of {summary['policy']}", f"From {', '.join(summary['runs'])}, on {summary['robot']}")
    for note in summary["notes"]:
        page.warning(note)
    page.headline(words.assessment(summary))
    page.section("Estimates", words.what_is_estimated(summary), words.about_sampling(summary))
    names, values = zip(*words.estimates(summary).items(), strict=True)
    page.table(["Estimator", summary["measure"].capitalize()], zip(names, values, strict=True))
    page.section(
        "The interval", "The bars count the estimate, made again on parts of the logs. The band is its 90% interval."
    )
    with plots.style():
        figure = Figure((10, 2.8), layout="constrained")
        axes = figure.add_subplot(xlabel=summary["measure"], ylabel="resamples")
        axes.axvspan(*summary["interval"], color=plots.BLUE, alpha=0.12, linewidth=0)
        axes.hist(np.round(draws, 9), 24, color=plots.GREY)
        axes.axvline(summary["value"], color=plots.BLUE, label="this policy")
        axes.axvline(summary["logged_value"], color=plots.ORANGE, label="the logs' own")
        axes.legend()
        page.figure(figure, "The spread of the estimate")
    page.write(folder / "report.html")
