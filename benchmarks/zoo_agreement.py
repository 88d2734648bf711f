"""Do Seedbed and RL Zoo give one model the same score? Seedbed trains and scores it, and the Zoo's `enjoy` plays it.

Both intervals use the spread of the Zoo's episodes. For the v5 id, the Zoo is given `--env-kwargs frameskip:1`.
"""

import math
import shutil
import sys
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

import seedbed
from common import make_project, measure, print_header, print_row, scratch
from seedbed.reporting.text.formatting import with_interval
from seedbed.stats.inference.intervals import t_quantile


@dataclass(frozen=True)
class Case:
    env_id: str
    env: dict[str, Any]
    algo: str
    steps: int
    episodes: int
    zoo_entry: str
    # The Zoo plays for a number of steps. These give about as many episodes.
    zoo_steps: int
    zoo_arguments: tuple[str, ...] = ()


SAMPLED = {"evaluation": {"deterministic": False}}
CASES = (
    Case("MiniGrid-Empty-Random-5x5-v0", SAMPLED, "ppo", 40_960, 200, "MiniGrid-Empty-Random-5x5-v0", 3_000),
    # Asterix has lives and pays 50 points at a time, so a per-life or clipped score would stand out.
    # The Zoo's entry is for ids that skip no frames themselves.
    Case("ALE/Asterix-v5", {}, "a2c", 4_000, 60, "atari", 16_000, ("--env-kwargs", "frameskip:1")),
)


def train(case: Case, project: Path) -> tuple[float, Path]:
    """The run's score, and its folder."""
    config = {
        "name": "zoo",
        "seeds": 1,
        "steps": case.steps,
        "envs": {case.env_id: case.env},
        "agents": {case.algo: {"zoo": True}},
        "evaluation": {"every": 0, "episodes": 1, "final_episodes": case.episodes},
    }
    measure("snakemake", "--cores", "1", "results/zoo/tables/scores.csv", folder=make_project(project, config))
    [score] = seedbed.load(project / "results/zoo").scores["score"]
    [folder] = project.glob("results/zoo/runs/*/*/seed-0")
    return score, folder


def returns_in_the_zoo(case: Case, run: Path, logs: Path) -> pd.Series:
    """Lays the model out as the Zoo's own training would, beside the Zoo's own settings, and plays it."""
    name = case.env_id.replace("/", "-")
    settings = logs / case.algo / f"{name}_1" / name
    settings.mkdir(parents=True)
    shutil.copy(run / "model.zip", settings.parent / f"{name}.zip")
    if (run / "model.vecnormalize.pkl").exists():
        shutil.copy(run / "model.vecnormalize.pkl", settings / "vecnormalize.pkl")
    entries = yaml.safe_load((resources.files("rl_zoo3") / f"hyperparams/{case.algo}.yml").read_text())
    (settings / "config.yml").write_text(yaml.safe_dump(entries[case.zoo_entry]))
    command = [sys.executable, "-m", "rl_zoo3.enjoy", "--algo", case.algo, "--env", case.env_id, "--folder", logs]
    measure(*command, "--no-render", "-n", case.zoo_steps, "--reward-log", logs / "played", *case.zoo_arguments)
    return pd.read_csv(logs / "played/0.monitor.csv", skiprows=1)["r"]


def compare(case: Case) -> bool:
    """Prints the two scores, and says whether the interval of their difference holds 0."""
    with scratch() as project:
        score, run = train(case, project)
        returns = returns_in_the_zoo(case, run, project / "logs")
    # Seedbed stores only the mean. If the two play alike, the Zoo's episodes give the spread of both.
    spread = float(t_quantile(len(returns) - 1)) * returns.std()
    ours = spread / math.sqrt(case.episodes)
    theirs = spread / math.sqrt(len(returns))
    gap, gap_width = score - returns.mean(), math.hypot(ours, theirs)
    print_row(
        f"{case.algo.upper()}, {case.env_id}, {case.steps:,} steps",
        f"{shown(score, ours)}, {case.episodes} episodes",
        f"{shown(returns.mean(), theirs)}, {len(returns)} episodes",
        shown(gap, gap_width),
    )
    return abs(gap) <= gap_width


def shown(value: float, half_width: float) -> str:
    return with_interval(value, value - half_width, value + half_width)


if __name__ == "__main__":
    print_header("Mean return [95% interval]", "Seedbed", "RL Zoo", "Difference")
    agreements = [compare(case) for case in CASES]
    sys.exit(0 if all(agreements) else "The scores differ by more than their intervals allow.")
