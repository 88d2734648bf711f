"""Takes every metric from each run, and works out each metric's tables."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import cached_property

import numpy as np

from seedbed.stats.findings import MetricTables
from seedbed.stats.inference.decisions import Decisions
from seedbed.stats.inference.score_sets import ScoreSets
from seedbed.stats.inference.verdicts import comparison_table
from seedbed.stats.runs.env_metric import EnvMetric, EnvValues
from seedbed.stats.runs.return_tags import common_tags, curve_tags
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.runs.run_tables import ScoreRow, imported_score_row, score_row, score_table
from seedbed.stats.study import EnvSettings, Study
from seedbed.stats.tables import summary_table


class _EnvRuns:
    """What is kept of the runs on one env. The name None is the score's."""

    def __init__(self, env: str, settings: EnvSettings) -> None:
        self.settings = settings
        self.metrics = {}
        for name in (None, *settings.metrics):
            metric = settings.metric(name)
            self.metrics[name] = EnvMetric(env, metric, name is None, metric.measure.test in settings.tests_elsewhere)
        # Curves of the return need its floor, whatever the score is.
        self.returns = EnvMetric(env, settings.returns, is_headline=False)
        # By agent. Tables of scores give only the score.
        self.rows_of_scores: dict[str, list[ScoreRow]] = defaultdict(list)
        self.rows: dict[str, list[ScoreRow]] = defaultdict(list)
        self.curve_tags: set[tuple[str, ...]] = set()

    @cached_property
    def values(self) -> dict[str | None, EnvValues]:
        """To be asked for when all the env's runs are added."""
        return {name: metric.settle() for name, metric in self.metrics.items()}

    @cached_property
    def settled(self) -> EnvSettings:
        """The env's settings, with what its runs have shown."""
        tags = common_tags(list(self.curve_tags))
        return replace(
            self.settings,
            score=self.values[None].metric,
            metrics={name: self.values[name].metric for name in self.settings.metrics},
            returns=self.returns.settle().metric,
            return_tag=tags[0] if len(tags) == 1 else None,
        )


class MetricCollector:
    """Takes one agent's runs on one env at a time. The name None is the score's. It adds to the given `warnings`."""

    def __init__(self, study: Study, warnings: list[str]) -> None:
        # By metric and env.
        self.reductions: dict[tuple[str | None, str], str] = {}
        self._study = study
        self._warnings = warnings
        self._envs = {env: _EnvRuns(env, settings) for env, settings in study.envs.items()}
        self._fixed_episodes: dict[tuple[str, str], int] = {}
        # By metric, and then by env.
        self._values: dict[str | None, dict[str, EnvValues]] = defaultdict(dict)
        for each in study.imported_scores:
            self._envs[each.env].metrics[None].add_score(each)
            self._envs[each.env].rows_of_scores[each.agent].append(imported_score_row(each))

    def add(self, runs: list[RunData]) -> None:
        env, agent = runs[0].env, runs[0].agent
        kept, settings = self._envs[env], self._study.envs[env]
        kept.returns.add(runs)
        for metric in kept.metrics.values():
            metric.add(runs)
        for run in runs:
            kept.rows[agent].append(score_row(run, settings.threshold))
            if not run.trains and run.final_episodes:
                self._fixed_episodes[env, agent] = run.final_episodes
            if run.trains and run.has_ended_well and (tags := curve_tags(run)):
                kept.curve_tags.add(tuple(tags))
            for name in kept.metrics:
                if reduction := run.reduction_of(settings.metric(name).measure):
                    self.reductions[name, env] = reduction

    def settle_env(self, env: str) -> EnvSettings:
        """To be called when all runs on the env are added. Gives its settings, with what those have shown."""
        return self._envs[env].settled

    def settle(self) -> dict[str, EnvSettings]:
        """To be called when all runs are added. Gives the result of `settle_env` for each env."""
        for env, kept in self._envs.items():
            for name, found in kept.values.items():
                self._values[name][env] = found
                about = "" if name is None else f"The metric {name}: "
                self._warnings += [about + text for text in found.warnings]
            if len(kept.curve_tags) > 1 and kept.settled.return_tag is None:
                self._warnings.append(f"{env}: the runs share no tag of the return, so each figure of it lacks some.")
        return {env: kept.settled for env, kept in self._envs.items()}

    def most_scored_agent(self) -> str:
        """The first of the agents that have a score on the most envs."""
        rows = self._rows(None)
        pairs = {(row.env, row.agent) for row in rows if row.score is not None and np.isfinite(row.score)}
        envs = Counter(agent for _, agent in pairs)
        return max(self._study.agents, key=envs.__getitem__)

    def tables(self, name: str | None, baseline: str | None, decisions: Decisions | None = None) -> MetricTables:
        study, by_env = self._study, self._values[name]
        scores = score_table(study, self._rows(name))
        scales = {env: by_env[env].scale for env in scores["env"].unique()}
        floors = {env: found.floor for env, found in by_env.items() if found.floor is not None}
        sets = replace(
            ScoreSets.of(scores, scales, study.agents, floors),
            sweeps={agent: point.entry for agent, point in study.sweep_points.items()},
            ablations=study.ablations,
            fixed_episodes=self._episodes_behind(name),
            training={(env, agent): each for env, found in by_env.items() for agent, each in found.training.items()},
            reductions={env: text for (metric, env), text in self.reductions.items() if metric == name},
        )
        interval = study.analysis.interval
        comparisons = comparison_table(sets, interval, baseline, decisions=decisions)
        return MetricTables(scores, summary_table(sets, interval), comparisons, sets)

    def _episodes_behind(self, name: str | None) -> dict[tuple[str, str], int]:
        """Of the fixed policies whose values are those of their final evaluations."""
        episodes = {}
        for (env, agent), count in self._fixed_episodes.items():
            if env in self._values[name]:
                how = self._study.envs[env].metric(name).measure
                if how.is_of_an_evaluation and not how.test:
                    episodes[env, agent] = count
        return episodes

    def _rows(self, name: str | None) -> list[ScoreRow]:
        rows = []
        for env, found in self._values[name].items():
            kept = self._envs[env]
            for agent, values in found.values.items():
                own = kept.rows[agent]
                if name is None:
                    own = kept.rows_of_scores[agent] + own
                for row, value in zip(own, values, strict=True):
                    rows.append(row._replace(score=value.value, score_source=value.source))
        return rows
