"""A run's headline figures in words, for the terminal and the report alike."""

from collections.abc import Mapping
from typing import Any

_ANSWERS = 4
_FORMATS = {
    "in_band": ("time within 5 cm of the gap", "{:.0%}"),
    "wall_speed": ("along the wall", "{:.2f} m/s"),
    "speed": ("along +x", "{:+.3f} m/s"),
    "final_return": ("return, over the last 20 episodes", "{:.4g}"),
    "mean_return": ("mean return", "{:.4g}"),
    "episodes": ("episodes", "{:.0f}"),
    "steps": ("steps", "{:,.0f}"),
    "best_reward": ("best reward", "{:.2f}"),
    "laps": ("laps of the room", "{:.1f}"),
    "contacts": ("contacts", "{:.0f}"),
    "falls": ("falls", "{:.0f}"),
    "pushes": ("pushes", "{:.0f}"),
    "contact_rate": ("of them moved something", "{:.0%}"),
    "goal_cm": ("from the goal, by its own eyes", "{:.1f} cm"),
    "error_metres": ("from the goal, by true state", "{:.3f} m"),
    "prediction_error": ("error of its predictions of the sources", "{:.2f}"),
    "distance": ("driven", "{:.1f} m"),
}


def describe(name: str, value: float) -> tuple[str, str]:
    """A label and a value, for a score or any other metric."""
    label, pattern = _FORMATS.get(name, (name, "{:.3g}"))
    return label, pattern.format(value)


def describe_scores(summary: Mapping[str, Any]) -> dict[str, str]:
    figures = dict(describe(name, summary[name]) for name in _FORMATS if name in summary)
    for name, label in (("in_band", "at the gap"), ("speed", "along +x")):
        if name in summary.get("last_minute", ()) and summary["seconds"] >= 90:
            figures = {f"{label} in the last minute": describe(name, summary["last_minute"][name])[1]} | figures
    for kind, share in summary.get("behaviour_share", {}).items():
        figures[f"of the last quarter spent on the {kind}"] = f"{share:.0%}"
    if predictions := sum(node.get("predictions", 0) for node in summary.get("nodes", {}).values() if "gammas" in node):
        figures["predictions learnt"] = f"{predictions:,}"
    for node in summary.get("nodes", {}).values():
        if "questions" in node:
            figures["questions answered"] = f"{node['questions']:,}"
            for name, own in list(node["answers"].items())[:_ANSWERS]:
                figures[f"is the last answer to {name}"] = f"{own.get('answer', float('nan')):.3g}"
        if "alarms" in node:
            figures["alarms"] = str(sum(node["counts"].values()))
        if "anticipations" in node:
            figures[f"times it acted on a prediction of harm, and {node['harms']} on harm"] = str(node["anticipations"])
    if recorded := summary.get("nodes", {}).get("recorder"):
        figures[f"episodes kept, and {recorded['discarded']} discarded"] = str(recorded["episodes"])
    return figures


def describe_errors(summary: Mapping[str, Any]) -> dict[str, str]:
    """Of a video model's training."""
    return {
        f"of copying's squared error where pixels changed, {ahead} ahead": f"{errors['model'] / errors['copy']:.0%}"
        for ahead, measures in summary["errors"].items()
        for errors in [measures["squared"]]
    }


def describe_evaluation(summary: Mapping[str, Any]) -> dict[str, str]:
    low, high = summary["success_interval"]
    succeeded = f"of {len(summary['episodes'])} episodes succeeded (95% interval: {low:.0%} to {high:.0%})"
    figures = {
        succeeded: f"{summary['success_rate']:.0%}",
        "pushes, median": f"{summary['median_pushes']:g}",
    }
    if "median_steps" in summary:
        figures["steps, median"] = f"{summary['median_steps']:g}"
    if summary.get("decide_ms"):
        figures["choosing a push, median"] = f"{summary['decide_ms']:.1f} ms"
    return figures | ({"a plan, median": f"{summary['plan_ms']:.0f} ms"} if summary["plan_ms"] else {})
