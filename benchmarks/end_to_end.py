"""From config to figure on 2 cores: tuned PPO beside RL Zoo's scripts, and a study with and without forked jobs.

The Zoo's scripts are `train`, `all_plots` and `plot_from_file`. Both sides evaluate 5 episodes every 25,000 steps.
Seedbed's time also holds its check of the config, 50 final episodes a run, and all its tables and figures. The kernels
are compiled already.
"""

import argparse
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import (
    ENVIRONMENT,
    ONE_THREAD,
    make_project,
    measure,
    print_header,
    print_row,
    scratch,
    spread,
)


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


def compare_ways_to_start_jobs(folder: Path, repeats: int) -> None:
    agents = {"ppo": {"engine": "fast"}, "a2c": {"engine": "fast"}}
    config = {"name": "b", "steps": 80_000, "envs": ["CartPole-v1"], "agents": agents}
    seconds: dict[str, list[float]] = {"1": [], "0": []}
    for repeat in range(repeats):
        for forks, found in seconds.items():
            project = make_project(folder / f"fork-{repeat}-{forks}", config)
            environment = ONE_THREAD | {"SEEDBED_FORK": forks}
            found.append(measure("snakemake", "--cores=2", folder=project, environment=environment).seconds)
    print_header("Two agents, 5 seeds of 80,000 steps", "Seconds")
    for forks, found in seconds.items():
        print_row(f"`SEEDBED_FORK={forks}`", spread(found, ".0f", ""))


def compare_with_the_zoo(folder: Path, seeds: int, engines: list[str]) -> None:
    print_header(f"{seeds} seeds", "Seconds", "Speed against RL Zoo")
    peer = zoo_seconds(folder, seeds)
    print_row("RL Zoo", f"{peer:.0f}", "1×")
    for engine in engines:
        seconds = seedbed_seconds(folder, seeds, engine)
        print_row(f"`engine: {engine}`", f"{seconds:.0f}", f"{peer / seconds:.2f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10, help="0 leaves RL Zoo out")
    parser.add_argument("--repeats", type=int, default=3, help="of the study without forks; 0 leaves it out")
    parser.add_argument("--engines", nargs="+", default=["fast", "sb3"])
    arguments = parser.parse_args()
    measure(sys.executable, "-c", "import seedbed.runners.sb3.fast.ppo")  # Fills the kernels' cache.
    with scratch() as folder:
        if arguments.seeds:
            compare_with_the_zoo(folder, arguments.seeds, arguments.engines)
        if arguments.repeats:
            compare_ways_to_start_jobs(folder, arguments.repeats)
