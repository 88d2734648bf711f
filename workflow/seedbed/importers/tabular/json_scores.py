"""Reads final scores from JSON: records, or rliable's lists of runs by env."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from seedbed.errors import UserError, truncated_list
from seedbed.importers.options import ReadOptions
from seedbed.importers.tabular.env_names import are_envs
from seedbed.importers.tabular.json_table import LINES_SUFFIXES, invalid_json, read_json_table, too_deep
from seedbed.importers.tabular.number_cells import find_decimal_mark
from seedbed.importers.tabular.table import Column, Table
from seedbed.importers.tabular.table_runs import Names
from seedbed.importers.tabular.text_files import plain_path
from seedbed.logs.column_names import FINAL_SCORES, first_named

_SHAPES = 'Write {"ENV": [SCORE, …]} or {"AGENT": {"ENV": [SCORE, …]}}.'


def read_json_scores(path: Path, text: str, given: Names, options: ReadOptions) -> Table:
    """A table with a row for each run."""

    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if repeated := [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]:
            raise UserError(
                f"{path}: has the key {truncated_list(repeated)} twice in one object. Join the two, or rename one."
            )
        return dict(pairs)

    if plain_path(path).suffix.lower() in LINES_SUFFIXES:
        return read_json_table(path, text, options.decimal)
    try:
        document = json.loads(text, object_pairs_hook=without_repeats)
    except RecursionError:
        raise too_deep(path) from None
    except ValueError as error:
        raise invalid_json(path, error) from None
    if not isinstance(document, dict) or first_named(FINAL_SCORES, document) or _is_wrapped_records(document):
        return read_json_table(path, text, options.decimal)

    rows = list(_rows(path, document, given, options.columns))
    if not rows:
        raise UserError(f"{path}: holds no scores. {_SHAPES}")
    envs, agents, seeds, scores = np.array(rows, object).T
    every = np.arange(len(rows))
    columns = {"env": envs, "agent": agents, "seed": seeds, "score": scores}
    places = np.array([f"{seed + 1} of {agent} on {env}" for env, agent, seed, _ in rows])
    mark = options.decimal or find_decimal_mark([cell for cell in scores if isinstance(cell, str)], ",")
    by_name = {name: Column(every, cells) for name, cells in columns.items()}
    return Table(path, by_name, places, "score", mark)


def _is_wrapped_records(document: dict[str, Any]) -> bool:
    return any(isinstance(value, list) and any(isinstance(each, dict) for each in value) for value in document.values())


def _rows(path: Path, document: dict[str, Any], given: Names, pattern: str | None) -> Iterator[tuple[Any, ...]]:
    """The env, agent, seed and score of each run."""
    is_nested = all(isinstance(value, dict) for value in document.values())
    if is_nested:
        by_pair = {(outer, inner): runs for outer, own in document.items() for inner, runs in own.items()}
        if _outer_keys_are_envs(path, document, pattern):
            by_pair = {(agent, env): runs for (env, agent), runs in by_pair.items()}
    elif "env" in given and "agent" not in given:
        by_pair = {(agent, given["env"]): runs for agent, runs in document.items()}
    else:
        agent = given.get("agent", plain_path(path).stem)
        by_pair = {(agent, env): runs for env, runs in document.items()}
    for (agent, env), runs in by_pair.items():
        for seed, score in enumerate(runs if isinstance(runs, list) else [runs]):
            if isinstance(score, list | dict):
                raise UserError(f"{path}: {agent} on {env} holds more than one number for a run. {_SHAPES}")
            yield env, agent, seed, score if isinstance(score, float) else str(score)


def _outer_keys_are_envs(path: Path, document: dict[str, Any], pattern: str | None) -> bool:
    """`pattern` says what the inner keys are. Without it, the names have to show it."""
    if pattern in ("{env}", "{agent}"):
        return pattern == "{agent}"
    if pattern:
        raise UserError(f'{path}: here `columns` says what the inner keys are: "{{env}}" or "{{agent}}".')
    inner = dict.fromkeys(name for own in document.values() for name in own)
    found = are_envs(document, inner)
    if found is None and inner:
        raise UserError(
            f"{path}: it is unclear whether its inner keys ({truncated_list(inner, 3)}) are envs or agents. "
            'Add `columns: "{env}"` or `columns: "{agent}"` to the import.'
        )
    return bool(found)
