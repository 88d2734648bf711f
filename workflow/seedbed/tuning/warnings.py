"""Finds what a reader should know before trusting tuned agents, and comparisons with them."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pandas as pd

from seedbed.errors import truncated_list
from seedbed.stats.inference.score_sets import ALL
from seedbed.stats.runs.comparability import ALIKE_BUDGETS
from seedbed.tuning.schedule import score_of, status_of
from seedbed.tuning.state import Dimension, SearchFindings

# A value is at the edge if it lies within this share of its range from an end.
_EDGE = 0.02
# Of so few whole numbers, most would be at an edge.
_FEWEST_WHOLE_NUMBERS = 5
_MANY_FAILED = 0.25


def about_searches(searches: list[SearchFindings], scores: pd.DataFrame) -> Iterator[str]:
    """Warnings about searches. `scores` is the table with a row for each final run."""
    envs_by_text: dict[str, list[str]] = {}
    for env in dict.fromkeys(env for search in searches for env in search.envs):
        on_env = [search for search in searches if env in search.envs]
        for text in (*_unlike_budgets(env, on_env), *_untuned_agents(on_env, scores[scores["env"] == env])):
            envs_by_text.setdefault(text, []).append(env)
    for text, envs in envs_by_text.items():
        yield f"{truncated_list(envs)}: {text}"
    for search in searches:
        place = f"{search.agent} across envs" if search.env == ALL else f"{search.agent} on {search.env}"
        yield from _winner_at_edges(place, search)
        yield from _many_failures(place, search)


def _unlike_budgets(env: str, searches: list[SearchFindings]) -> Iterator[str]:
    runs = [search.design.budget for search in searches]
    steps = [search.design.budget * search.steps[search.envs.index(env)] for search in searches]
    if any(max(budgets) > ALIKE_BUDGETS * min(budgets) for budgets in (runs, steps)):
        budgets = zip(searches, runs, steps, strict=True)
        listed = "; ".join(f"{search.agent}: {count} runs, {total:,} steps in all" for search, count, total in budgets)
        yield f"agents had unlike tuning budgets ({listed}). A lead may come from the larger search."


def _untuned_agents(searches: list[SearchFindings], rows: pd.DataFrame) -> Iterator[str]:
    tuned = [search.agent for search in searches]
    # Nothing is known of how imported runs were tuned, and a fixed policy has nothing to tune.
    trained = rows[rows["fingerprint"].notna() & (rows["steps"].fillna(0) > 0)]
    untuned = [agent for agent in trained["agent"].unique() if agent not in tuned]
    if untuned:
        yield f"{truncated_list(untuned)} had no tuning budget, unlike {truncated_list(tuned)}."


def _winner_at_edges(place: str, search: SearchFindings) -> Iterator[str]:
    if search.state.winner is None:
        return
    values = search.state.trials[search.state.winner].values
    edges = []
    for key, dimension in search.design.space.items():
        if _is_at_edge(dimension, values[key]):
            low, high = dimension.values
            edges.append(f"{key} = {values[key]:g} in [{low:g}, {high:g}]")
    if edges:
        yield (
            f"{place}: the winner lies at the edge of a range: {truncated_list(edges)}. "
            "A wider range may hold better values."
        )


def _is_at_edge(dimension: Dimension, value: Any) -> bool:
    """A value of trial 0 may lie outside the range, or be no number. It is then at no edge."""
    if dimension.kind == "choice" or type(value) not in (int, float):
        return False
    low, high = dimension.values
    if not low <= value <= high:
        return False
    if dimension.kind == "int" and high - low + 1 < _FEWEST_WHOLE_NUMBERS:
        return False
    if dimension.kind == "log":
        low, high, value = math.log(low), math.log(high), math.log(value)
    # Ranges that end at 0 or 1 mostly end where the key's own values do.
    is_low = value - low <= _EDGE * (high - low) and dimension.values[0] not in (0, 1)
    is_high = high - value <= _EDGE * (high - low) and dimension.values[1] not in (0, 1)
    return is_low or is_high


def _many_failures(place: str, search: SearchFindings) -> Iterator[str]:
    design, state = search.design, search.state
    observed = {observation.assignment.trial for observation in state.observations}
    failures = {}
    for observation in state.observations:
        if score_of(design, observation) is None:
            failures[observation.assignment.trial] = status_of(design, state, observation)
    if failures and len(failures) >= _MANY_FAILED * len(observed):
        kinds = ", ".join(f"{count} {status}" for status, count in sorted(Counter(failures.values()).items()))
        yield (
            f"{place}: {len(failures)} of {len(observed)} trials failed ({kinds}), so the search saw few sound "
            "settings. trials.csv has their values: narrow tune.space to avoid them."
        )
