"""The crawling bodies under scripted gaits, and what Gymnasium costs in each direction. About a minute."""

import time
from pathlib import Path

import gymnasium
import numpy as np
from common import scratch
from rigs import emulated, stirred

from critter.launch import run
from critter.launch.gym import RobotEnv
from critter.robot import NEWEST, Command, Node, Observation

SEEDS = range(100, 105)
GAITS = {
    "crawler": np.array([(-1, 1), (-1, 1), (-1, -1), (-1, -1), (-1, -1), (1, -1), (1, 1), (1, 1)]),
    "caterpillar": np.sign(np.sin(np.pi * (0.01 + np.arange(6)[:, None] / 3 - np.arange(3) / 2))),
}
"""A row of goals for each 0.2 s. Played backward, each goes backward."""


def speed(robot: str, way: int, seed: int) -> float:
    with RobotEnv(robot, period=0.2, seconds=None) as env:
        env.reset(seed=seed)
        env.action_space.seed(seed)
        for beat in range(150 if way else 500):
            env.step(GAITS[robot][way * beat % len(GAITS[robot])] if way else env.action_space.sample())
    return env.summary()["speed"]


def lean(state: np.ndarray) -> int:
    return int(state[2] + 0.1 * state[0] > 0)


class Lean(Node):
    inputs, outputs = {Observation: NEWEST}, (Command,)

    def step(self, now, inbox):
        return [observation.command([lean(observation.values)]) for observation in inbox[Observation]]


def cartpole() -> None:
    Path("bare.toml").touch()
    began = time.process_time()
    summary = run("bare.toml", robot="gym:CartPole-v1", nodes=[Lean], seconds=2000, seed=100).summary
    ours, env, returns = time.process_time() - began, gymnasium.make("CartPole-v1"), []
    began = time.process_time()
    for episode in range(summary["episodes"]):
        state, over = env.reset(seed=None if episode else 100)[0], False
        returns.append(0.0)
        while not over:
            state, reward, terminal, truncated, _ = env.step(lean(state))
            returns[-1], over = returns[-1] + reward, terminal or truncated
    plain = time.process_time() - began
    equal = sum(np.equal(returns, summary["returns"]))
    print(f"CartPole as a robot: {equal} of {len(returns)} returns equal a plain loop's")
    print(f"  {1e6 * ours / summary['steps']:.0f} us of CPU a step, against {1e6 * plain / sum(returns):.0f} us")


def stepping() -> None:
    for launch in ("crawl", "wall-follow"):
        with RobotEnv(launch=launch, discrete=True) as env:
            env.reset(seed=100)
            began = time.process_time()
            for step in range(500):
                env.step(step % env.action_space.n)
            print(f"{launch} as an environment: {500 * env.period / (time.process_time() - began):.0f} times real time")


def stopping() -> None:
    with emulated("create2") as robot, RobotEnv("create2", port=robot.port) as env:
        env.reset()
        delays = []
        for _ in range(10):
            for _ in range(5):
                env.step([0.0, 0.5])
            last = time.monotonic()
            time.sleep(0.6)
            delays.append(max(stirred(robot.log(last - 1))) - last)
    print(f"An emulated Create 2 stops at most {1e3 * max(delays):.0f} ms after the last step() returns")


if __name__ == "__main__":
    with scratch():
        for robot in GAITS:
            for label, way in (("forward", 1), ("backward", -1), ("random", 0)):
                speeds = [speed(robot, way, seed) for seed in SEEDS]
                print(f"{robot}, {label}: {min(speeds):+.3f} to {max(speeds):+.3f} m/s")
        cartpole()
        stepping()
        stopping()
