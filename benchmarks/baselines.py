"""Our learners beside Stable-Baselines3, on the same problems and rewards. It needs `pip install stable-baselines3`.

Each result is kept in --out, so a second run does only what is missing. The default seeds were not used in tuning.
All of it takes about half an hour. CPU time is that of learning, with the simulator's and without starting up.
"""

import os

os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import argparse
import json
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import takewhile
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium
import stable_baselines3
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from critter.control.learning.method import read_task
from critter.launch.assembly import build_stage, opened
from critter.launch.gym import RobotEnv
from critter.launch.gym.tasks import General, Wall
from critter.launch.runner import prepare
from critter.launch.schema import parse_assignment, read_launch
from critter.robot.messages import Observation
from critter.robot.runtime.slot import ticks
from critter.robot.settings import WallTask

Result = dict[str, Any]
WIDE = {"batch_size": 128, "policy_kwargs": {"net_arch": [256, 256]}}
LANDER_DQN = WIDE | {"learning_rate": 6.3e-4, "buffer_size": 50_000, "learning_starts": 0, "gradient_steps": -1}
LANDER_DQN |= {"target_update_interval": 250, "exploration_fraction": 0.12, "exploration_final_eps": 0.1}
CAR_DQN = WIDE | {"learning_rate": 4e-3, "buffer_size": 10_000, "learning_starts": 1000, "gamma": 0.98}
CAR_DQN |= {"target_update_interval": 600, "train_freq": 16, "gradient_steps": 8}
CAR_DQN |= {"exploration_fraction": 0.2, "exploration_final_eps": 0.07}
PENDULUM_SAC = {"learning_rate": 1e-3}
"""As RL Baselines3 Zoo has them for LunarLander, MountainCar and Pendulum. The defaults suit longer runs."""

ON_ROBOTS = {"PPO": (61_440, {}), "DQN": (18_000, LANDER_DQN), "SAC": (12_000, PENDULUM_SAC)}
"""PPO and DQN choose among our learner's moves. The others may do anything within the span of those."""
THEIRS: dict[str, dict[str, tuple[int, dict[str, Any]]]] = {
    "wall-follow": ON_ROBOTS | {"PPO-continuous": ON_ROBOTS["PPO"]},
    "crawl": ON_ROBOTS,
    "CartPole-v1": {"PPO": (30_720, {})},
    "Pendulum-v1": {"SAC": (6_000, PENDULUM_SAC)},
    "MountainCar-v0": {"DQN": (120_000, CAR_DQN)},
}
"""Steps, and the settings that are not at their defaults."""
OUR_STEPS = 30_000
"""On a classic task."""
STAGES = {"wall-follow": (60, 120, 180, 300, 450, 600), "crawl": (120, 180, 300, 450, 600)}
"""Robot-seconds of learning after which our policy is tried."""
TRIAL_SECONDS, TRIAL_EPISODES = 90, 20
NEAR = 0.01
"""A reward within this share of another counts as equal. One gait's varies by half as much with where a trial ends."""


