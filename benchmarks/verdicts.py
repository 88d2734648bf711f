"""What `interval: auto` covers, claims falsely and finds, beside Student's and Welch's t.

Real scores are ARLBench's (AutoML Hannover, BSD licence). They need SEEDBED_TEST_TUNING; see tuning.py.

Normal scores have an SD of a tenth of their mean. Real runs are drawn from the ten seeds of a random setting. A task's
worst and best returns serve as bounds, and without them the 20% quantile of its first evaluations as the untrained
score. About 3% of those trials have no interval without bounds, since all scores tie, and are not counted.
"""

import argparse
import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from common import print_header, print_row
from seedbed.metrics import Scale
from seedbed.stats.inference.bounds import EnvSample, ObservedRange
from seedbed.stats.inference.comparisons import difference
from seedbed.stats.inference.intervals import Estimate, estimate

# The mean of an agent that scores 0.97 to 1, and 0.1 to 0.6 in the 15% of runs that fail.
CEILING_MEAN = 0.85 * 0.985 + 0.15 * 0.35
METHODS = {"t": ("t", True), "auto": ("auto", True), "auto, no bounds": ("auto", False)}


class Trial(NamedTuple):
    """Two agents' scores on each env, between 0 and `top`, and their true means."""

    first: list[np.ndarray]
    second: list[np.ndarray]
    means: tuple[float, float]
    # The worst score of an untrained policy.
    untrained: float = 0.0
    top: float = 1.0


Case = Callable[[np.random.Generator, int], Trial]


def near_ceiling(draw: np.random.Generator, n: int) -> np.ndarray:
    return np.where(draw.random(n) < 0.15, draw.uniform(0.1, 0.6, n), draw.uniform(0.97, 1, n))


def normal(draw: np.random.Generator, n: int, envs: int = 1, gap: float = 0.0) -> Trial:
    first, second = (list(draw.normal(mean, 0.1, (envs, n))) for mean in (1, 1 - gap))
    return Trial(first, second, (1, 1 - gap), top=2)


def ceiling_against_steady(draw: np.random.Generator, n: int) -> Trial:
    return Trial([near_ceiling(draw, n)], [draw.normal(CEILING_MEAN, 0.02, n)], (CEILING_MEAN, CEILING_MEAN))


def both_near_ceiling(draw: np.random.Generator, n: int, envs: int) -> Trial:
    first, second = ([near_ceiling(draw, n) for _ in range(envs)] for _ in range(2))
    return Trial(first, second, (CEILING_MEAN, CEILING_MEAN))


def successes(draw: np.random.Generator, n: int) -> Trial:
    first, second = (draw.random((2, n)) < 0.5).astype(float)
    return Trial([first], [second], (0.5, 0.5))


def perfect_against(draw: np.random.Generator, n: int, mean: float, sd: float) -> Trial:
    return Trial([np.ones(n)], [np.clip(draw.normal(mean, sd, n), 0, 1)], (1, mean))


@cache
def real_tasks() -> list[tuple[np.ndarray, float]]:
    """Each task's final returns by setting and seed, from 0 to 1, and the 20% quantile of its first evaluations."""
    tasks = []
    for file in sorted(Path(os.environ["SEEDBED_TEST_TUNING"]).glob("*.npz")):
        returns = np.load(file)["returns"].astype(float)
        worst, best = np.nanmin(returns[..., -1]), np.nanmax(returns[..., -1])
        scores = np.nan_to_num((returns - worst) / (best - worst))
        final = scores[..., -1]
        # Any method covers a setting whose seeds all tie.
        tasks.append((final[np.ptp(final, axis=1) > 0], float(np.quantile(scores[..., 0], 0.2))))
    return tasks


def real(draw: np.random.Generator, n: int, envs: int = 1, same: bool = False) -> Trial:
    """Random settings on random tasks, with runs drawn from their ten seeds."""
    tasks = [real_tasks()[index] for index in draw.permutation(len(real_tasks()))[:envs]]
    first, second = ([draw.choice(settings) for settings, _ in tasks] for _ in range(2))
    if same:
        second = first

    def runs(seeds: np.ndarray) -> np.ndarray:
        # A seed that is drawn twice must make no tie, which would bring Gaffke's interval unfairly.
        chosen = draw.choice(seeds, n)
        is_unique = (chosen[:, None] == seeds).sum(axis=1) == 1
        return chosen * (1 - 1e-9 * draw.random(n) * is_unique)

    return Trial(list(map(runs, first)), list(map(runs, second)), (np.mean(first), np.mean(second)), tasks[0][1])


