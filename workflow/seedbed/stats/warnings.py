"""Finds what a reader should know before trusting the tables and figures."""

from collections import Counter
from collections.abc import Iterator

import pandas as pd

from seedbed.errors import truncated_list
from seedbed.stats.grouping import grouped
from seedbed.stats.inference.score_sets import ScoreSets
from seedbed.stats.runs.comparability import ALIKE_BUDGETS
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.study import EnvSettings
from seedbed.status import Status, StopReason

# A run is short if it ends before this share of the longest run's steps.
_FULL_LENGTH = 0.99
_EARLY_STOPS = (StopReason.THRESHOLD, StopReason.MAX_SECONDS, StopReason.CALLBACK)


def about_runs(runs: list[RunData], tags: list[str]) -> Iterator[str]:
    """Warnings about the runs of one agent on one env, whose curves show these tags."""
    place = f"{runs[0].agent} on {runs[0].env}"
    yield from _own_warnings(place, runs)
    yield from _cut_episodes(place, runs)
    drawn = [run for run in runs if run.tags and run.status != Status.DIVERGED]
    # Runs that a stop rule ended get one warning for the env.
    yield from _short_runs(place, [run for run in drawn if run.stop_reason not in _EARLY_STOPS])
    for tag in tags:
        yield from _gaps_in_tag(place, drawn, tag)


def _own_warnings(place: str, runs: list[RunData]) -> Iterator[str]:
    """The warnings that the runs came with. One that several seeds share is given once."""
    for text, seeds in grouped((text, run.seed) for run in runs for text in run.warnings).items():
        yield f"{place}, seed {truncated_list(seeds)}: {text}"


def _cut_episodes(place: str, runs: list[RunData]) -> Iterator[str]:
    counts = sum((Counter(run.cut_episodes) for run in runs), Counter())
    if counts:
        listed = ", ".join(f"{count:,} in {name}" for name, count in counts.items())
        yield (
            f"{place}: evaluation.max_episode_steps cut episodes short, so their returns cover only part of the "
            f"task: {listed}."
        )


def _short_runs(place: str, runs: list[RunData]) -> Iterator[str]:
    last_steps = {run.seed: run.last_step for run in runs}
    longest = max(last_steps.values(), default=0)
    # A script's runs may each pass the budget by another number of steps.
    enough = min([longest, *(run.budget for run in runs if run.spec and run.budget)])
    short = [f"seed {seed} at {step:,}" for seed, step in last_steps.items() if step < _FULL_LENGTH * enough]
    if short:
        yield f"{place}: runs end before step {longest:,}: {truncated_list(short, 12)}. Figures end with the shortest."


def _gaps_in_tag(place: str, runs: list[RunData], tag: str) -> Iterator[str]:
    not_finite = 0
    seeds_without = []
    for run in runs:
        if run.has_logged(tag):
            not_finite += run.series(tag).summary.not_finite
        else:
            seeds_without.append(run.seed)
    if not_finite:
        yield f"{place}: {not_finite} values of {tag} are NaN or infinite. Curves skip them, and count the rest in n."
    if seeds_without:
        yield f"{place}: seed {truncated_list(seeds_without)} never logged {tag}."


def about_scores(scores: pd.DataFrame, sets: ScoreSets) -> Iterator[str]:
    """Warnings about scores that follow unlike amounts of training, or an ablation that did nothing."""
    scored = scores[scores["score"].notna()]
    for env, rows in scored.groupby("env", sort=False):
        # Where an import is far short, the verdict says so.
        longest = rows["agent"].iloc[rows["budget"].fillna(0).argmax()]
        comparable = [agent for agent in sets.agents_on(env) if not sets.mismatch(env, agent, longest)]
        yield from _unlike_budgets(env, rows[rows["agent"].isin(comparable)])
        yield from _idle_ablations(env, rows, sets)


def _idle_ablations(env: str, rows: pd.DataFrame, sets: ScoreSets) -> Iterator[str]:
    """Planning cannot see that code ignores a key. Scores that all tie show nothing, since an env may cap them."""
    for agent, ablation in sets.ablations.items():
        own, full = (list(rows.loc[rows["agent"] == name, "score"]) for name in (agent, ablation.full_agent))
        if own == full and len(set(own)) > 1:
            yield (
                f"{agent} on {env}: each run has the very score of {ablation.full_agent}'s. "
                f"Check that the code uses {truncated_list(ablation.changes)}."
            )


def _unlike_budgets(env: str, rows: pd.DataFrame) -> Iterator[str]:
    budgets = rows.groupby("agent", sort=False)["budget"].max()
    budgets = budgets[budgets > 0]  # A fixed policy has none.
    if len(budgets) and budgets.max() > ALIKE_BUDGETS * budgets.min():
        listed = truncated_list(f"{agent}: {budget:,.0f}" for agent, budget in budgets.items())
        yield f"{env}: agents had unlike budgets of steps ({listed})."
    stopped_early = int(rows["stop_reason"].isin(_EARLY_STOPS).sum())
    if stopped_early:
        yield (
            f"{env}: a stop rule ended {stopped_early} runs, so final scores follow unlike amounts of training, "
            "and each agent's curve ends with its shortest run."
        )


def about_thresholds(scores: pd.DataFrame, envs: dict[str, EnvSettings]) -> Iterator[str]:
    """Warnings about thresholds by which no run can be judged."""
    for env, settings in envs.items():
        if settings.threshold is not None and scores.loc[scores["env"] == env, "reached"].isna().all():
            yield f"{env}: no run that has ended logged {settings.threshold.tag}, its threshold's tag, over env steps."
