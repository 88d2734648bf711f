"""How often each nominal 95% interval covers the truth, by each method.

Real scores are ARLBench's (AutoML Hannover, BSD licence). They need SEEDBED_TEST_TUNING; see tuning.py.
"""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from common import print_header, print_row
from seedbed.metrics import Scale
from seedbed.stats.inference.aggregates import ACROSS_ENVS, WITHIN_ENV
from seedbed.stats.inference.bounds import EnvSample, ObservedRange
from seedbed.stats.inference.caveats import is_approximate
from seedbed.stats.inference.comparisons import difference, improvement
from seedbed.stats.inference.intervals import Estimate, estimate, share_above

UNBOUNDED = ("normal", "skewed", "unequally noisy", "heavily skewed", "near a ceiling, no bounds given")
BOUNDED = ("bell-shaped within bounds", "at a ceiling", "near a ceiling", "real")
SHAPES = (*UNBOUNDED, *BOUNDED)
OTHER_METHODS = ("t", "bounded", "percentile")
ENVS = 4
CENTRES = np.array([[0.4], [0.5], [0.7], [0.9]])
PROFILE_LEVEL = np.array([0.6])
# A row is a statistic and a number of envs.
ROWS = [(name, envs) for name in (*ACROSS_ENVS, "difference", "p_improvement") for envs in (1, ENVS)]
ROWS.append(("profile", ENVS))


def simulate(shape: str, runs: int, generator: np.random.Generator, rival: bool) -> np.ndarray:
    """Normalised scores, with a row for each env. The rival is a little worse."""
    size = (ENVS, runs)
    if "ceiling" in shape:
        fails = generator.random(size) < (0.3 if rival else 0.15)
        successes = 1.0 if shape == "at a ceiling" else generator.uniform(0.97, 1, size)
        return np.where(fails, generator.uniform(0.1, 0.6, size), successes)
    means = CENTRES - 0.1 * rival
    if shape == "bell-shaped within bounds":
        return generator.beta(10 * means, 10 * (1 - means), size)
    spreads = np.full((ENVS, 1), 0.15)
    if shape == "unequally noisy":
        spreads = np.array([[0.08 if rival else 0.4], [0.08], [0.08], [0.08]])
    if gamma_shape := {"skewed": 4, "heavily skewed": 1}.get(shape):
        return means + spreads * (generator.gamma(gamma_shape, size=size) - gamma_shape) / gamma_shape**0.5
    return means + spreads * generator.normal(size=size)


@cache
def real_tasks() -> list[np.ndarray]:
    """Each task's final returns, by setting and seed, with its worst at 0 and its best at 1."""
    tasks = []
    for file in sorted(Path(os.environ["SEEDBED_TEST_TUNING"]).glob("*.npz")):
        returns = np.load(file)["returns"][..., -1].astype(float)
        worst, best = np.nanmin(returns), np.nanmax(returns)
        scores = np.nan_to_num((returns - worst) / (best - worst))
        # Any method covers a setting whose seeds all tie.
        tasks.append(scores[np.ptp(scores, axis=1) > 0])
    return tasks


def resample_seeds(population: np.ndarray, runs: int, generator: np.random.Generator) -> np.ndarray:
    """Draws runs from each row. A seed that is drawn twice makes no tie, which would earn a mark unfairly."""
    is_unique = (population[:, :, None] == population[:, None]).sum(axis=2) == 1
    seeds = generator.integers(population.shape[1], size=(ENVS, runs))
    jitter = 1e-11 * generator.random(seeds.shape) * np.take_along_axis(is_unique, seeds, axis=1)
    return np.take_along_axis(population, seeds, axis=1) * (1 - jitter)


def envs_of(scores: np.ndarray, statistic: str, envs: int) -> list[np.ndarray]:
    """One env is the first, or for the gap the one near 1."""
    if envs == 1 and statistic == "optimality_gap":
        return [scores[-1]]
    return list(scores[:envs])


def tested(envs: int) -> str:
    return "mean" if envs == 1 else "iqm"


def truth(statistic: str, envs: int, ours: np.ndarray, theirs: np.ndarray) -> float:
    """The statistic of whole populations, in which the runs of a column meet each other."""
    scores = envs_of(ours, statistic, envs)
    if statistic == "difference":
        return truth(tested(envs), envs, ours, ours) - truth(tested(envs), envs, theirs, theirs)
    if statistic == "p_improvement":
        return float(np.sign(ours - theirs)[:envs].mean() + 1) / 2
    if statistic == "profile":
        return float(share_above(scores, PROFILE_LEVEL).share[0])
    return float((WITHIN_ENV if envs == 1 else ACROSS_ENVS)[statistic](scores))