def estimates(trial: Trial, interval: str, has_bounds: bool) -> tuple[Estimate, Estimate]:
    """The first agent's, and the difference."""
    envs = len(trial.first)
    scales = [Scale(low=0, high=trial.top) if has_bounds else Scale()] * envs
    seen = [ObservedRange(min(trial.untrained, *both), max(both)) for both in map(np.append, trial.first, trial.second)]
    first, second = (
        estimate(list(map(EnvSample, scores, scales, seen)), "mean" if envs == 1 else "iqm", interval, envs > 1)
        for scores in (trial.first, trial.second)
    )
    return first, difference(first, second, interval)


class Outcome(NamedTuple):
    mean_covered: float
    difference_covered: float
    mean_width: float
    difference_width: float
    clear: float


def covers(found: Estimate, truth: float) -> float:
    return np.nan if np.isnan(found.low) else found.low - 1e-8 <= truth <= found.high + 1e-8


@cache
def outcome(case: Case, seeds: int, method: str, trials: int) -> Outcome:
    """The means over trials. Without bounds, runs that all tie with every other on the env get no interval."""
    draw = np.random.default_rng(seeds)
    rows = []
    for _ in range(trials):
        trial = case(draw, seeds)
        mean, gap = estimates(trial, *METHODS[method])
        rows.append(
            Outcome(
                covers(mean, trial.means[0]),
                covers(gap, trial.means[0] - trial.means[1]),
                mean.high - mean.low,
                gap.high - gap.low,
                gap.low > 0 or gap.high < 0,
            )
        )
    return Outcome(*np.nanmean(rows, axis=0))


ROWS: dict[str, list[tuple[str, Case, str]]] = {
    "Covered, %": [
        ("mean, normal", normal, "mean_covered"),
        ("mean, near a ceiling", ceiling_against_steady, "mean_covered"),
        ("mean, real", real, "mean_covered"),
        ("difference, normal", normal, "difference_covered"),
        ("difference, near a ceiling against steady", ceiling_against_steady, "difference_covered"),
        ("difference, real", real, "difference_covered"),
    ],
    "Width, % of t's": [("mean, normal", normal, "mean_width"), ("difference, normal", normal, "difference_width")],
    "Clear between equals, %": [
        ("normal", normal, "clear"),
        ("near a ceiling against steady", ceiling_against_steady, "clear"),
        ("successes, half the time", successes, "clear"),
        ("real", lambda draw, n: real(draw, n, same=True), "clear"),
        ("3 envs, normal", lambda draw, n: normal(draw, n, envs=3), "clear"),
        ("3 envs, near a ceiling", lambda draw, n: both_near_ceiling(draw, n, 3), "clear"),
        ("3 envs, real", lambda draw, n: real(draw, n, 3, same=True), "clear"),
    ],
    "Clear between unequals, %": [
        ("normal, 2 SD apart", lambda draw, n: normal(draw, n, gap=0.2), "clear"),
        ("real", real, "clear"),
        ("always 1 against 0.55 ± 0.2", lambda draw, n: perfect_against(draw, n, 0.55, 0.2), "clear"),
        ("always 1 against random, 0.05 ± 0.01", lambda draw, n: perfect_against(draw, n, 0.05, 0.01), "clear"),
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--seeds", type=int, nargs="+", default=[5, 10])
    options = parser.parse_args()

    def percent(case: Case, seeds: int, method: str, field: str) -> str:
        value = getattr(outcome(case, seeds, method, options.trials), field)
        if field.endswith("width"):
            value /= getattr(outcome(case, seeds, "t", options.trials), field)
        return f"{100 * value:.1f}"

    for title, rows in ROWS.items():
        print_header(f"{title}, at {' / '.join(map(str, options.seeds))} seeds", *METHODS)
        for name, case, field in rows:
            if "real" in name and not os.environ.get("SEEDBED_TEST_TUNING"):
                continue
            print_row(name, *(" / ".join(percent(case, n, each, field) for n in options.seeds) for each in METHODS))


if __name__ == "__main__":
    main()
