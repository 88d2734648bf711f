"""How often each nominal 95% interval covers the truth, beside the percentile bootstrap."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from common import print_header, print_row
from seedbed.analysis.aggregates import ACROSS_ENVS, WITHIN_ENV
from seedbed.analysis.comparisons import difference, improvement
from seedbed.analysis.intervals import Estimate, estimate, share_above

SEEDS = (3, 5, 10, 20)
SHAPES = ("normal", "skewed", "unequally noisy", "at a ceiling", "heavily skewed")
CENTRES = (0.4, 0.5, 0.7, 0.9)
LEVEL = np.array([0.6])


def draw(shape: str, runs: int, generator: np.random.Generator, rival: bool = False) -> list[np.ndarray]:
    """Normalised scores on four envs. The rival is a little worse."""
    size, spreads = (4, runs), np.full((4, 1), 0.15)
    if shape == "at a ceiling":
        return list(np.where(generator.random(size) < (0.3 if rival else 0.15), generator.uniform(0.1, 0.6, size), 1.0))
    if shape == "unequally noisy":
        spreads = np.array([[0.08 if rival else 0.4], [0.08], [0.08], [0.08]])
    skew = {"skewed": 4, "heavily skewed": 1}.get(shape)
    noise = (generator.gamma(skew, size=size) - skew) / skew**0.5 if skew else generator.normal(size=size)
    return list(np.array(CENTRES)[:, None] + spreads * noise - 0.1 * rival)


def intervals(ours: list[np.ndarray], theirs: list[np.ndarray], method: str) -> dict[str, Estimate]:
    found = {}
    # The one env is the first, or for the gap the one near 1.
    for name in WITHIN_ENV:
        found[f"{name}, 1 env"] = estimate([ours[3 * (name == "optimality_gap")]], name, method, across_envs=False)
        found[f"{name}, 4 envs"] = estimate(ours, name, method)
    for envs, count in (("1 env", 1), ("4 envs", 4)):
        found[f"difference, {envs}"] = difference(ours[:count], theirs[:count], method)[0]
        found[f"p_improvement, {envs}"] = improvement(ours[:count], theirs[:count], method)
    if method == "t":
        found["profile, 4 envs"] = Estimate(*(float(each[0]) for each in share_above(ours, LEVEL)))
    return found


def truths(shape: str) -> dict[str, float]:
    generator = np.random.default_rng(0)
    ours, theirs = draw(shape, 1_000_000, generator), draw(shape, 1_000_000, generator, rival=True)
    found = {"profile, 4 envs": float(share_above(ours, LEVEL)[0][0])}
    for name in WITHIN_ENV:
        found[f"{name}, 1 env"] = float(WITHIN_ENV[name]([ours[3 * (name == "optimality_gap")]]))
        found[f"{name}, 4 envs"] = float(ACROSS_ENVS[name](ours))
    for envs, count in (("1 env", 1), ("4 envs", 4)):
        gaps = np.array(ours[:count]) - np.array(theirs[:count])
        found |= {f"difference, {envs}": gaps.mean(), f"p_improvement, {envs}": (np.sign(gaps).mean() + 1) / 2}
    return found


def study(shape: str, runs: int, trials: int) -> dict[tuple[str, str], np.ndarray]:
    """For each statistic and method, a row for each trial: has an interval, covers, is marked approximate."""
    generator, truth = np.random.default_rng([SHAPES.index(shape), runs]), truths(shape)
    rows: dict[tuple[str, str], list[tuple[bool, bool, bool]]] = {}
    for _ in range(trials):
        ours, theirs = draw(shape, runs, generator), draw(shape, runs, generator, rival=True)
        for method in ("t", "percentile"):
            for name, found in intervals(ours, theirs, method).items():
                covers = found.low - 1e-9 <= truth[name] <= found.high + 1e-9
                rows.setdefault((name, method), []).append(
                    (found.low == found.low, covers, "approximate" in found.note)
                )
    return {key: np.array(table) for key, table in rows.items()}


def cell(tables: dict[tuple[str, str], np.ndarray], name: str) -> str:
    def coverage(method: str) -> str:
        given = tables.get((name, method), np.zeros((0, 3), bool))
        given = given[given[:, 0]]
        return f"{100 * given[:, 1].mean():.0f}" if len(given) else "–"

    given, _, marked = tables[name, "t"].T
    marks = "\\*" * bool(given.any() and marked[given].mean() > 0.5) + "†" * bool(given.mean() < 0.9)
    return f"{coverage('t')}{marks} / {coverage('percentile')}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=600)
    trials = parser.parse_args().trials
    with ProcessPoolExecutor() as pool:
        studies = {(shape, runs): pool.submit(study, shape, runs, trials) for shape in SHAPES for runs in SEEDS}
        for shape in SHAPES:
            print_header(shape.capitalize(), *(f"{runs} seeds" for runs in SEEDS))
            for name in (name for name, method in studies[shape, SEEDS[0]].result() if method == "t"):
                print_row(name, *(cell(studies[shape, runs].result(), name) for runs in SEEDS))
