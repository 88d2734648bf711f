"""From an experiment's runs to its findings."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import groupby

import pandas as pd

from seedbed.errors import truncated_list
from seedbed.stats.curves.collector import CurveCollector
from seedbed.stats.curves.iqm import iqm_over_training
from seedbed.stats.findings import Findings, Tables
from seedbed.stats.games import GameSeed, join_seeds, runs_by_role
from seedbed.stats.inference.decisions import Decisions, Verdict
from seedbed.stats.inference.score_sets import ScoreSets
from seedbed.stats.runs.metric_collector import MetricCollector
from seedbed.stats.runs.provenance import Provenance
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.runs.run_tables import agent_table, rows_of_tests, table_of_tests
from seedbed.stats.runs.series import Scalars
from seedbed.stats.study import EnvSettings, Study
from seedbed.stats.tables import threshold_table
from seedbed.stats.warnings import about_runs, about_scores, about_thresholds
from seedbed.status import ENDED

_MOST_AGENTS_IN_PAIRS = 50
# Of the runs that wait for the rest of their env. A point takes 16 bytes.
_MOST_POINTS_WAITING = 4_000_000


def aggregate(
    study: Study,
    groups: Iterable[list[RunData]],
    games: list[GameSeed],
    planned_games: int,
    decisions: Decisions | None = None,
) -> Findings:
    """Works out an experiment's tables, curves and warnings.

    :param groups: each is one agent's runs on one env, in the order in which they are shown. Curves need an env's
        floor and common tag, so its groups are kept until its last has come, and no longer.
    :param planned_games: counts the planned seeds of all games, whether or not `games` has them yet.
    """
    metric_warnings: list[str] = []
    warnings: list[str] = []
    envs: dict[str, EnvSettings] = {}
    provenance = Provenance(study.seedbed_version)
    metrics = MetricCollector(study, metric_warnings)
    curves = CurveCollector(study.analysis, envs, warnings)
    test_rows = []
    outlines = {}
    cut_at = {}
    step_columns: dict[str, dict[str, None]] = {}
    for env, groups_on_env in groupby(groups, key=lambda runs: runs[0].env):
        waiting, points_read = [], 0
        for runs in groups_on_env:
            outlines[env, runs[0].agent] = [run.outline() for run in runs]
            for run in runs:
                test_rows += rows_of_tests(run)
                provenance.add(run)
                if run.spec and any(run.cut_episodes.values()):
                    cut_at[env] = run.spec.eval_max_episode_steps
                if run.steps_from:
                    step_columns.setdefault(run.steps_from, {})[run.agent] = None
            metrics.add(runs)
            points_read += sum(run.points.points_in_memory for run in runs)
            waiting.append(runs if points_read <= _MOST_POINTS_WAITING else _unloaded(runs))
        envs[env] = metrics.settle_env(env)
        while waiting:
            runs = waiting.pop(0)
            tags = curves.add(runs)
            warnings += about_runs(runs, tags)
    envs |= metrics.settle()

    for game in games:
        warnings += [f"{game.name}, seed {game.seed}: {text}" for text in game.warnings]
    for runs in runs_by_role(games):
        curves.add(runs)
        provenance.add(runs[0])

    baseline = study.analysis.baseline
    if baseline is None and len(study.agents) > _MOST_AGENTS_IN_PAIRS:
        baseline = metrics.most_scored_agent()
        warnings.append(
            f"There are too many pairs of agents, so each is compared with {baseline}. Set analysis.baseline."
        )
    headline = metrics.tables(None, baseline, decisions)
    others = {name: metrics.tables(name, baseline) for name in study.metric_names()}
    scores, sets, interval = headline.scores, headline.sets, study.analysis.interval
    decisions = _without_mismatches(decisions, sets)
    warnings += about_scores(scores, sets)
    curves.separate_axes()
    curves.warn_of_unmatched_tags()
    warnings += about_thresholds(scores, study.envs)
    tables = Tables(
        scores=scores,
        summary=headline.summary,
        comparisons=headline.comparisons,
        thresholds=threshold_table(scores),
        tests=table_of_tests(test_rows),
        agents=agent_table(study),
    )
    roles = [run.agent for game in games for run in game.roles]
    return Findings(
        name=study.name,
        analysis=replace(study.analysis, baseline=baseline),
        envs={env: envs[env] for env in study.envs} | {game.name: EnvSettings() for game in games},
        agents=list(dict.fromkeys(study.agents + roles)),
        sweep_points=study.sweep_points,
        tables=tables,
        sets=sets,
        curves_by_step=curves.by_step,
        curves_by_seconds=curves.by_seconds,
        curves=curves.shown,
        diagnostics=curves.diagnostics,
        reductions=curves.reductions,
        iqm_curves=iqm_over_training(curves.returns, sets, interval),
        games=join_seeds(games),
        warnings=list(dict.fromkeys([*study.warnings, *metric_warnings, *warnings])),
        provenance=provenance,
        partial=_partial_notice(scores, games, planned_games) or _pending_notice(decisions),
        decisions=decisions,
        metrics=others,
        outlines=outlines,
        cut_at=cut_at,
        metric_reductions=metrics.reductions,
        step_columns=[
            f"The steps of {truncated_list(agents)} are from {text}." for text, agents in step_columns.items()
        ],
    )


def _unloaded(runs: list[RunData]) -> list[RunData]:
    """Copies that hold no points, and read them again when they are needed."""
    return [replace(run, points=Scalars(run.points.blocks)) for run in runs]


def _without_mismatches(decisions: Decisions | None, sets: ScoreSets) -> Decisions | None:
    """Seeds that were added for other pairs can show that a settled pair is not comparable."""
    if decisions is None:
        return None
    pairs = []
    for pair in decisions.pairs:
        if sets.mismatch(pair.env, pair.agent, pair.other):
            pair = replace(pair, verdict=Verdict.NOT_COMPARABLE, difference=None, low=None, high=None)
        pairs.append(pair)
    return replace(decisions, pairs=pairs)


def _pending_notice(decisions: Decisions | None) -> str:
    if decisions is None or not decisions.pending:
        return ""
    return f"Partial results: decide has yet to analyse {truncated_list(decisions.pending)}."


def _partial_notice(scores: pd.DataFrame, games: list[GameSeed], planned_games: int) -> str:
    total = len(scores) + planned_games
    ended = int(scores["status"].isin(ENDED).sum()) + sum(game.finished for game in games)
    if ended == total:
        return ""
    return f"Partial results: {total - ended} of {total} runs have not finished."
