"""Peak memory of the steps that publish a run of very many episodes, and of the steps after them.

The run is a tiny real one, whose segments go on with made-up episodes. Ten million of them need 15 GB of disk.
The peer reads the same segments with `EventAccumulator`, and writes the same CSV. It runs at the smallest size only.
"""

import argparse
import contextlib
import json
import sys
from pathlib import Path

import numpy as np

from common import in_new_process, make_project, measure, print_header, print_row, scratch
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
# A program of its own, so that Seedbed's modules do not count towards its memory.
TENSORBOARD = """
import resource, sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

events = EventAccumulator(sys.argv[1], {"scalars": 0}).Reload()
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024)
import pandas as pd

rows = ((one.step, one.wall_time, tag, one.value) for tag in events.Tags()["scalars"] for one in events.Scalars(tag))
pd.DataFrame(rows, columns=["step", "wall_time", "tag", "value"]).to_csv(sys.argv[2], index=False)
"""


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


def job_inputs(project: str) -> list[str]:
    """Writes the input of each of the STEPS."""
    with contextlib.chdir(project):
        jobs = publishing_jobs(plan_experiment(load_experiment([Path("config.yaml")])))
        [run] = jobs.runs
        chosen = [run.merge, run.merge.export(), run.evaluate, jobs.aggregate, jobs.plot, jobs.report]
        for job in chosen:
            job.write_input()
    return [str(job.input_file) for job in chosen]


def seedbed_peaks(project: Path, episodes: int) -> list[float]:
    make_project(project, CONFIG)
    measure("snakemake", "results/b/tables/scores.csv", folder=project)
    in_new_process(lengthen, project, episodes)
    inputs = in_new_process(job_inputs, project).answer
    commands = [[*script_command(step), file] for step, file in zip(STEPS, inputs, strict=True)]
    peaks = [measure(*command, folder=project).peak_mb for command in commands]
    assert count_lines(project / "results/b" / RUN / "episodes.csv") > episodes
    return peaks


def tensorboard_peaks(project: Path) -> list[float]:
    """After reading the run's segments, and after writing their points as a CSV."""
    [segments] = project.glob("results/.store/*/segments")
    ran = measure(sys.executable, "-c", TENSORBOARD, segments, project / "peer.csv")
    assert count_lines(project / "peer.csv") == count_lines(project / "results/b" / RUN / "scalars.csv")
    return [ran.answer, ran.peak_mb]


def count_lines(path: Path) -> int:
    with path.open("rb") as file:
        return sum(1 for _ in file)


def print_peaks(name: str, episodes: int, peaks: list[float]) -> None:
    cells = [f"{peak:,.0f}" for peak in peaks]
    print_row(f"{name}, {episodes:,} episodes", *cells, *[""] * (len(STEPS) - len(cells)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, nargs="+", default=[1_000_000, 10_000_000])
    sizes = parser.parse_args().episodes
    print_header("Peak MB", *STEPS)
    for size in sizes:
        with scratch() as project:
            peaks = seedbed_peaks(project, size)
            if size == min(sizes):
                print_peaks("TensorBoard's reader and pandas", size, tensorboard_peaks(project))
            print_peaks("Seedbed", size, peaks)
