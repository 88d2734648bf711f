"""All that the figures and the report are drawn from."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from seedbed.analysis.curves import Curve, align, at, describe
from seedbed.analysis.intervals import estimate
from seedbed.analysis.tables import ScoreSets

_IQM_POINTS = 21


@dataclass
class Band:
    """One agent's runs on one env and tag, joined."""

    x: np.ndarray
    statistics: dict[str, np.ndarray]
    # Where the shortest run ends; a figure's line and band end there too.
    end: float
    runs: int
    interpolated: bool
    count_note: str = ""
    single_runs: list[Curve] = field(default_factory=list)
    start: float = -np.inf

    @classmethod
    def of(cls, curves: list[Curve], interval: str, count_note: str = "", keep_runs: bool = False) -> "Band":
        aligned, end = align(curves), min(x[-1] for x, _ in curves)
        statistics = describe(aligned.values, interval)
        # Runs end their first episodes at unlike steps, and until the last has, the mean is of a biased few.
        start = max(x[0] for x, _ in curves)
        start = start if aligned.interpolated and start < end else -np.inf
        return cls(aligned.x, statistics, end, len(curves), aligned.interpolated, count_note, curves * keep_runs, start)

    def shown(self, *names: str) -> list[np.ndarray]:
        """x, and the named statistics, as far as a figure shows them."""
        inside = (self.x >= self.start) & (self.x <= self.end)
        return [self.x[inside], *(self.statistics[name][inside] for name in names)]

    def count_text(self) -> str:
        counts = self.shown("n")[1]
        fewest = int(counts[counts > 0].min(initial=self.runs))
        if self.count_note:
            return f"n = {self.count_note}" + (f"; {fewest} in places" if fewest < self.runs else "")
        return f"n = {self.runs}" if fewest == self.runs else f"n = {fewest} to {self.runs}"


# By env, then tag, then agent.
Bands = dict[str, dict[str, dict[str, Band]]]


@dataclass
class GameFindings:
    """The tables of one game, with a `seed` column."""

    roles: list[str]
    measure: str
    method: str
    payoff: pd.DataFrame
    mixtures: pd.DataFrame
    rounds: pd.DataFrame


@dataclass
class Findings:
    name: str
    analysis: dict[str, Any]
    envs: dict[str, dict[str, Any]]
    agents: list[str]
    tables: dict[str, pd.DataFrame]
    sets: ScoreSets
    curves: Bands
    diagnostics: Bands
    iqm_curves: dict[str, Band]
    iqm_by_share: bool
    games: dict[str, GameFindings]
    swept: dict[str, dict[str, Any]]
    warnings: list[str]
    provenance: dict[str, Any]
    partial: str

    def published(self, table: str) -> pd.DataFrame:
        """The table without the columns that only serve other tables and figures."""
        return self.tables[table].drop(columns=["seconds_to_threshold", "budget"] if table == "scores" else [])

    def label(self, name: str) -> str:
        return self.analysis["labels"].get(name, name)


def iqm_over_training(
    curves: dict[str, dict[str, list[Curve]]], sets: ScoreSets, interval: str
) -> tuple[dict[str, Band], bool]:
    """The IQM of normalised returns across envs, from curves by env and agent.

    Also says whether x is the share of training, as it is when the envs have unlike budgets.
    """
    envs, agents = sets.shared_envs, sets.scored_agents()
    if len(envs) < 2 or not all(curves.get(env, {}).get(agent) for env in envs for agent in agents):
        return {}, False
    ends = np.array([max(min(x[-1] for x, _ in curves[env][agent]) for agent in agents) for env in envs], float)
    by_share = bool(ends.max() > 1.1 * ends.min())
    scales = ends if by_share else np.ones(len(envs))
    bands = {}
    for agent in agents:
        scaled = [[(x / scale, y) for x, y in curves[env][agent]] for env, scale in zip(envs, scales, strict=True)]
        every = [curve for env in scaled for curve in env]
        first, last = max(x[0] for x, _ in every), min(x[-1] for x, _ in every)
        grid = np.linspace(first, last, _IQM_POINTS if last > first else int(last == first))
        values = [
            sets.normalise(env, np.array([at(c, grid) for c in runs])) for env, runs in zip(envs, scaled, strict=True)
        ]
        rows = []
        for column in range(len(grid)):
            scores = [env[np.isfinite(env[:, column]), column] for env in values]
            found = estimate(scores, "iqm", interval) if all(map(len, scores)) else None
            rows.append([sum(map(len, scores)), *((found.value, found.low, found.high) if found else [np.nan] * 3)])
        if rows:
            statistics = dict(zip(("n", "mean", "low", "high"), np.array(rows).T, strict=True))
            bands[agent] = Band(grid, statistics, last, len(every), interpolated=True)
    return bands, by_share
