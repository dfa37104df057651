"""Questions, bands, the learnt reflex and alarms, in simulation: python benchmarks/knowledge.py PART SEED...

PART is `answers`, `bands`, `reflex`, `create2`, `arm`, `faults` or `quiet`.
"""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from common import scratch

from critter.launch import run
from critter.perception import Question
from critter.perception.returns import discounted_returns, horizon
from critter.robot import EVERY, Answers, Command, Context, Inbox, Metrics, Node, Observation, Observer
from critter.sim.critterbot import Critterbot
from critter.sim.rooms import generate_room

SPEC = Critterbot.spec
PEN = "walls = [[0, 0], [2, 0], [2, 2], [0, 2]]"
heard: dict[tuple[str, type], list[Any]] = defaultdict(list)
trials: list[tuple[int, int]] = []


class Tap(Observer):
    inputs = dict.fromkeys((Observation, Answers, Metrics), EVERY)
    period = 1.0

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        heard.clear()

    def step(self, now: float, inbox: Inbox) -> None:
        for kind in self.inputs:
            for envelope in inbox.envelopes(kind):
                heard[envelope.sender, kind].append(envelope.message)


class Trier(Node):
    """Drives straight on until it bumps; backs off, turns at random, drives a random way, turns, and does so again."""

    inputs = {Observation: EVERY}
    outputs = (Command,)

    def __init__(self, settings: Any, context: Context) -> None:
        super().__init__(settings, context)
        self.rng, self.script, self.began = context.rng(), [], -1
        trials.clear()

    def step(self, now: float, inbox: Inbox) -> Iterator[Command]:
        bumps = [o.seq for o in inbox[Observation] if o.values[SPEC.of_kind("bump")].any()]
        if not self.script and (bumps or self.began < 0):
            trials.extend([(self.began, bumps[0])] if self.began >= 0 else [])
            away, on, about = self.rng.integers((22, 0, 0), (56, 80, 78))
            self.script = [(-0.1, 0)] * 5 + [(0, 0.8)] * away + [(0.2, 0)] * on + [(0, 0.8)] * about + [(0, 0)]
        for last in inbox[Observation][-1:]:
            self.began = last.seq + 10 if self.script else self.began
            forward, turn = self.script.pop(0) if self.script else (0.2, 0)
            yield last.command(SPEC.action(forward=forward, turn=turn))


def explained(answers: np.ndarray, outcomes: np.ndarray) -> str:
    return f"{1 - np.mean((answers - outcomes) ** 2) / np.var(outcomes):.0%}"


def answers(seed: int) -> None:
    """Learns for 20 minutes of the `questions` launch. Then, frozen, it really drives on until it bumps."""
    straight = {"until": "bump", "policy": {"forward": 0.2}}
    ask = {"5 s": straight | {"seconds": 5, "band": 0.8}, "open": straight}
    Path("pen.toml").write_text(PEN)
    for place, room in (("its room", seed), ("a 2 m pen", "pen.toml")):
        same = {"set": {"questions.ask": ask, "sim.room": room}}
        learnt = run("questions", seconds=1200, seed=seed, nodes={"alarms": None}, out=f"{seed} {place}", **same).folder
        nodes = {"alarms": None, "actor": Trier, "tap": Tap}
        run("questions", seconds=900, seed=seed + 1000, nodes=nodes, load=learnt, frozen=True, **same)
        said = {message.seq: message for message in heard["questions", Answers]}
        cases = [
            (seq < began + 10, said[seq], (end - seq) / 100)
            for began, end in trials
            for seq in said
            if began <= seq < end
        ]
        for when, chosen in (("the first step", [c for c in cases if c[0]]), ("every step", cases)):
            values, times = np.array([c[1].values for c in chosen]), np.array([c[2] for c in chosen])
            near = 5 * (1 - np.exp(-times / 5))
            inside = np.mean([c[1].lows[0] <= g <= c[1].highs[0] for c, g in zip(chosen, near, strict=True)])
            print(
                f"{seed}, {place}, {when} of {len(trials)} trials: {explained(values[:, 0], near)} at a time scale"
                f" of 5 s ({inside:.0%} in its band), {explained(values[:, 1], times)} with none"
            )


