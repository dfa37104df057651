"""The report of a run, drawn from its recording, finished or not."""

import json
from collections import defaultdict, deque
from pathlib import Path
from typing import Any

import numpy as np

from critter.launch.console.scores import describe_scores
from critter.launch.report import knowledge, plots
from critter.launch.report.page import Page
from critter.robot.messages import Health, Metrics, Predictions, Stop, Truth
from critter.robot.storage.recording import Recording

_POSES = 8000
_PREDICTIONS = 4000
_PANELS = 12
_TITLES = {
    "in_band": "Share of time within 5 cm of the gap (true pose)",
    "wall_speed": "Speed along the wall, m/s (true pose)",
    "speed": "Speed along +x, m/s (true pose)",
    "return": "Return of each episode",
    "reward": "Reward a step (own sensors)",
    "contact_rate": "Share of pushes so far that moved something (true state)",
    "goal_cm": "Distance from the goal, cm (own camera)",
    "surprise": "The model's loss on each new push",
    "harms": "Harms a minute (own sensors)",
    "drifter_share": "Share of the last quarter spent on the drifter",
    "answer-error": "Normalised error of each answer",
    "error": "Normalised prediction error, median over sensors",
}


class _Digest:
    """What the report needs of a recording, gathered in one pass. A long path is thinned as it grows."""

    def __init__(self, recording: Recording) -> None:
        self.poses: list[tuple[float, float, float]] = []
        self.contacts: dict[tuple[float, float], None] = {}
        self.metrics: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
        self.health: dict[str, list[Health]] = defaultdict(list)
        self.predictions: dict[str, deque[Predictions]] = defaultdict(lambda: deque(maxlen=_PREDICTIONS))
        self.stops: list[str] = []
        self.knowledge = knowledge.Knowledge()
        self.seconds = 0.0
        stride = 5
        poses = () if recording.spec.holds else (Truth,)
        for sender, message in recording.read(*poses, Metrics, Health, Predictions, Stop, *knowledge.KINDS):
            self.seconds = max(self.seconds, getattr(message, "t", 0))
            if type(message) is Truth:
                if message.contact:
                    self.contacts[round(message.x, 2), round(message.y, 2)] = None
                if message.seq % stride == 0:
                    self.poses.append((message.t, message.x, message.y))
                    if len(self.poses) > 2 * _POSES:
                        self.poses, stride = self.poses[::2], 2 * stride
            elif type(message) is Predictions:
                self.predictions[sender].append(message)
            elif type(message) is Health:
                self.health[sender].append(message)
            elif type(message) is Metrics:
                for name, value in message.values.items():
                    self.metrics[sender, name].append((message.t, value))
            elif type(message) is not Stop:
                self.knowledge.feed(sender, message)
            elif not message.clear:
                self.stops.append(message.reason)


def write_run_report(run: Path) -> Path:
    recording = Recording(run)
    digest = _Digest(recording)
    summary = _read_summary(recording.folder)
    timing = summary.get("timing", {})
    facts = [recording.spec.name, f"{summary.get('seconds', digest.seconds):,.1f} robot-seconds"]
    if summary:
        facts += [
            recording.origin if "origin" in summary else "simulated" if summary.get("simulated") else "hardware",
            timing.get("host"),
            f"seed {summary.get('seed')}",
        ]
        facts += ["frozen"] * bool(summary.get("frozen"))
    page = Page(str(summary.get("launch", recording.folder.resolve().name)), " · ".join(map(str, facts)))
    if not recording.finished:
        page.warning("This recording is unfinished: its run is still going, or was killed. All that it holds is shown.")
    if "error" in summary:
        page.warning(f"The run failed. {summary['error']}")
    for reason in dict.fromkeys(digest.stops):
        page.warning(f"The robot was stopped: {reason}.")
    robot = summary.get("nodes", {}).get("robot", {})
    if "ended_because" in robot:
        page.warning(f"The run was ended early: {robot['ended_because']}.")
    for reason, times in robot.get("pauses", {}).items():
        page.warning(f"The robot was paused {times} time(s): {reason}.")
    page.headline(describe_scores(summary))
    with plots.style():
        if recording.spec.camera and (recording.spec.arm or recording.spec.puck):
            _add_table(page, recording, summary)
        if digest.poses:
            page.section("Path", "The body's centre, by the simulator's true state, which no learner sees.")
            path = plots.path_figure(recording.scene.get("room"), np.array(digest.poses), np.array([*digest.contacts]))
            page.figure(path, "The path in the room")
        _add_learning(page, digest)
        digest.knowledge.add_to(page, summary)
        for sender, messages in digest.predictions.items():
            _add_predictions(page, list(messages), summary.get("nodes", {}).get(sender, {}))
        _add_timing(page, digest, timing)
    if counts := robot.get("link", {}) | {f"network: {key}": n for key, n in summary.get("network", {}).items()}:
        page.section("Links", "What the robot's cable and camera, and any network, carried and lost.")
        page.table(["What", "Count"], [(key.replace("_", " "), count) for key, count in counts.items()])
    out = recording.folder / "report.html"
    page.write(out)
    return out


