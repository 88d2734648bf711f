"""Peak memory of the steps that publish a run of very many episodes, and of the steps after them.

The run is a tiny real one, whose segments go on with made-up episodes. Ten million of them need 15 GB of disk.
"""

import argparse
import contextlib
import json
import shutil
import sys
from pathlib import Path

import numpy as np

from common import (
    FIRST_RELEASE,
    ONE_THREAD,
    first_release,
    in_new_process,
    make_project,
    measure,
    print_header,
    print_row,
    scratch,
)
from seedbed.bundle import script_command
from seedbed.config.experiment import load_experiment
from seedbed.logs.events.writer import write_events
from seedbed.logs.points import Points
from seedbed.logs.segments import count_segments
from seedbed.plan.plan import plan_experiment
from seedbed.plan.publishing import publishing_jobs

CONFIG = {
    "name": "b",
    "seeds": 1,
    "steps": 64,
    "envs": ["CartPole-v1"],
    "agents": {"ppo": {"params": {"n_steps": 32, "batch_size": 32}}},
    "evaluation": {"episodes": 2, "final_episodes": 2},
    "precheck": False,
    "metrics": {"last": {"tag": "episode/return", "last": 100}, "area": {"tag": "episode/return", "area": True}},
}
RUN = "runs/CartPole-v1/ppo/seed-0"
EPISODES_IN_A_SEGMENT = 250_000
EPISODES_IN_AN_UPDATE = 100
EPISODE_TAGS = ["episode/return", "episode/length", "episode/distance", "episode/is_success"]
UPDATE_TAGS = ["train/loss", "train/value_loss", "train/entropy_loss", "time/fps", "time/train_seconds"]
STEPS = ("merge_events", "export_csv", "evaluate", "aggregate", "plot", "report")


def add_segment(folder: Path, count: int, first_step: int) -> tuple[list[Path], int]:
    """Writes a segment of so many episodes. Gives its files and its last step."""
    number = count_segments(folder) + 1
    generator = np.random.default_rng(number)
    lengths = generator.integers(10, 30, count)
    steps = first_step + np.cumsum(lengths)
    returns, distances = generator.normal(size=(2, count))
    columns = [returns, lengths, distances, (returns > 0).astype(float)]

    episodes = folder / f"episodes.{number:06d}.jsonl"
    with episodes.open("w") as file:
        names = ["step", "return", "length", "info/distance", "info/is_success"]
        for row in zip(*(column.tolist() for column in (steps, *columns)), strict=True):
            file.write(json.dumps(["episodes", dict(zip(names, row, strict=True))]) + "\n")

    updates = steps[::EPISODES_IN_AN_UPDATE]
    series = [(tag, steps, values) for tag, values in zip(EPISODE_TAGS, columns, strict=True)]
    series += [(tag, updates, updates / 1000) for tag in UPDATE_TAGS]
    points = Points.join([Points.of([tag], 0 * x, x, 1.7e9 + x / 1000, values) for tag, x, values in series])
    events = folder / f"events.out.tfevents.{number:06d}"
    write_events(events, points.take(np.argsort(points.step, kind="stable")))
    return [events, episodes], int(steps[-1])


def lengthen(project: str, episodes: int) -> None:
    """Adds segments to the project's one stored run."""
    [file] = Path(project).glob("results/.store/*/result.json")
    result = json.loads(file.read_text())
    for done in range(0, episodes, EPISODES_IN_A_SEGMENT):
        count = min(EPISODES_IN_A_SEGMENT, episodes - done)
        files, result["steps"] = add_segment(file.with_name("segments"), count, result["steps"])
        result["logs"] |= {path.name: path.stat().st_size for path in files}
        result["segments"] += 1
    file.write_text(json.dumps(result))


def long_run(project: Path, episodes: int, environment: dict[str, str]) -> None:
    make_project(project, CONFIG, environment)
    measure("snakemake", "results/b/tables/scores.csv", folder=project, environment=environment)
    in_new_process(lengthen, project, episodes)


def job_inputs(project: str) -> list[str]:
    """Writes the input of each of the STEPS."""
    with contextlib.chdir(project):
        jobs = publishing_jobs(plan_experiment(load_experiment([Path("config.yaml")])))
        [run] = jobs.runs
        chosen = [run.merge, run.merge.export(), run.evaluate, jobs.aggregate, jobs.plot, jobs.report]
        for job in chosen:
            job.write_input()
    return [str(job.input_file) for job in chosen]


def peaks_now(project: Path, episodes: int) -> list[float]:
    long_run(project, episodes, ONE_THREAD)
    inputs = in_new_process(job_inputs, project).answer
    commands = [[*script_command(step), file] for step, file in zip(STEPS, inputs, strict=True)]
    return [measure(*command, folder=project).peak_mb for command in commands]


def peaks_at_first(project: Path, episodes: int, release: Path) -> list[float]:
    """Of the first two STEPS."""
    environment = first_release(release)
    long_run(project, episodes, environment)
    source = f"results/b/.work/{RUN}/source.json"
    commands = [[sys.executable, release / f"workflow/scripts/{step}.py", source] for step in STEPS[:2]]
    return [measure(*command, folder=project, environment=environment).peak_mb for command in commands]


def print_peaks(seedbed: str, episodes: int, project: Path, peaks: list[float]) -> None:
    """Prints a row for a run that was published whole, and frees its disk space."""
    with (project / "results/b" / RUN / "episodes.csv").open("rb") as file:
        assert sum(1 for _ in file) > episodes
    shutil.rmtree(project)
    cells = [f"{peak:,.0f}" for peak in peaks]
    print_row(f"{seedbed}, {episodes:,} episodes", *cells, *[""] * (len(STEPS) - len(cells)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, nargs="+", default=[1_000_000, 10_000_000])
    sizes = parser.parse_args().episodes
    print_header("Peak MB", *STEPS)
    with scratch() as root:
        project = root / "project"
        print_peaks(FIRST_RELEASE, sizes[0], project, peaks_at_first(project, sizes[0], root / "release"))
        for size in sizes:
            print_peaks("now", size, project, peaks_now(project, size))