def bands(seed: int) -> None:
    """The share of the second ten minutes' true returns inside the band, for each channel but the bumpers."""
    columns = [i for i, channel in enumerate(SPEC.channels) if channel.kind != "bump"]
    ask = {f"{s} {i}": Question(SPEC.channels[i].name, s, band=0.8) for s in (0.5, 2, 8) for i in columns}
    for launch in ("nexting", "wall-follow-pd"):
        nodes, changes = {"predictor": None, "tap": Tap}, {"questions.publish": list(ask)}
        run(launch, seconds=1200, seed=seed, nodes=nodes, questions=ask, set=changes)
        said = heard["questions", Answers]
        signals = np.array([heard["robot", Observation][message.seq].values[columns] for message in said], float)
        lows, highs = (
            np.array([getattr(m, edge) for m in said]).reshape(len(said), 3, -1) for edge in ("lows", "highs")
        )
        for k, gamma in enumerate((0.8, 0.95, 0.9875)):
            returns = discounted_returns(signals, gamma)
            covered = ((lows[:, k] <= returns) & (returns <= highs[:, k]))[len(said) // 2 : -horizon(gamma)].mean(0)
            spread = f"{covered.min():.0%} to {covered.max():.0%}"
            print(f"{seed}, {launch}, {0.1 / (1 - gamma):.2g} s: {covered.mean():.1%} ({spread})")


def reflex(seed: int, robot: str = "critterbot") -> None:
    """Bumps and metres in the second ten minutes, with the inborn response alone and then with the learnt one."""
    found = []
    for anticipate in (False, True):
        seconds = 1200 if anticipate else 600
        run("flinch", robot=robot, seconds=seconds, seed=seed, nodes=[Tap], set={"reflex.anticipate": anticipate})
        scores = np.array([(m.t, m.values["contacts"], m.values["distance"]) for m in heard["score", Metrics]])
        found.append((scores[-1] - scores[np.searchsorted(scores[:, 0], seconds - 600)])[1:])
    (bumps, metres), (fewer, farther) = found
    gain = f"{1 - fewer / bumps:.0%} fewer, at {farther / metres:.0%} of the distance"
    print(f"{seed}, {robot}: {bumps:.0f} bumps, then {fewer:.0f}: {gain}")


def create2(seed: int) -> None:
    reflex(seed, "create2")


def arm(seed: int) -> None:
    """Beside a post: the stalls that began in the second five minutes, and the radians that the joints moved."""
    found = []
    for anticipate in (False, True):
        changes = {"reflex.anticipate": anticipate, "sim.post": [0.25, 0.12]}
        seconds = 600 if anticipate else 300
        summary = run("flinch", robot="so101", seconds=seconds, seed=seed, nodes=[Tap], set=changes).summary
        joints = np.array([o.values[:6] for o in heard["robot", Observation][-15_000::5]])
        harms = sum(m.values["harms"] / 2 for m in heard["reflex", Metrics] if m.t > seconds - 300)
        found.append(f"{harms:.0f} stalls in {np.abs(np.diff(joints, axis=0)).sum():.0f} rad")
        found[-1] += " (latched)" * bool(summary["nodes"]["robot"]["latched"])
    print(f"{seed}: {found[0]}, then {found[1]}")


def faults(seed: int) -> None:
    """After 90 s, and then every 8 s: sensors are covered, the lamp goes to any free spot, and at last a wheel jams."""
    rng, room = np.random.default_rng(seed), generate_room(seed)
    spots = [spot for spot in rng.uniform(0, 5, (500, 2)).tolist() if room.is_free(spot, 0.3)]
    plan = [{"lamp": spots[0]}, {"cover": f"light_{rng.integers(4)}"}, {"lamp": spots[1]}]
    plan += [{"cover": f"ir_{rng.integers(10)}"}, {"jam": int(rng.integers(3))}]
    plan = [fault | {"at": 90 + 8 * k} | ({} if "lamp" in fault else {"seconds": 3}) for k, fault in enumerate(plan)]
    for launch in ("nexting", "wall-follow-pd"):
        nodes = {"predictor": None, "alarms": "alarms", "tap": Tap}
        raised = run(launch, seconds=125, seed=seed, nodes=nodes, set={"sim.faults": plan}).summary["nodes"]["alarms"]
        for fault in plan:
            what = next(key for key in ("lamp", "cover", "jam") if key in fault)
            name = {"lamp": "moved lamp", "cover": "covered sensor {}", "jam": "jammed wheel motor_speed_{}"}[what]
            delays = [a["t"] - fault["at"] for a in raised["alarms"] if a["name"] == name.format(fault[what])]
            delay = min((delay for delay in delays if 0 <= delay <= 2), default=None)
            if what == "jam":
                before = heard["robot", Observation][100 * fault["at"] - 5].values[SPEC.of_kind("wheel")[fault[what]]]
                what, fault = f"jam of a {'turning' if abs(before) > 1 else 'nearly still'} wheel", {}
            named[what, launch, delay is not None] += 1
            print(f"{seed}, {launch}, {what} {fault.get(what, '')}: {'missed' if delay is None else f'{delay:.1f} s'}")


def quiet(seed: int) -> None:
    """Twenty minutes of each of three launches, with nothing wrong."""
    for launch, other in (("nexting", "predictor"), ("wall-follow", "predictor"), ("questions", "questions")):
        summary = run(launch, seconds=1200, seed=seed, nodes={other: None, "alarms": "alarms"}).summary
        print(f"{seed}, {launch}: false alarms {summary['nodes']['alarms']['alarms']}")


named: Counter[tuple[str, str, bool]] = Counter()

if __name__ == "__main__":
    parts = {part.__name__: part for part in (answers, bands, reflex, create2, arm, faults, quiet)}
    if len(sys.argv) < 3 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    with scratch():
        for number in sys.argv[2:]:
            parts[sys.argv[1]](int(number))
    for what, launch in dict.fromkeys(key[:2] for key in named):
        hits = named[what, launch, True]
        print(f"{what}, {launch}: {hits} of {hits + named[what, launch, False]} named within 2 s")
