"""Do the random streams that neighbouring seeds share under `env_seeds: sb3` narrow the spread of final scores?

Only seeds that lie within `n_envs` of each other share streams. So the spread is taken within experiments of five
neighbouring seeds, as a user would run them, and pooled over experiments whose seeds lie far apart.

Each run is PPO on the fast engine with 8 envs, on Pendulum for 16,384 steps, and stops while it still improves. The
interval is a percentile bootstrap over whole experiments.
"""

import argparse
from contextlib import redirect_stdout
from io import StringIO
from pathlib import Path

import numpy as np

from common import print_header, print_row, scratch
from seedbed.config.experiment import expand
from seedbed.plan.plan import plan_experiment
from seedbed.reporting.text.formatting import number, with_interval
from seedbed.runners.interface import TrainingJob
from seedbed.runners.sb3.evaluation.evaluate import final_evaluation
from seedbed.runners.sb3.training.trainer import Trainer
from seedbed.store.run import StoredRun

SEEDS = 5
RESAMPLES = 10_000
# The runs stop while they still improve, which is where scores spread most.
CONFIG = {
    "name": "env-seeds",
    "steps": 16_384,
    "envs": ["Pendulum-v1"],
    "agents": {
        "ppo": {
            "engine": "fast",
            "n_envs": 8,
            "normalize": {"gamma": 0.9},
            "params": {"n_steps": 128, "batch_size": 256, "gamma": 0.9, "learning_rate": 3e-3},
        }
    },
    "evaluation": {"every": 0, "episodes": 1, "final_episodes": 20, "n_envs": 20},
}


def final_scores(env_seeds: str, first_seed: int, store: Path) -> list[float]:
    """The scores of one experiment."""
    seeds = list(range(first_seed, first_seed + SEEDS))
    scores = []
    for run in plan_experiment(expand(CONFIG | {"seeds": seeds, "env_seeds": env_seeds})).trained:
        stored = StoredRun.create(store, run.spec, run.options)
        with redirect_stdout(StringIO()):
            Trainer(TrainingJob(stored)).train()
        scores.append(final_evaluation(run.spec, stored.folder, run.requests.final)["return"])
    return scores


def compare(shared: np.ndarray, independent: np.ndarray) -> None:
    """Each array has a row for each experiment, and a column for each of its seeds."""
    variances = [scores.var(axis=1, ddof=1) for scores in (shared, independent)]
    # Whole experiments are resampled, since the runs in one may depend on each other.
    generator = np.random.default_rng(0)
    resampled = [generator.choice(each, (RESAMPLES, len(each))).mean(axis=1) for each in variances]
    low, high = np.percentile(np.sqrt(resampled[0] / resampled[1]), [2.5, 97.5])
    deviations = [np.sqrt(each.mean()) for each in variances]
    print_header(f"{len(shared)} experiments of {SEEDS} seeds", "`sb3`", "`independent`", "Ratio [95% interval]")
    print_row("Mean score", number(shared.mean()), number(independent.mean()), "")
    ratio = with_interval(deviations[0] / deviations[1], low, high)
    print_row("Standard deviation within an experiment", *map(number, deviations), ratio)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--experiments", type=int, default=12, help="for each of the two settings")
    first_seeds = range(0, 1000 * parser.parse_args().experiments, 1000)
    with scratch() as store:
        shared, independent = (
            np.array([final_scores(env_seeds, seed, store) for seed in first_seeds])
            for env_seeds in ("sb3", "independent")
        )
    compare(shared, independent)