def their_robot(launch: str, name: str, steps: int, settings: dict[str, Any], seed: int) -> Result:
    """Its final reward is that of its last tenth of learning or that of a frozen trial, whichever is better."""
    with RobotEnv(launch=launch, discrete=name in ("PPO", "DQN"), seconds=None) as env:
        rewards: list[float] = []
        model = getattr(stable_baselines3, name.partition("-")[0])("MlpPolicy", env, seed=seed, **settings)
        began = time.process_time()
        model.learn(steps, lambda at, _: rewards.append(float(at["rewards"][0])) or True)
        cpu, state, earned = time.process_time() - began, env.reset(seed=seed)[0], []
        for _ in range(round(TRIAL_SECONDS / env.period)):
            state, reward, *_ = env.step(model.predict(state, deterministic=True)[0])
            earned.append(reward)
    tenths = [fmean(rewards[i * steps // 10 : (i + 1) * steps // 10]) for i in range(10)]
    final = {"reward": max(tenths[-1], fmean(earned)), "frozen": fmean(earned), "truth": env.summary()["last_minute"]}
    return {"seconds": steps * env.period, "cpu": cpu, "tenths": tenths, **final}


def their_classic(env_id: str, name: str, steps: int, settings: dict[str, Any], seed: int) -> Result:
    env, trial = Monitor(gymnasium.make(env_id)), Monitor(gymnasium.make(env_id))
    model = getattr(stable_baselines3, name)("MlpPolicy", env, seed=seed, **settings)
    began = time.process_time()
    model.learn(steps)
    cpu = time.process_time() - began
    trial.reset(seed=seed + 1)
    frozen = float(evaluate_policy(model, trial, TRIAL_EPISODES)[0])
    return {"steps": steps, "learning": fmean(env.get_episode_rewards()[-20:]), "frozen": frozen, "cpu": cpu}


class Run:
    """An inline run that goes on when it is told to."""

    def __init__(self, launch: str, changes: dict[str, Any]) -> None:
        table = read_launch(launch)
        table["nodes"].pop("predictor", None)  # it has no say in driving
        self.plan, self._tick = prepare(table, changes, False), 0

    @contextmanager
    def begun(self, learnt: Result | None = None) -> Iterator["Run"]:
        with opened(self.plan.robot) as robot:
            self.spec = robot.spec
            self._stage = build_stage(self.plan, self.plan.parts, robot.spec, robot.scene(), None)
            self.nodes = {slot.name: slot.node for slot in self._stage.slots}
            for name, arrays in (learnt or {}).items():
                self.nodes[name].load(arrays)
            yield self

    def go(self, seconds: float) -> list[Observation]:
        first, self._tick = self._tick, self._tick + ticks(seconds, self.spec.period)
        sent = (each.message for tick in range(first, self._tick) for each in self._stage.step(tick))
        return [message for message in sent if type(message) is Observation]

    def learnt(self) -> Result:
        return {name: node.save() for name, node in self.nodes.items() if node.learns()}


def our_robot(launch: str, changes: dict[str, Any], seed: int) -> Result:
    """After each stage, what it has learnt is tried frozen, and scored by the environment's own code."""
    stages, learnt_for, cpu = [], 0.0, 0.0
    with Run(launch, changes | {"seed": seed}).begun() as run:
        for seconds in STAGES[launch]:
            began = time.process_time()
            run.go(seconds - learnt_for)
            learnt_for, cpu = seconds, cpu + time.process_time() - began
            with Run(launch, changes | {"seed": seed, "frozen": True}).begun(run.learnt()) as trial:
                task = read_task(trial.plan.launch.learn or {})
                judge = General(run.spec, task) if trial.plan.launch.learn else Wall(run.spec, WallTask())
                judge.update(before := trial.go(task.step))
                earned = []
                for _ in range(round(TRIAL_SECONDS / task.step)):
                    judge.update(since := trial.go(task.step))
                    earned.append(judge.reward(before[-1], since))
                    before = since
                truth = trial.nodes["score"].summary()["last_minute"]
            stages.append({"seconds": seconds, "cpu": cpu, "reward": fmean(earned), "truth": truth})
    return {"stages": stages}


def our_classic(env_id: str, changes: dict[str, Any], seed: int) -> Result:
    changes = changes | {"robot": f"gym:{env_id}"}
    with Run("learn", changes | {"seed": seed}).begun() as run:
        began = time.process_time()
        run.go(OUR_STEPS / 10)
        cpu, score = time.process_time() - began, run.nodes["score"].summary()
        result = {"steps": score["steps"], "learning": score["final_return"], "cpu": cpu}
        with Run("learn", changes | {"seed": seed + 1, "frozen": True}).begun(run.learnt()) as trial:
            while trial.nodes["score"].summary()["episodes"] < TRIAL_EPISODES:
                trial.go(10)
            return result | {"frozen": fmean(trial.nodes["score"].summary()["returns"][:TRIAL_EPISODES])}


def kept(options: argparse.Namespace, name: str, work: Callable[[int], Result], seeds: int) -> dict[int, Result]:
    """A result for each seed. What is neither in the folder nor wanted is left out."""
    results = {}
    for seed in range(options.seed, options.seed + seeds):
        path = options.out / f"{name}-{seed}.json"
        if not path.exists() and (options.only is None or any(part in name for part in options.only)):
            path.write_text(json.dumps(work(seed)))
        if path.exists():
            results[seed] = json.loads(path.read_text())
    return results


def theirs(options: argparse.Namespace, problem: str) -> Iterator[tuple[str, int, Result]]:
    """A result's name has a checksum of its settings and of the `[learn]` task, so that a change starts it afresh."""
    work, posed = their_classic, []
    if problem in STAGES:
        task = read_task(read_launch(problem).get("learn", {}))
        work, posed = their_robot, [task.reward, task.channels, task.moves, task.effort, task.step]
    for name, (steps, settings) in THEIRS[problem].items():
        label = f"sb3-{problem}-{name}-{zlib.crc32(repr((steps, settings, posed)).encode()):08x}"
        results = kept(options, label, partial(work, problem, name, steps, settings), options.their_seeds)
        yield from ((name, seed, result) for seed, result in results.items())


def ours(options: argparse.Namespace, problem: str) -> dict[int, Result]:
    work = partial(our_robot if problem in STAGES else our_classic, problem, dict(map(parse_assignment, options.set)))
    return kept(options, "-".join(["ours", problem, *options.set]), work, options.seeds)


def compare_robot(options: argparse.Namespace, launch: str) -> None:
    """A seed has its own room and body, so only runs of one seed are compared."""
    baselines = list(theirs(options, launch))
    runs = ours(options, launch)
    print(f"\n{launch}: reward a step, frozen, after {', '.join(map(str, STAGES[launch]))} robot-seconds")
    for seed, run in runs.items():
        print(f"  ours, seed {seed}:", *(f"{stage['reward']:7.4f}" for stage in run["stages"]))
    for name, seed, their in baselines:
        print(
            f"  {name}, seed {seed}: {their['reward']:.4f} after {their['seconds']:.0f} robot-seconds and "
            f"{their['cpu']:.0f} of CPU. In each tenth of learning:",
            *(f"{reward:.3f}" for reward in their["tenths"]),
        )
        if seed in runs:
            print(f"    ours {_verdict(runs[seed]['stages'], their)}", flush=True)


def _verdict(stages: list[Result], their: Result) -> str:
    """One lucky stage does not count: every later one must be as good."""
    enough = their["reward"] - NEAR * abs(their["reward"])
    held = list(takewhile(lambda stage: stage["reward"] >= enough, reversed(stages)))
    stage = held[-1] if held else stages[-1]
    return (
        f"{'holds it from' if held else 'MISSES it, with ' + format(stage['reward'], '.4f') + ' at'} "
        f"{stage['seconds']} robot-seconds ({stage['seconds'] / their['seconds']:.1%} of theirs) "
        f"and {stage['cpu']:.1f} of CPU ({stage['cpu'] / their['cpu']:.1%})"
    )


def compare_classic(options: argparse.Namespace, env_id: str) -> None:
    rows = [(f"Stable-Baselines3 {name}", seed, result) for name, seed, result in theirs(options, env_id)]
    rows += [("ours", seed, result) for seed, result in ours(options, env_id).items()]
    print(f"\n{env_id:<26}seed   steps  last 20  frozen   CPU s")
    for name, seed, r in rows:
        print(f"  {name:<24}{seed:4}{r['steps']:8}{r['learning']:9.0f}{r['frozen']:8.0f}{r['cpu']:8.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(THEIRS), help=f"of {', '.join(THEIRS)}")
    parser.add_argument("--out", type=Path, default=Path("runs/baselines"), help="delete ours-* there after a change")
    parser.add_argument("--only", nargs="*", help="work out only the results with one of these in their names")
    parser.add_argument("--set", nargs="*", default=[], help="for our learner, such as learn.method=sac")
    parser.add_argument("--seed", type=int, default=101, help="the first")
    parser.add_argument("--seeds", type=int, default=3, help="of ours")
    parser.add_argument("--their-seeds", type=int, default=1)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for problem in options.problems:
        (compare_robot if problem in STAGES else compare_classic)(options, problem)
