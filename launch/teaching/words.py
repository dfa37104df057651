"""What the terminal and the reports both say of a summary."""

from collections.abc import Mapping
from typing import Any

Summary = Mapping[str, Any]
_ESTIMATORS = {
    "ordinary": "importance sampling",
    "weighted": "weighted importance sampling",
    "per_decision": "per-decision importance sampling",
    "weighted_per_decision": "weighted per-decision importance sampling",
    "doubly_robust": "doubly robust",
    "stationary_ratio": "stationary ratio",
    "stitched": "stitched",
}
_LISTED = 12


def imitation(summary: Summary) -> dict[str, str]:
    figures = {"to learn from": f"{summary['seconds']:.0f} s"}
    if summary["correction_seconds"]:
        figures["of that, corrections"] = f"{summary['correction_seconds']:.0f} s"
    figures["held-out error, where the usual action gets 1"] = f"{summary['held_out_error']:.2f}"
    if "explained" in summary:
        figures["of the moves explained by the reward"] = f"{summary['explained']:.0%}"
    return figures


def imitation_notes(summary: Summary) -> list[str]:
    left_out = ", ".join(f"{seconds:g} s {why}" for why, seconds in summary["left_out_seconds"].items())
    names = list(dict.fromkeys("the memory of walls" if "." in name else name for name in summary["channels"]))
    reads = ", ".join(names[:_LISTED]) + f" and {len(names) - _LISTED} more" * (len(names) > _LISTED)
    return [*summary["notes"], *([f"Left out: {left_out}."] if left_out else []), f"It reads {reads}."]


def imitation_warnings(summary: Summary) -> list[str]:
    warnings = {
        "The readings say little about these actions. Show more, or name others with --channels.": (
            summary["held_out_error"] > 0.9
        ),
        "The reward explains little of what was done. Give other goals or terms, or add a run that explores.": (
            summary.get("explained", 1) < 0.02
        ),
    }
    return [text for text, holds in warnings.items() if holds]


def distillation(summary: Summary) -> dict[str, str]:
    figures, agreement = {"labels": f"{summary['labels']:,}"}, summary["rounds"][-1]["agreement"]
    return figures | ({} if agreement is None else {"agreement with the planner, on new labels": f"{agreement:.0%}"})


def assessment(summary: Summary) -> dict[str, str]:
    low, high = summary["interval"]
    return {
        f"{summary['measure']}, by the {_ESTIMATORS[summary['recommended']]} estimate": f"{summary['value']:.3g}",
        "its 90% interval": f"{low:.3g} to {high:.3g}",
        f"effective sample size, in {summary['sample']}": f"{summary['effective_sample_size']:,.0f}",
        "what the logs themselves earned": f"{summary['logged_value']:.3g}",
    }


def estimates(summary: Summary) -> dict[str, str]:
    return {_ESTIMATORS[name]: "none" if x is None else f"{x:.3g}" for name, x in summary["estimates"].items()}


def what_is_estimated(summary: Summary) -> str:
    episodic, seconds = "episode" in summary["measure"], summary["horizon_steps"] * summary["step_seconds"]
    span = f"of up to {summary['horizon_steps']:,} steps" if episodic else f"over a run of {seconds:g} s"
    how = "frozen" if summary["frozen"] else "exploring"
    return (
        f"The {summary['measure']} {span}, {how}, from {summary['steps']:,} logged steps. Reward: {summary['reward']}"
    )


def about_sampling(summary: Summary) -> str:
    sampling = summary["sampling"]
    worth = f"worth {sampling['effective_sample_size']:,.0f}"
    if "episode" in summary["measure"]:
        return f"Importance sampling has {sampling['stretches']:,} episodes, {worth}."
    steps = f"{sampling['steps']} step{'s' * (sampling['steps'] > 1)}"
    return f"Importance sampling sees only {steps} ahead, in {sampling['stretches']:,} stretches {worth}."
