"""All that the tables, the figures and the report are drawn from."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import pandas as pd

from seedbed.metrics import Metric
from seedbed.stats.curves.bands import Bands
from seedbed.stats.curves.iqm import IqmCurves
from seedbed.stats.games import GameFindings
from seedbed.stats.grouping import grouped
from seedbed.stats.inference.ablations import ablation_table
from seedbed.stats.inference.decisions import Decisions
from seedbed.stats.inference.score_sets import ALL, ScoreSets
from seedbed.stats.inference.standings import Standings
from seedbed.stats.runs.provenance import Provenance
from seedbed.stats.runs.run_data import RunOutline
from seedbed.stats.study import AnalysisSettings, EnvSettings, NamedCommit, SweepPoint
from seedbed.stats.tables import as_published
from seedbed.tuning.state import SearchFindings


@dataclass(frozen=True)
class Tables:
    """The tables of an experiment, but for its curves."""

    scores: pd.DataFrame
    summary: pd.DataFrame
    comparisons: pd.DataFrame
    thresholds: pd.DataFrame
    tests: pd.DataFrame
    agents: pd.DataFrame

    def published(self) -> dict[str, pd.DataFrame]:
        """The tables by name, in the report's order, without the columns that only serve figures and warnings."""
        scores = self.scores.assign(score_source=self.scores["score_source"].map(str, na_action="ignore"))
        return {
            "summary": as_published(self.summary),
            "comparisons": as_published(self.comparisons),
            "thresholds": self.thresholds.drop(columns=["diverged"]),
            "tests": self.tests,
            "agents": self.agents,
            "scores": scores.drop(columns=["seconds_to_threshold", "budget", "still_there"]),
        }

    def summary_of(self, env: str, statistic: str) -> pd.DataFrame:
        """The summary's row for each agent, for one statistic on one env."""
        return self.summary[(self.summary["env"] == env) & (self.summary["statistic"] == statistic)]

    def comparisons_on(self, env: str) -> pd.DataFrame:
        """The comparisons on one env."""
        return self.comparisons[self.comparisons["env"] == env]

    def thresholds_on(self, env: str) -> pd.DataFrame:
        """Each agent's row of the thresholds on one env."""
        return self.thresholds[self.thresholds["env"] == env]


@dataclass(frozen=True)
class MetricTables:
    """What each metric has of its own."""

    scores: pd.DataFrame
    summary: pd.DataFrame
    comparisons: pd.DataFrame
    sets: ScoreSets


@dataclass(frozen=True)
class Findings:
    """What the analysis found in an experiment's runs. `tables` and `sets` are of the metric that `metric` names."""

    name: str
    analysis: AnalysisSettings
    # In the order in which they are shown. Games follow the envs, and their roles follow the agents.
    envs: dict[str, EnvSettings]
    agents: list[str]
    # By agent.
    sweep_points: dict[str, SweepPoint]
    tables: Tables
    sets: ScoreSets
    curves_by_step: Bands
    # Empty unless `analysis.x` is "seconds".
    curves_by_seconds: Bands
    # As figures show them: by `analysis.x`, and with tags that are logged for each episode averaged.
    curves: Bands
    diagnostics: Bands
    # By env and tag: how a key of `info` was reduced over an episode.
    reductions: dict[str, dict[str, str]]
    iqm_curves: IqmCurves
    games: dict[str, GameFindings]
    # The study's warnings, and then those of the analysis.
    warnings: list[str]
    provenance: Provenance
    # A sentence that says how many runs have not finished. Empty if all have.
    partial: str
    # The metrics beside the score, by name.
    metrics: dict[str, MetricTables] = field(default_factory=dict)
    # None for the score.
    metric: str | None = None
    # None without `decide`.
    decisions: Decisions | None = None
    searches: list[SearchFindings] = field(default_factory=list)
    # By env and agent: the env and agent that it starts from, and whether from the "final" or the "best" model.
    stages: dict[tuple[str, str], tuple[str, str, str]] = field(default_factory=dict)
    # Of all the experiment's agents, also where `agents` is a selection.
    colour_places: dict[str, int] = field(default_factory=dict)
    # By env and agent: what `results.shown_runs` needs beside a run's points.
    outlines: dict[tuple[str, str], list[RunOutline]] = field(default_factory=dict)
    # A sentence for each column that gave imported runs their steps.
    step_columns: list[str] = field(default_factory=list)
    # By metric, with None for the score, and env: how its values were reduced, if they come from a key of `info`.
    metric_reductions: dict[tuple[str | None, str], str] = field(default_factory=dict)
    # By env: the `max_episode_steps`, where that cut episodes of some evaluation short.
    cut_at: dict[str, int] = field(default_factory=dict)

    def for_metric(self, name: str) -> "Findings":
        """The findings with another metric in the score's place, so that it gets the same tables and figures."""
        own = self.metrics[name]
        tables = replace(self.tables, scores=own.scores, summary=own.summary, comparisons=own.comparisons)
        return replace(self, metric=name, tables=tables, sets=own.sets, decisions=None, searches=[])

    @cached_property
    def standings(self) -> Standings:
        """Who leads on each env, by the present metric."""
        tables = self.tables
        return Standings(self.sets, tables.summary, tables.comparisons, self.analysis.interval, self.decisions)

    @cached_property
    def ablations(self) -> pd.DataFrame:
        """Each ablation against its full agent, by the present metric."""
        return ablation_table(self.sets, self.tables.comparisons)

    def metric_on(self, env: str) -> Metric:
        """How the present metric is taken and judged on an env."""
        return self.envs[env].metric(self.metric)

    @property
    def scores(self) -> pd.DataFrame:
        """The table with a row for each run."""
        return self.tables.scores

    @property
    def trained_scores(self) -> pd.DataFrame:
        """The rows of `scores` that are no imports."""
        return self.scores[self.scores["fingerprint"].notna()]

    def without_redundant_rows(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table without its rows across envs, if those only repeat one env."""
        return table if len(self.sets.shared_envs) > 1 else table[table["env"] != ALL]

    def commits(self) -> dict[NamedCommit, list[str]]:
        """Each with the agents that run its code."""
        pairs = (pair for env in self.envs.values() for pair in env.commits.items())
        return grouped((commit, agent) for agent, commit in dict.fromkeys(pairs))

    def label(self, name: str) -> str:
        """What text, tables and figures call an env, an agent or a tag: its label, or else its name."""
        labels = self.analysis.labels
        ablation = self.sets.ablations.get(name)
        for agent in (name, ablation.full_agent if ablation else name):
            entry = self.sweep_points[agent].entry if agent in self.sweep_points else agent
            if name not in labels and entry in labels:
                return f"{labels[entry]} {name.removeprefix(f'{entry}-')}"
        return labels.get(name, name)

    def reduction_on(self, env: str) -> str | None:
        """How the present metric's key of `info` was reduced over an episode. None for any other metric."""
        return self.metric_reductions.get((self.metric, env))

    def with_reduction(self, text: str, env: str, tag: str) -> str:
        """The text, followed by the tag's reduction if the tag comes from a key of the env's `info`."""
        rule = self.reductions.get(env, {}).get(tag)
        if rule is None:
            return text
        return f"{text} ({rule} per episode)"
