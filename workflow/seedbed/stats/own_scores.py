"""`seedbed.summarize` and `seedbed.compare`: an experiment's statistics for any table of scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from seedbed.errors import UserError, suggest, truncated_list
from seedbed.metrics import Scale
from seedbed.stats.inference.score_sets import ALL, ScoreSets
from seedbed.stats.inference.verdicts import comparison_table
from seedbed.stats.tables import as_published, summary_table
from seedbed.status import Status

Pair = Sequence[float | None]
_INTERVALS = ("auto", "t", "bounded", "percentile")
# Names the env of a table without that column.
_ONLY_ENV = "env"


def summarize(
    scores: pd.DataFrame,
    *,
    better: str = "higher",
    bounds: Pair | Mapping[str, Pair] | None = None,
    score_range: Pair | Mapping[str, Pair] | None = None,
    interval: str = "auto",
    sweeps: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Each agent's statistics with 95% intervals, as in `summary.csv`.

    :param scores: a row for each run, with `agent` and `score`, and optionally `env`, `seed` and `status`.
    :param better: "higher" or "lower".
    :param bounds: what no score can pass, with None for an open end. One pair for all envs, or a pair by env.
    :param score_range: the scores that map to 0 and 1 across envs, given likewise.
    :param interval: "auto", "t", "bounded" or "percentile".
    :param sweeps: the name of the sweep of each agent that is in one.
    :return: a row for each env, agent and statistic.
    """
    _check_choice("interval", interval, _INTERVALS)
    return as_published(summary_table(_score_sets(scores, better, bounds, score_range, sweeps), interval))


def compare(
    scores: pd.DataFrame,
    *,
    better: str = "higher",
    bounds: Pair | Mapping[str, Pair] | None = None,
    score_range: Pair | Mapping[str, Pair] | None = None,
    interval: str = "auto",
    sweeps: Mapping[str, str] | None = None,
    baseline: str | None = None,
) -> pd.DataFrame:
    """Compares agents in pairs, with 95% intervals and verdicts, as in `comparisons.csv`.

    :param scores: a row for each run, with `agent` and `score`, and optionally `env`, `seed` and `status`.
    :param better: "higher" or "lower".
    :param bounds: what no score can pass, with None for an open end. One pair for all envs, or a pair by env.
    :param score_range: the scores that map to 0 and 1 across envs, given likewise.
    :param interval: "auto", "t", "bounded" or "percentile".
    :param sweeps: the name of the sweep of each agent that is in one.
    :param baseline: the agent that each other is compared with. None compares all pairs.
    :return: a row for each env and pair.
    """
    _check_choice("interval", interval, _INTERVALS)
    sets = _score_sets(scores, better, bounds, score_range, sweeps)
    if baseline is not None:
        baseline = str(baseline)
        if baseline not in sets.scored_agents():
            raise UserError(f"baseline: {baseline} has no scores. {suggest(baseline, sets.scored_agents())}".strip())
    return as_published(comparison_table(sets, interval, baseline))


def _score_sets(scores: Any, better: Any, bounds: Any, score_range: Any, sweeps: Any) -> ScoreSets:
    _check_choice("better", better, ("higher", "lower"))
    table = _checked_table(scores)
    envs = list(table["env"].unique())
    bounds_by_env = _by_env("bounds", bounds, envs)
    range_by_env = _by_env("score_range", score_range, envs)
    scales = {env: _scale(better == "lower", bounds_by_env.get(env), range_by_env.get(env)) for env in envs}
    floors = {}
    for env, scale in scales.items():
        on_env = table["env"] == env
        if (floor := scale.floor_given(table.loc[on_env, "score"].dropna())) is not None:
            floors[env] = floor
            table.loc[on_env & (table["status"] == Status.DIVERGED), "score"] = floor
        values = table.loc[on_env, "score"]
        if scale.is_passed_by(values.min(), values.max()):
            raise UserError(
                f"bounds: the scores on {env} go from {values.min():.6g} to {values.max():.6g}, and so pass "
                f"{bounds_by_env[env]}. Give what no score can pass, or None for an end that has no bound."
            )
    # An env with the most agents shows their order best.
    agents_by_env = [table.loc[table["env"] == env, "agent"].unique() for env in envs]
    agents = list(dict.fromkeys(np.concatenate(sorted(agents_by_env, key=len, reverse=True))))
    sweeps = _by_name("sweeps", {} if sweeps is None else sweeps, "agent", agents)
    return replace(ScoreSets.of(table, scales, agents, floors), sweeps=sweeps)


