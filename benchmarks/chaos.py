"""Kills trainers and Snakemake at random moments, and checks that the results equal an unbroken run's.

The runs are PPO, DQN and SAC, and checkpoint every 100 steps. Each seeded SIGKILL is followed by the same `snakemake`
command. Weights and all CSVs are compared.
"""

import argparse
import csv
import json
import random
import shutil
import subprocess
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from common import ENVIRONMENT, make_project, measure, print_header, print_row, scratch
from seedbed.store.run import LOG

SMALL = {"policy_kwargs": {"net_arch": [16]}}


def config(steps: int, seeds: int) -> dict[str, object]:
    return {
        "name": "chaos",
        "seeds": seeds,
        "steps": steps,
        "envs": ["CartPole-v1", "Pendulum-v1"],
        "agents": {
            "ppo": {
                "only": ["CartPole-v1"],
                "normalize": True,
                "params": SMALL | {"n_steps": 64, "n_epochs": 4, "learning_rate": "lin_1e-3"},
            },
            "dqn": {"only": ["CartPole-v1"], "params": SMALL},
            "sac": {"only": ["Pendulum-v1"], "params": SMALL | {"batch_size": 32, "train_freq": 16}},
        },
        "evaluation": {"every": 500, "episodes": 2, "final_episodes": 3, "max_episode_steps": 50},
        "checkpoint": {"every_steps": 100},
        "analysis": {"tags": ["eval/mean_reward"], "formats": ["png"]},
    }


def repeatable_results(project: Path) -> dict[str, object]:
    results, found = project / "results/chaos", {}
    for path in [*results.glob("runs/*/*/*/*.csv"), *results.glob("tables/*.csv")]:
        with path.open(newline="") as file:
            rows = [row for row in csv.DictReader(file) if not row.get("tag", "").startswith("time/")]
        found[str(path.relative_to(results))] = [
            {k: v for k, v in row.items() if "time" not in k and "seconds" not in k} for row in rows
        ]
    records = {
        str(path.relative_to(results)): json.loads(path.read_text()) for path in results.glob("runs/*/*/*/run.json")
    }
    return found | {
        name: (record["weights_sha256"], record["exact"], record["warnings"]) for name, record in records.items()
    }


class Chaos:
    def __init__(self, project: Path, seed: int) -> None:
        self.project, self.random = project, random.Random(seed)
        self.kills: Counter[str] = Counter()
        # Only descendants of our own Snakemake processes are ever signalled. Orphans stay in this set.
        self.started: set[psutil.Process] = set()

    def trainers(self, snakemake: psutil.Popen) -> dict[Path, psutil.Process]:
        with suppress(psutil.NoSuchProcess):
            self.started |= set(snakemake.children(recursive=True) if snakemake.poll() is None else ())
        found = {}
        self.started = {process for process in self.started if process.is_running()}
        # A job's supervisor holds the run's log open, and so does the trainer that it forks. The later is the victim.
        for process in sorted(self.started, key=lambda each: each.pid):
            with suppress(psutil.Error):
                for path in (Path(file.path) for file in process.open_files()):
                    if path.name == LOG:
                        found[path.parent] = process
        return found

    def strike(self, snakemake: psutil.Popen) -> bool:
        """Waits a random time, or for a checkpoint to begin, and kills. Says whether it hit anything."""
        kind = self.random.choices(["trainer", "checkpoint", "snakemake"], [9, 6, 4])[0]
        deadline = time.monotonic() + (6 if kind == "checkpoint" else self.random.uniform(0, 2.5))
        while time.monotonic() < deadline and snakemake.poll() is None:
            for folder, trainer in self.trainers(snakemake).items() if kind == "checkpoint" else ():
                for _ in range(10):
                    for partial in folder.glob("checkpoints/.*.partial"):
                        if is_training(trainer) and kill(trainer):
                            self.kills["a trainer, " + ("in mid-checkpoint" if partial.exists() else "training")] += 1
                            return True
                    time.sleep(0.002)
            time.sleep(0.02)
        trainers = list(self.trainers(snakemake).values())
        if snakemake.poll() is not None or not (trainers or kind == "snakemake"):
            return False
        victim = snakemake if kind == "snakemake" else self.random.choice(trainers)
        doing = "training" if is_training(victim) else "starting, waiting or scoring"
        if hit := kill(victim):
            self.kills["Snakemake" if victim is snakemake else f"a trainer, {doing}"] += 1
        return hit

    def run_to_the_end(self, most_kills: int) -> None:
        """Types the same command until it succeeds. A command that nothing disturbed must succeed."""
        while True:
            with (self.project / "output.log").open("w") as log:
                snakemake = psutil.Popen(
                    ["snakemake"], cwd=self.project, env=ENVIRONMENT, stdout=log, stderr=subprocess.STDOUT
                )
            disturbed = False
            while snakemake.poll() is None and self.kills.total() < most_kills:
                disturbed |= self.strike(snakemake)
            if snakemake.wait() == 0:
                while self.trainers(snakemake):
                    time.sleep(0.1)
                return
            if not disturbed:
                raise RuntimeError(f"snakemake did not recover:\n{(self.project / 'output.log').read_text()}")


def is_training(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return any("tfevents" in file.path for file in process.open_files())
    return False


def kill(process: psutil.Process) -> bool:
    try:
        process.kill()
    except psutil.NoSuchProcess:
        return False
    time.sleep(0.05)
    return True


def run_chaos(folder: Path, kills: int, seed: int, steps: int, seeds: int) -> tuple[Counter[str], list[bool]]:
    """The kills by kind, and for each experiment that ran to its end, whether it equals the unbroken one."""
    undisturbed, project = (make_project(folder / name, config(steps, seeds)) for name in ("undisturbed", "stormy"))
    measure("snakemake", folder=undisturbed)
    expected, chaos, identical = repeatable_results(undisturbed), Chaos(project, seed), []
    while chaos.kills.total() < kills:
        for path in [project / "results/chaos", *project.glob("results/.store/" + "?" * 20)]:
            shutil.rmtree(path, ignore_errors=True)
        chaos.run_to_the_end(kills)
        identical.append(repeatable_results(project) == expected)
    return chaos.kills, identical


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with scratch() as folder:
        counts, outcomes = run_chaos(folder, arguments.kills, arguments.seed, steps=4000, seeds=2)
    print_header("SIGKILL of", "Times")
    for name, count in counts.most_common():
        print_row(name, count)
    print(f"\n{sum(outcomes)} of {len(outcomes)} experiments of 6 runs ended identical to the unbroken one.")
    raise SystemExit(not all(outcomes))
