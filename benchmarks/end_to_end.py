"""From config to figure for tuned PPO on CartPole, two runs at a time, beside RL Zoo's scripts."""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import ENVIRONMENT, ONE_THREAD, make_project, measure, print_header, print_row, scratch


def zoo_seconds(folder: Path, seeds: int) -> float:
    def train(seed: int) -> None:
        command = ["--algo", "ppo", "--env", "CartPole-v1", "--seed", seed, "-f", "logs", "--verbose", "0", "--uuid"]
        measure(sys.executable, "-m", "rl_zoo3.train", *command, folder=folder)

    started = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(train, range(seeds)))
    headless = ONE_THREAD | {"MPLBACKEND": "Agg"}
    measure(
        "rl_zoo3",
        "all_plots",
        "-a",
        "ppo",
        "-e",
        "CartPole-v1",
        "-f",
        "logs",
        "-o",
        "all",
        folder=folder,
        environment=headless,
    )
    measure(
        "rl_zoo3",
        "plot_from_file",
        "-i",
        "all.pkl",
        "-o",
        "figure",
        "--format",
        "png",
        folder=folder,
        environment=headless,
    )
    return time.perf_counter() - started


def seedbed_seconds(folder: Path, seeds: int, engine: str) -> float:
    # The Zoo's own evaluation. Seedbed also evaluates at the start, and scores the final policy over 50 episodes.
    config = {"name": "b", "seeds": seeds, "envs": ["CartPole-v1"], "evaluation": {"every": 25_000, "episodes": 5}}
    project = make_project(folder / engine, config | {"agents": {"ppo": {"zoo": True, "engine": engine}}})
    return measure("snakemake", "--cores=2", folder=project, environment=ENVIRONMENT).seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds = parser.parse_args().seeds
    print_header(f"{seeds} seeds", "Seconds", "Speed against RL Zoo")
    with scratch() as folder:
        peer = zoo_seconds(folder, seeds)
        print_row("RL Zoo", f"{peer:.0f}", "1×")
        for engine in ("fast", "sb3"):
            seconds = seedbed_seconds(folder, seeds, engine)
            print_row(f"`engine: {engine}`", f"{seconds:.0f}", f"{peer / seconds:.2f}×")