def _read_summary(folder: Path) -> dict[str, Any]:
    """A killed run has none, and the report does without."""
    try:
        return dict(json.loads((folder / "summary.json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _add_table(page: Page, recording: Recording, summary: dict[str, Any]) -> None:
    from critter.launch.report import film, table  # a rover's report need not load OpenCV

    pushes = film.Film(recording.spec)
    for _, message in recording.read(*film.KINDS):
        pushes.feed(message)
    table.add_table(page, pushes, summary, recording.folder)


def _add_learning(page: Page, digest: _Digest) -> None:
    panels: dict[str, dict[str, plots.Curve]] = defaultdict(dict)
    for (sender, name), points in sorted(digest.metrics.items(), key=lambda item: (item[0][0] != "score", item[0])):
        if (sender, name) not in (("score", "contacts"), ("score", "distance"), ("score", "pushes")):
            family, _, label = name.partition(" ")
            t, values = np.array(points).T
            panels[_TITLES.get(family, f"{sender}: {family}")][label or sender] = t, values
    if panels:
        key = ["A normalised error of 1 is what always predicting the mean would get."] * (_TITLES["error"] in panels)
        page.section("Learning curve", *key)
        page.figure(plots.curves_figure(dict(list(panels.items())[:_PANELS])), "Learning curves")


def _add_predictions(page: Page, messages: list[Predictions], summary: dict[str, Any]) -> None:
    names, gammas = messages[-1].names, messages[-1].gammas
    if len(messages) < 2:
        return
    t = np.array([message.t for message in messages])
    signals = np.array([message.signals for message in messages], float)
    values = np.array([message.values for message in messages]).reshape(len(t), len(gammas), len(names))
    period = np.median(np.diff(t))
    scales = {gamma: f"{period / (1 - gamma):.2g} s ahead" for gamma in gammas}
    page.section("Predictions", "Each was made before the return that it is drawn over could be known.")
    figure = plots.predictions_figure(t, "robot time (s)", names[:_PANELS], signals, values, scales)
    page.figure(figure, "Predictions over their true returns")
    if errors := summary.get("error_by_channel"):
        rows = [(name, *by_scale.values()) for name, by_scale in errors.items()]
        page.table(["Channel", *summary["error"]], rows, folded="Normalised error of every channel, in the last minute")


def _add_timing(page: Page, digest: _Digest, timing: dict[str, Any]) -> None:
    if not digest.health:
        return
    restarts = [
        f"The process '{name}' was restarted {count} time(s)." for name, count in timing.get("restarts", {}).items()
    ]
    page.section(
        "Loop timing and losses",
        "A step is late if it began over half the robot's period after it was due, which only happens in real time. "
        "Lost messages are those that a node wanted and did not get.",
        *restarts,
    )
    rows = []
    for name, reports in digest.health.items():
        last = reports[-1]
        loop = timing.get("nodes", {}).get(name) or {
            key: getattr(last, key) for key in ("steps", "late", "lost", "gaps")
        }
        mean, worst = float(np.mean([r.mean_ms for r in reports])), max(r.delay_ms for r in reports)
        rows.append((name, loop["steps"], mean, worst, loop["late"], loop["lost"], loop["gaps"]))
    page.table(["Node", "Steps", "Mean step (ms)", "Worst delay (ms)", "Late", "Lost", "Gaps"], rows)
    panels = {
        title: {
            name: (np.array([r.t for r in reports]), np.array([getattr(r, field) for r in reports]))
            for name, reports in digest.health.items()
        }
        for title, field in (("Time in a step, ms", "mean_ms"), ("Worst delay of a step, ms", "delay_ms"))
        if any(getattr(r, field) for reports in digest.health.values() for r in reports)
    }
    page.figure(plots.curves_figure(panels, smooth=False), "Loop timing")
