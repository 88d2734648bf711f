"""What Seedbed adds to a script that is an agent, in seconds and in CPU time, beside the same script run plainly.

The seconds added to a run include its publishing, and come from 14 seeds against 2 of a script of half a second. For
the CPU time, both scripts run at once on the same core.
"""

import argparse
import shlex
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from common import ONE_THREAD, make_project, measure, print_header, print_row, scratch, spread

# Its length varies with the seed, so that it does not always end just before Seedbed next looks at it.
SHORT_SCRIPT = """
import random, sys, time

random.seed(sys.argv[1])
with open("progress.csv", "w") as log:
    print("step,eval/mean_reward", file=log)
    for step in range(1, int(sys.argv[2]) + 1):
        print(step, random.random(), sep=",", file=log)
time.sleep(random.random())
"""
# It prints and logs a dozen values after each 128 steps, which is about ten times a second.
LONG_SCRIPT = """
import os, sys

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # Cores differ in speed by more than Seedbed adds.
from stable_baselines3 import PPO
from stable_baselines3.common.logger import configure

model = PPO("MlpPolicy", "CartPole-v1", n_steps=128, seed=int(sys.argv[1]), device="cpu")
model.set_logger(configure("logs", ["stdout", sys.argv[3]]))
model.learn(int(sys.argv[2]))
"""
SHORT_STEPS = 1000


@dataclass(frozen=True)
class CpuSeconds:
    script: float
    seedbed: float


def script_project(folder: Path, script: str, seeds: int, steps: int, *words: str) -> Path:
    agents = {"mine": {"command": shlex.join([sys.executable, "mine.py", "{seed}", "{steps}", *words])}}
    make_project(folder, {"name": "b", "seeds": seeds, "steps": steps, "envs": ["CartPole-v1"], "agents": agents})
    (folder / "mine.py").write_text(script)
    return folder


def short_seconds(folder: Path, seeds: int, other_files: int) -> tuple[float, float]:
    """The seconds that some seeds take one after another: plainly, and under Seedbed from the config to the report."""
    project = script_project(folder / "project", SHORT_SCRIPT, seeds, SHORT_STEPS)
    for number in range(other_files):
        module = project / f"package_{number // 20}/module_{number}.py"
        module.parent.mkdir(exist_ok=True)
        module.write_text(f"NUMBER = {number}\n" * 100)
    plain = [measure(sys.executable, project / "mine.py", seed, SHORT_STEPS, folder=folder) for seed in range(seeds)]
    return sum(run.seconds for run in plain), measure("snakemake", "--cores=1", folder=project).seconds


def compare_seconds(runs: int, repeats: int) -> None:
    """What is added to `runs` more seeds gives the cost of a run, with its publishing and its part of the report."""
    print_header("Project", "A plain run, s", "Added to each run, s", "Added once to the command, s")
    for other_files, name in ((0, "the script alone"), (1000, "with 1,000 other files")):
        plain, each, once = [], [], []
        for _ in range(repeats):
            with scratch() as folder:
                few_plain, few = short_seconds(folder / "few", 2, other_files)
                many_plain, many = short_seconds(folder / "many", 2 + runs, other_files)
            plain.append(many_plain / (2 + runs))
            each.append(((many - many_plain) - (few - few_plain)) / runs)
            once.append(few - few_plain - 2 * each[-1])
        print_row(name, spread(plain, ".2f", ""), spread(each, ".2f", ""), spread(once, ".1f", ""))


def cpu_so_far(snakemake: psutil.Process) -> CpuSeconds:
    """Each process counts with the children that it has waited for. So a script that has ended counts as Seedbed."""
    script = seedbed = 0.0
    for process in [snakemake, *snakemake.children(recursive=True)]:
        used = sum(process.cpu_times()[:4])
        if process.status() != psutil.STATUS_ZOMBIE and "mine.py" in process.cmdline():
            script += used
        else:
            seedbed += used
    return CpuSeconds(script, seedbed)


def cpu_samples(project: Path) -> list[CpuSeconds]:
    samples = []
    log = project.with_suffix(".log")
    with log.open("w") as output:
        snakemake = psutil.Popen("snakemake", cwd=project, env=ONE_THREAD, stdout=output, stderr=subprocess.STDOUT)
        while snakemake.poll() is None:
            with suppress(psutil.NoSuchProcess):
                samples.append(cpu_so_far(snakemake))
            time.sleep(0.2)
    if snakemake.returncode:
        raise RuntimeError(f"snakemake failed:\n{log.read_text()[-4000:]}")
    return samples


def compare_cpu(steps: int, repeats: int) -> None:
    """Both run at once on one core, so that the machine's drift falls on them alike."""
    beside = "Seedbed's processes meanwhile, share of a core"
    print_header("Log", "Plain, CPU s", "The script itself, against plain", beside, "The rest of the command, CPU s")
    for log in ("tensorboard", "csv"):
        plain, itself, shares, rest = [], [], [], []
        for _ in range(repeats):
            with scratch() as folder, ThreadPoolExecutor() as pool:
                project = script_project(folder / "project", LONG_SCRIPT, 1, steps, log)
                peer = pool.submit(measure, sys.executable, project / "mine.py", 0, steps, log, folder=folder)
                samples = cpu_samples(project)
                plain.append(peer.result().cpu_seconds)
            first, *_, last = [sample for sample in samples if sample.script]
            meanwhile = last.seedbed - first.seedbed
            itself.append(last.script / plain[-1])
            shares.append(100 * meanwhile / (last.script + plain[-1]))
            rest.append(max(sample.seedbed for sample in samples) - last.script - meanwhile)
        cells = spread(plain, ".0f", ""), spread(itself, ".3f"), spread(shares, ".2f", "%"), spread(rest, ".1f", "")
        print_row(f"PPO, {log}", *cells)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20, help="of the short script; 0 leaves it out")
    parser.add_argument("--steps", type=int, default=200_000, help="of the long script; 0 leaves it out")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if arguments.runs:
        compare_seconds(arguments.runs, arguments.repeats)
    if arguments.steps:
        compare_cpu(arguments.steps, arguments.repeats)
