"""Replays Seedbed's search, and RL Zoo's way of tuning, on the recorded learning curves in SEEDBED_TEST_TUNING.

Each `.npz` there is a task, with `settings` (settings × keys) and `returns` (settings × seeds × 10 evaluations).

Each of ARLBench's tasks has 256 settings on 10 seeds, and is replayed 20 times. A proposal gets the nearest untried
setting, and trial 0 is a random one. RL Zoo's tuner is Optuna's TPE and median pruner with the Zoo's settings, with ten
evaluations, one seed, and the last evaluation as the score. It all takes 6 CPU minutes.
"""

import argparse
import os
import sys
from dataclasses import dataclass
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np
import optuna
from scipy import stats

from common import print_header, print_row
from seedbed.tuning.schedule import seed_count, slots_per_round, tuning_score
from seedbed.tuning.search import advance, quiet_optuna
from seedbed.tuning.state import TENTHS, Dimension, Observation, SearchDesign, SearchState

BUDGETS = (16, 32, 64)
CUT = 3
# RL Zoo's default for `--n-startup-trials`.
ZOO_STARTUP_TRIALS = 10


@dataclass(frozen=True)
class Winner:
    row: int
    tuning_score: float


class Replay:
    """One tuner's view of a task. It sees the seeds in a shuffled order, and each row of settings at most once."""

    def __init__(self, path: Path, generator: np.random.Generator) -> None:
        task = np.load(path)
        returns = task["returns"].astype(float)
        returns = np.where(np.isnan(returns), np.nanmin(returns), returns)
        # The mean final return is 0 over all settings, and 1 for the best.
        finals = returns[:, :, -1].mean(axis=1)
        self.returns = generator.permutation((returns - finals.mean()) / (finals.max() - finals.mean()), axis=1)
        # `advance` has fixed seeds of its own. Shuffled and mirrored keys make its proposals differ between repeats.
        ranks = generator.permutation(stats.rankdata(task["settings"], axis=0), axis=1)
        places = (ranks - 0.5) / len(ranks)
        self.places = np.where(generator.random(places.shape[1]) < 0.5, places, 1 - places)
        self.keys = [f"key{index}" for index in range(places.shape[1])]
        self.generator = generator
        self.tried: list[int] = []

    def take_nearest_row(self, values: dict[str, float]) -> int:
        distances = np.linalg.norm(self.places - [values[key] for key in self.keys], axis=1)
        distances[self.tried] = np.inf
        self.tried.append(int(distances.argmin()))
        return self.tried[-1]

    def true_score(self, row: int) -> float:
        """The mean final return on the seeds that no tuner sees at any budget."""
        seen = seed_count(SearchDesign(max(BUDGETS), {}, {}, CUT, lower_is_better=False, by_area=False))
        return float(self.returns[row, seen:, -1].mean())


def seedbed_search(replay: Replay, budget: int) -> Winner:
    space = {key: Dimension("uniform", [0.0, 1.0]) for key in replay.keys}
    # The tasks have no default setting, so trial 0 is a random one.
    own_values = {key: replay.generator.random() for key in replay.keys}
    design = SearchDesign(budget, space, own_values, CUT, lower_is_better=False, by_area=False)
    state = advance(design, SearchState(), [])
    rows: list[int] = []
    for _ in slots_per_round(design):
        rows += [replay.take_nearest_row(trial.values) for trial in state.trials[len(rows) :]]
        observations = []
        for assignment in state.assignments:
            curve = replay.returns[rows[assignment.trial], assignment.seed_index, : assignment.tenths]
            observations.append(Observation(assignment, curve.tolist(), steps=assignment.tenths))
        state = advance(design, state, observations)
    return Winner(rows[state.winner], tuning_score(design, state, state.winner))


def zoo_search(replay: Replay) -> dict[int, Winner]:
    """TPE and the median pruner as RL Zoo sets them. A trial has one seed, and its score is its last evaluation.

    This does not depend on the budget, so one search gives the winner at each.
    """
    seed = int(replay.generator.integers(2**31))
    study = optuna.create_study(
        direction="maximize",
        sampler=optuna.samplers.TPESampler(n_startup_trials=ZOO_STARTUP_TRIALS, seed=seed, multivariate=True),
        pruner=optuna.pruners.MedianPruner(n_startup_trials=ZOO_STARTUP_TRIALS, n_warmup_steps=TENTHS // 3),
    )
    distributions = {key: optuna.distributions.FloatDistribution(0, 1) for key in replay.keys}
    winners = {}
    spent = 0
    while spent < max(BUDGETS) * TENTHS:
        trial = study.ask(distributions)
        curve = replay.returns[replay.take_nearest_row(trial.params), 0]
        for tenth, value in enumerate(curve, 1):
            spent += 1
            trial.report(value, tenth)
            if trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, curve[-1])
        for budget in BUDGETS:
            if spent <= budget * TENTHS:
                winners[budget] = Winner(replay.tried[study.best_trial.number], study.best_value)
    return winners


def replay_task(path: Path, seed: tuple[int, int]) -> np.ndarray:
    """Has the shape (budgets, 2, 2): for Seedbed and the Zoo, the winner's true score and its optimism."""
    replay = Replay(path, np.random.default_rng(seed))
    with quiet_optuna():
        zoo_winners = zoo_search(replay)
    results = []
    for budget in BUDGETS:
        replay.tried = []
        winners = [seedbed_search(replay, budget), zoo_winners[budget]]
        true_scores = np.array([replay.true_score(winner.row) for winner in winners])
        optimism = [winner.tuning_score for winner in winners] - true_scores
        results.append(np.column_stack([true_scores, optimism]))
    return np.array(results)


def with_interval(by_task: np.ndarray) -> str:
    """The mean, with its 95% t interval over tasks."""
    low, high = stats.ttest_1samp(by_task, 0).confidence_interval()
    return f"{by_task.mean():.2f} ({low:.2f} to {high:.2f})"


def print_table(results: np.ndarray) -> None:
    """`results` has the shape (tasks, budgets, 2, 2)."""
    (score, zoo_score), (optimism, zoo_optimism) = results.transpose(3, 2, 1, 0)
    rows = {
        "True score, Seedbed": score,
        "True score, RL Zoo's way": zoo_score,
        "Seedbed's lead": score - zoo_score,
        "Optimism, Seedbed": optimism,
        "Optimism, RL Zoo's way": zoo_optimism,
    }
    print_header("Budget, in full runs", *map(str, BUDGETS))
    for name, by_budget in rows.items():
        print_row(name, *map(with_interval, by_budget))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=20)
    repeats = parser.parse_args().repeats
    folder = os.environ.get("SEEDBED_TEST_TUNING")
    if not folder:
        print("Skipped: SEEDBED_TEST_TUNING names no folder of learning curves.")
        sys.exit()
    paths = sorted(Path(folder).glob("*.npz"))
    if len(paths) < 2:
        sys.exit(f"SEEDBED_TEST_TUNING: {folder} has {len(paths)} .npz files, and an interval needs two.")
    print(f"{len(paths)} tasks, {repeats} repeats of each.")
    by_task = [[replay_task(path, (task, repeat)) for repeat in range(repeats)] for task, path in enumerate(paths)]
    print_table(np.mean(by_task, axis=1))
