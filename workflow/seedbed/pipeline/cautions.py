"""The warnings of an experiment's report."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from seedbed.analysis.tables import ScoreSets
from seedbed.errors import some
from seedbed.pipeline.run_data import RunData

_ENOUGH_SEEDS = 5
_ALIKE_BUDGETS = 1.1


def about_runs(runs: list[RunData], tags: list[str]) -> Iterator[str]:
    """For the runs of one agent on one env."""
    place = f"{runs[0].planned['agent']} on {runs[0].planned['env']}"
    seeds_by_text: dict[str, list[Any]] = {}
    for run in runs:
        for text in run.record.get("warnings", []):
            seeds_by_text.setdefault(text, []).append(run.planned["seed"])
    yield from (f"{place}, seed {some(seeds)}: {text}" for text, seeds in seeds_by_text.items())
    if diverged := [run.planned["seed"] for run in runs if run.record["status"] == "diverged"]:
        yield f"{place}: {len(diverged)} of {len(runs)} runs diverged (seed {some(diverged)}). Means leave them out."
    drawn = [run for run in runs if len(run.points) and run.record["status"] != "diverged"]
    ends = {run.planned["seed"]: int(run.points.step.max()) for run in drawn}
    if short := [f"seed {seed} at {end:,}" for seed, end in ends.items() if end < 0.99 * max(ends.values())]:
        yield f"{place}: runs end before step {max(ends.values()):,}: {some(short, 12)}. Figures end with the shortest."
    for tag in tags:
        having = [run for run in drawn if tag in run.rows]
        if skipped := sum(int((~np.isfinite(run.series(tag)[1])).sum()) for run in having):
            yield f"{place}: {skipped} values of {tag} are NaN or infinite. Curves skip them, and count the rest in n."
        if lacking := [run.planned["seed"] for run in drawn if tag not in run.rows]:
            yield f"{place}: seed {some(lacking)} never logged {tag}."


def about_scores(scores: pd.DataFrame, sets: ScoreSets) -> Iterator[str]:
    """`scores` also has the column `budget`."""
    few = [
        f"{agent} on {env} ({len(values)})"
        for env, by_agent in sets.by_env.items()
        for agent, values in by_agent.items()
        if 0 < len(values) < _ENOUGH_SEEDS
    ]
    if few:
        yield f"Few seeds: {some(few)}. With under {_ENOUGH_SEEDS}, intervals are wide and rare failures go unseen."
    if len(sets.by_env) > 1 and (left_out := sets.envs_left_out()):
        yield f"The summary across envs {left_out}."
    for env, rows in scores[scores["score"].notna()].groupby("env", sort=False):
        if len(sources := rows["score_source"].unique()) > 1:
            yield f"{env}: scores come from unlike sources ({some(sources)}), so they may not compare."
        budgets = rows.groupby("agent", sort=False)["budget"].max().dropna()
        if len(budgets) and budgets.max() > _ALIKE_BUDGETS * budgets.min():
            yield f"{env}: agents had unlike budgets of steps ({some(f'{a}: {b:,.0f}' for a, b in budgets.items())})."
        if early := int(rows["stop_reason"].isin(["threshold", "max_seconds", "callback"]).sum()):
            yield f"{env}: a stop rule ended {early} runs, so final scores follow unlike amounts of training."
