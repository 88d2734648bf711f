"""Takes every metric from each run, and works out each metric's tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from seedbed.analysis.findings import MetricTables
from seedbed.analysis.measuring import FLOOR, Measured, at_the_floor, measure
from seedbed.analysis.run_data import RunData
from seedbed.analysis.run_tables import ScoreRow, imported_score_row, score_row, score_table
from seedbed.analysis.score_sets import ScoreSets
from seedbed.analysis.study import ImportedScore, Study
from seedbed.analysis.tables import comparison_table, summary_table
from seedbed.errors import some
from seedbed.metrics import Metric, Scale
from seedbed.status import Status


def value_of(run: RunData, metric: Metric, is_headline: bool) -> Measured:
    """What a run counts as in a metric's tables."""
    if run.status == Status.DIVERGED:
        return at_the_floor(run, metric)
    if is_headline and run.status == Status.IMPORTED:
        return Measured(run.score, run.score_source)  # Its import may have a `score` of its own.
    return measure(run, metric.measure)


def imported_value(run: ImportedScore, metric: Metric) -> Measured:
    """What a row of a table of scores counts as."""
    if run.status == Status.DIVERGED and metric.scale.floor is not None:
        return Measured(metric.scale.floor, FLOOR)
    return Measured(run.score, run.score_source)


class MetricCollector:
    """Takes one agent's runs on one env at a time. The name None is the score's. It adds to the given `warnings`."""

    def __init__(self, study: Study, warnings: list[str]) -> None:
        # By metric and env.
        self.reductions: dict[tuple[str | None, str], str] = {}
        self._study = study
        self._warnings = warnings
        self._rows: dict[str | None, list[ScoreRow]] = {name: [] for name in [None, *study.metric_names()]}
        for each in study.imported_scores:
            found = imported_value(each, study.envs[each.env].score)
            self._rows[None].append(imported_score_row(each)._replace(score=found.value, score_source=found.source))

    def add(self, runs: list[RunData]) -> None:
        env = self._study.envs[runs[0].env]
        rows = [score_row(run, env.threshold) for run in runs]
        metrics: dict[str | None, Metric] = {None: env.score, **env.metrics}  # type: ignore[dict-item]
        for name, metric in metrics.items():
            # A run's own start says nothing of a test on another env.
            has_a_floor = metric.scale.floor is not None or metric.measure.test not in env.tests_elsewhere
            seeds_by_warning = defaultdict(list)
            for run, row in zip(runs, rows, strict=True):
                counts = has_a_floor or run.status != Status.DIVERGED
                found = value_of(run, metric, name is None) if counts else Measured()
                self._rows[name].append(row._replace(score=found.value, score_source=found.source))
                if reduction := run.reduction_of(metric.measure):
                    self.reductions[name, run.env] = reduction
                if found.warning:
                    seeds_by_warning[found.warning].append(run.seed)
            for text, seeds in seeds_by_warning.items():
                self._warnings.append(f"{_about(name)}{runs[0].agent} on {runs[0].env}, seed {some(seeds)}: {text}")

    def most_scored_agent(self) -> str:
        """The first of the agents that have a score on the most envs."""
        pairs = {(row.env, row.agent) for row in self._rows[None] if row.score is not None and np.isfinite(row.score)}
        envs = Counter(agent for _, agent in pairs)
        return max(self._study.agents, key=envs.__getitem__)

    def tables(self, name: str | None, baseline: str | None) -> MetricTables:
        study = self._study
        scores = score_table(study, self._rows[name])
        sets = ScoreSets.of(scores, dict(self._scales(name, scores)), study.agents)
        interval = study.analysis.interval
        sweeps = {agent: point.entry for agent, point in study.sweep_points.items()}
        sets = replace(sets, sweeps=sweeps)
        return MetricTables(scores, summary_table(sets, interval), comparison_table(sets, interval, baseline), sets)

    def _scales(self, name: str | None, scores: pd.DataFrame) -> Iterator[tuple[str, Scale]]:
        for env, rows in scores.groupby("env", sort=False):
            scale = self._study.envs[env].metric(name).scale
            values = rows["score"].to_numpy(float)
            values = values[np.isfinite(values)]
            if len(values) and scale.is_passed_by(values.min(), values.max()):
                self._warnings.append(
                    f"{_about(name)}{env}: values from {values.min():.6g} to {values.max():.6g} pass the bounds, "
                    "so intervals ignore them. Correct `bounds`."
                )
                scale = scale.without_bounds()
            yield env, scale


def _about(name: str | None) -> str:
    return "" if name is None else f"The metric {name}: "