@cache
def simulated_truths(shape: str) -> dict[tuple[str, int], float]:
    generator = np.random.default_rng(0)
    ours, theirs = (simulate(shape, 1_000_000, generator, rival) for rival in (False, True))
    return {row: truth(*row, ours, theirs) for row in ROWS}


def trial(
    shape: str, runs: int, row: tuple[str, int], generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, float]:
    """Two agents' scores, and the truth. Real agents are random settings on random tasks, each with its ten seeds."""
    if shape != "real":
        ours, theirs = (simulate(shape, runs, generator, rival) for rival in (False, True))
        return ours, theirs, simulated_truths(shape)[row]
    tasks = [real_tasks()[index] for index in generator.permutation(len(real_tasks()))[:ENVS]]
    ours, theirs = (np.array([task[generator.integers(len(task))] for task in tasks]) for _ in range(2))
    seeds = ours.shape[1]
    true_value = truth(*row, np.repeat(ours, seeds, axis=1), np.tile(theirs, seeds))
    return resample_seeds(ours, runs, generator), resample_seeds(theirs, runs, generator), true_value


def interval(statistic: str, envs: int, ours: np.ndarray, theirs: np.ndarray, method: str, scale: Scale) -> Estimate:
    first, second = envs_of(ours, statistic, envs), envs_of(theirs, statistic, envs)
    # Without bounds, the floor is an untrained policy's score.
    seen = [ObservedRange(min(0, *both), max(both)) for both in map(np.append, first, second)]

    def of(scores: list[np.ndarray], name: str) -> Estimate:
        return estimate(list(map(EnvSample, scores, [scale] * envs, seen)), name, method, envs > 1)

    if statistic == "difference":
        return difference(of(first, tested(envs)), of(second, tested(envs)), method)
    if statistic == "p_improvement":
        return improvement(first, second, method)
    if statistic == "profile":
        return Estimate(*(float(column[0]) for column in share_above(first, PROFILE_LEVEL)))
    return of(first, statistic)


@dataclass(frozen=True)
class Coverage:
    """Shares of the trials that gave an interval."""

    covering: float
    marked: float
    # The share of all trials.
    given: float


def coverage(shape: str, runs: int, row: tuple[str, int], method: str, trials: int) -> Coverage:
    generator = np.random.default_rng([SHAPES.index(shape), runs])
    scale = Scale(low=0, high=1) if shape in BOUNDED else Scale()
    # These are cheap. Order statistics cover 95.9% at 20 seeds, which takes many trials to tell from 95%.
    if row in (("median", 1), ("mean", 1)) and method != "percentile":
        trials *= 5
    covering = []
    marked = []
    for _ in range(trials):
        ours, theirs, true_value = trial(shape, runs, row, generator)
        found = interval(*row, ours, theirs, method, scale)
        if not np.isnan(found.low):
            covering.append(found.low - 1e-9 <= true_value <= found.high + 1e-9)
            marked.append(is_approximate(found.caveats))
    return Coverage(float(np.mean(covering)), float(np.mean(marked)), len(covering) / trials)


def cell(shape: str, runs: int, row: tuple[str, int], trials: int, methods: list[str]) -> str:
    """The default's coverage with its marks, and then that of the other methods."""
    default = coverage(shape, runs, row, "auto", trials)
    text = f"{100 * default.covering:.0f}"
    if default.marked > 0.5:
        text += "\\*"
    elif default.covering < 0.9:
        text += "!"
    if default.given < 0.9:
        text += "†"
    if row[0] == "profile":
        return text
    others = [f"{100 * coverage(shape, runs, row, method, trials).covering:.0f}" for method in methods]
    return " / ".join([text, *others])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=400)
    parser.add_argument("--seeds", type=int, nargs="+", default=[3, 5, 10, 20])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--beside", nargs="*", choices=OTHER_METHODS, default=OTHER_METHODS, help="methods beside auto")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    print("\\* mostly marked approximate; ! under 90% and mostly unmarked; † no interval in over a tenth of trials")
    with ProcessPoolExecutor(options.workers) as pool:
        for shape in options.shapes:
            if shape == "real" and not os.environ.get("SEEDBED_TEST_TUNING"):
                print("\nReal scores are skipped: SEEDBED_TEST_TUNING is not set.")
                continue
            methods = [method for method in options.beside if method != "bounded" or shape in BOUNDED]
            cells = {}
            for row in ROWS:
                cells[row] = [pool.submit(cell, shape, runs, row, options.trials, methods) for runs in options.seeds]
            title = f"{shape.capitalize()}: {' / '.join(['auto', *methods])}"
            print_header(title, *(f"{runs} seeds" for runs in options.seeds))
            for (statistic, envs), futures in cells.items():
                place = "1 env" if envs == 1 else f"{envs} envs"
                print_row(f"{statistic}, {place}", *(future.result() for future in futures))


if __name__ == "__main__":
    main()
