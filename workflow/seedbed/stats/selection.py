"""The findings for some envs and agents only."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from seedbed.stats.choosing import chosen_agents, chosen_envs, chosen_metric
from seedbed.stats.curves.bands import Bands
from seedbed.stats.findings import Findings, MetricTables
from seedbed.stats.inference.decisions import Decisions
from seedbed.stats.inference.score_sets import ALL, ScoreSets
from seedbed.stats.inference.verdicts import comparison_table
from seedbed.stats.tables import summary_table


def select(findings: Findings, metric: str | None, envs: Sequence[str], agents: Sequence[str]) -> Findings:
    """Narrows the findings to a metric and to some envs and agents.

    Estimates on an env stay as the tables have them, and those across envs are of the selected ones. Verdicts are
    adjusted over the selection's own pairs. An error's text begins with its key.

    :param metric: None stands for the score.
    :param envs: patterns, as for `chosen_envs`.
    :param agents: patterns, as for `chosen_agents`.
    """
    metric = chosen_metric(metric, findings.metrics)
    envs = chosen_envs(envs, findings.envs)
    agents = chosen_agents(agents, findings.agents, findings.sweep_points)
    tables = findings.tables
    headline = MetricTables(tables.scores, tables.summary, tables.comparisons, findings.sets)
    headline = _of_metric(findings, headline, envs, agents, findings.decisions)
    selected = replace(
        findings,
        envs={env: findings.envs[env] for env in envs},
        agents=agents,
        tables=replace(
            tables,
            scores=headline.scores,
            summary=headline.summary,
            comparisons=headline.comparisons,
            thresholds=_rows(tables.thresholds, envs, agents),
            tests=_rows(tables.tests, envs, agents),
        ),
        sets=headline.sets,
        metrics={name: _of_metric(findings, own, envs, agents, None) for name, own in findings.metrics.items()},
        curves=_bands(findings.curves, envs, agents),
        diagnostics=_bands(findings.diagnostics, envs, agents),
        games={name: game for name, game in findings.games.items() if name in envs},
        searches=[each for each in findings.searches if each.env in (ALL, *envs) and each.agent in agents],
    )
    return selected if metric is None else selected.for_metric(metric)


def _of_metric(
    findings: Findings, own: MetricTables, envs: list[str], agents: list[str], decisions: Decisions | None
) -> MetricTables:
    summary, comparisons, settings = own.summary, own.comparisons, findings.analysis
    on_envs = replace(own.sets, by_env={env: own.sets.by_env[env] for env in envs if env in own.sets.by_env})
    sets = _of_agents(on_envs, agents)
    if set(sets.shared_envs) != set(own.sets.shared_envs) or len(sets.by_env) < len(own.sets.by_env):
        # With every agent where that is possible, so that the best of a sweep is still marked as that.
        basis = on_envs if on_envs.shared_envs == sets.shared_envs else sets
        summary = _with_rows_across_envs(summary, summary_table(basis, settings.interval, [ALL]))
    if len(sets.by_env) < len(own.sets.by_env) or set(own.sets.agents) - set(agents):
        # In the experiment's order, which is that of `decide`'s pairs.
        in_order = _of_agents(on_envs, [agent for agent in own.sets.agents if agent in agents])
        baseline = settings.baseline if settings.baseline in agents else None
        comparisons = comparison_table(in_order, settings.interval, baseline, decisions=decisions)
    scores, summary, comparisons = (_rows(table, envs, agents) for table in (own.scores, summary, comparisons))
    return MetricTables(scores, summary, comparisons, sets)


def _of_agents(sets: ScoreSets, agents: list[str]) -> ScoreSets:
    by_env = {env: {agent: own[agent] for agent in agents if agent in own} for env, own in sets.by_env.items()}
    return replace(sets, by_env={env: own for env, own in by_env.items() if own}, agents=agents)


def _with_rows_across_envs(table: pd.DataFrame, across: pd.DataFrame) -> pd.DataFrame:
    on_envs = table[table["env"] != ALL]
    return pd.concat([on_envs, across], ignore_index=True) if len(across) else on_envs


def _rows(table: pd.DataFrame, envs: list[str], agents: list[str]) -> pd.DataFrame:
    """The rows of these envs and agents, in their order, and then those across envs."""
    orders = {"env": [*envs, ALL], "agent": agents}
    kept = table[table["env"].isin(orders["env"]) & table["agent"].isin(agents)]
    return kept.sort_values(list(orders), key=lambda names: names.map(orders[names.name].index), kind="stable")


def _bands(bands: Bands, envs: list[str], agents: list[str]) -> Bands:
    selected: Bands = {}
    for env in envs:
        for tag, by_agent in bands.get(env, {}).items():
            if own := {agent: by_agent[agent] for agent in agents if agent in by_agent}:
                selected.setdefault(env, {})[tag] = own
    return selected