def _check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise UserError(f"{name}: cannot be {value!r}. Choose from: {truncated_list(choices)}.")


def _checked_table(scores: Any) -> pd.DataFrame:
    """A new table with the columns `env`, `agent`, `score` and `status`."""
    if not isinstance(scores, pd.DataFrame):
        raise UserError(f"scores: is a {type(scores).__name__}. Give a DataFrame with the columns agent and score.")
    for column in ("agent", "score"):
        if column not in scores:
            raise UserError(f"scores: has no column {column}. Rename one of: {truncated_list(scores.columns, 30)}.")
    if scores.columns.has_duplicates:
        raise UserError(f"scores: has the column {scores.columns[scores.columns.duplicated()][0]} twice. Drop one.")
    if scores.empty:
        raise UserError("scores: has no rows. Give a row for each run.")
    given = scores.reset_index(drop=True)
    table = pd.DataFrame({"env": _ONLY_ENV, "status": str(Status.FINISHED)}, index=given.index)
    for column in ("env", "agent", "status"):
        if column in given:
            if given[column].isna().any():
                raise UserError(f"scores: row {given[column].isna().idxmax()} has no {column}. Fill it in, or drop it.")
            table[column] = given[column].astype(str)
    if (table["env"] == ALL).any():
        raise UserError(f"scores: the env name {ALL} is kept for the rows across envs. Rename that env.")
    for status in table["status"].unique():
        _check_choice("scores, column status", status, list(Status))
    table["score"] = _checked_scores(given["score"])
    if "seed" in given:
        runs = table[["env", "agent"]].assign(seed=given["seed"]).dropna()
        if runs.duplicated().any():
            env, agent, seed = runs[runs.duplicated()].iloc[0]
            raise UserError(f"scores: seed {seed} of {agent} on {env} has several rows. Average them into one.")
    return table


def _checked_scores(given: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(given, errors="coerce").astype(float)
    is_bad = given.notna() & ~np.isfinite(numbers)
    if is_bad.any():
        row = is_bad.idxmax()
        raise UserError(f"scores: the score in row {row} is {given[row]}. Give a finite number, or NaN for none.")
    return numbers


def _by_name(name: str, given: Any, kind: str, known: list[str]) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise UserError(f"{name}: is a {type(given).__name__}. Give a dict by {kind}.")
    for key in map(str, given):
        if key not in known:
            raise UserError(f"{name}: the scores have no {kind} {key}. {suggest(key, known)}")
    return {str(key): value for key, value in given.items()}


def _by_env(name: str, given: Any, envs: list[str]) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return _by_name(name, given, "env", envs)
    return dict.fromkeys(envs, given)


def _scale(lower_is_better: bool, bounds: Any, score_range: Any) -> Scale:
    scale = Scale(lower_is_better)
    if bounds is not None:
        low, high = _pair("bounds", bounds)
        if not low < high:
            raise UserError(f"bounds: {bounds} must have the lower first, such as (0, 500).")
        scale = replace(scale, low=low if np.isfinite(low) else None, high=high if np.isfinite(high) else None)
    if score_range is not None:
        first, second = _pair("score_range", score_range)
        if first == second or not np.isfinite([first, second]).all():
            raise UserError(f"score_range: {score_range} must be two different finite numbers, such as (0, 500).")
        if first > second and not lower_is_better:
            raise UserError(f'score_range: {score_range} falls. Add better="lower", or put the lower number first.')
        worse, better = sorted((first, second), reverse=lower_is_better)
        scale = replace(scale, range=(worse, better))
    return scale


def _pair(name: str, given: Any) -> tuple[float, float]:
    """Two numbers. None becomes an infinite one."""
    is_pair = isinstance(given, list | tuple | np.ndarray | pd.Series) and len(given) == 2
    if not is_pair or not all(end is None or isinstance(end, Real) for end in given):
        raise UserError(f"{name}: {given!r} must be two numbers, such as (0, 500), or a dict of such pairs by env.")
    first, second = given
    return -np.inf if first is None else float(first), np.inf if second is None else float(second)
