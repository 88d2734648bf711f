"""Finds the runs in a table: by columns that name them, or by the names of its columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from seedbed.errors import UserError, suggest, truncated_list
from seedbed.importers.options import ReadOptions
from seedbed.importers.patterns import match_column
from seedbed.importers.tabular.step_column import is_step_name
from seedbed.importers.tabular.table import Table, Texts
from seedbed.logs.column_names import RUN_NAMES, TRACKER_STEP, is_summary

# A run's "env", "agent", "seed" and "run", as far as the table gives them.
Names = dict[str, str]
# The tag of columns whose pattern has no {tag}.
_UNNAMED_TAG = "return"
_PANEL_EXTREMES = ("__MIN", "__MAX")


class RowGroup(NamedTuple):
    names: Names
    rows: np.ndarray


class ColumnGroup(NamedTuple):
    names: Names
    # The tag of each column.
    tags: dict[str, str]


def name_columns(table: Table, options: ReadOptions, usual: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """For each role in `usual`, the column that `split` gives, or else the one with a usual name."""
    split = dict(options.split)
    columns = {}
    for role, synonyms in usual.items():
        if wanted := split.get(role):
            columns[role] = _given_column(table, role, wanted)
        elif role not in split:
            found = table.find(synonyms)
            if found is not None and found not in columns.values() and found not in split.values():
                columns[role] = found
    return columns


def run_columns(table: Table, options: ReadOptions) -> dict[str, str]:
    """In a log, the column for each of "env", "agent", "seed" and "run" that has one."""
    split = dict(options.split)
    columns = name_columns(table, options, RUN_NAMES)
    return {role: column for role, column in columns.items() if role in split or _names_runs(table, role, column)}


def _given_column(table: Table, role: str, wanted: str) -> str:
    found = wanted if wanted in table.columns else table.find([wanted])
    if found is None:
        raise UserError(
            f"{table.path}: has no column {wanted}, which `split.{role}` names. {suggest(wanted, table.columns)}"
        )
    return found


def _names_runs(table: Table, role: str, column: str) -> bool:
    filled = len(table.columns[column].rows)
    if role in ("env", "agent"):
        # A number is the index of a parallel env, or of a player.
        return filled > 0 and table.numbers(column).is_text
    # Some logs give the seed of each episode.
    is_unlike_in_each_row = filled > 1 and len(table.texts(column).distinct) > filled
    return filled > 0 and not (is_unlike_in_each_row and is_one_series(table))


def warn_of_look_alikes(table: Table, columns: Iterable[str], warnings: list[str]) -> None:
    """A slip in one cell would silently make a further env or agent."""
    for column in columns:
        by_key: dict[str, list[str]] = {}
        for text in filter(None, table.texts(column).distinct):
            by_key.setdefault(unicodedata.normalize("NFKC", text).casefold().rstrip(".,;: "), []).append(text)
        for texts in (texts for texts in by_key.values() if len(texts) > 1):
            warnings.append(
                f"{table.path}: the column {column} has {truncated_list(texts)}, which count as unlike names."
            )


def is_one_series(table: Table) -> bool:
    """Whether a step or a counter rises from each row to the next, so that all rows can be of one run."""
    steps = (table.dense_numbers(name) for name in filter(is_step_name, table.columns))
    return any((np.diff(values) > 0).all() for values in steps)


def row_groups(table: Table, columns: dict[str, str], warnings: list[str]) -> list[RowGroup]:
    """The rows of each run, in the order in which the runs first occur."""
    texts = {role: _filled_texts(table, role, column) for role, column in columns.items()}
    groups = rows_by_texts(len(table), list(texts.values()))
    others = [each for role, each in texts.items() if role != "run"]
    if others and len(rows_by_texts(len(table), others)) == len(groups) > 1:
        texts.pop("run", None)  # It tells no further runs apart.
    named = [
        RowGroup({role: each.distinct[each.codes[rows[0]]] for role, each in texts.items()}, rows) for rows in groups
    ]
    return _well_named(table, named, columns, warnings)


def _well_named(table: Table, groups: list[RowGroup], columns: dict[str, str], warnings: list[str]) -> list[RowGroup]:
    """Without a spreadsheet's last row of totals, and without the rows that lack a name."""
    if len(groups) > 1 and len(groups[-1].rows) == 1 and any(map(is_summary, groups[-1].names.values())):
        warnings.append(f"{table.path}: left out {table.place(groups[-1].rows[0])}, a sum of others.")
        groups = groups[:-1]
    # A published curve of an earlier paper may be the agent's only one, and have no seed.
    counts = Counter((group.names.get("env"), group.names.get("agent")) for group in groups)
    for names in (group.names for group in groups):
        if names.get("seed") == "" and counts[names.get("env"), names.get("agent")] == 1:
            names["seed"] = "0"
    for role in columns.keys() - {"run"}:
        unnamed = np.concatenate([np.zeros(0, int), *(group.rows for group in groups if not group.names[role])])
        if 2 * len(unnamed) >= len(table) > 0:
            raise table.error_at(unnamed.min(), columns[role], "is empty. Fill it in on every row.")
        if len(unnamed):
            places = truncated_list(table.places[np.sort(unnamed)])
            warnings.append(f"{table.path}: {table.place_name} {places} has no {columns[role]}, and was skipped.")
            groups = [group for group in groups if group.names[role]]
    return groups


def rows_by_texts(count: int, columns: list[Texts]) -> list[np.ndarray]:
    """The rows that agree in all these columns."""
    if not columns or not count:
        return [np.arange(count)] if count else []
    order = np.lexsort([each.codes for each in columns])
    differs = np.any([np.diff(each.codes[order]) != 0 for each in columns], axis=0)
    return sorted(np.split(order, np.flatnonzero(differs) + 1), key=lambda rows: rows[0])


def _filled_texts(table: Table, role: str, column: str) -> Texts:
    """A column's only name holds for all rows, since some logs give it once."""
    distinct, codes = table.texts(column)
    if role == "seed":
        recode, seeds = pd.factorize(np.array([str(seed_of(text)) for text in distinct], object))
        distinct, codes = list(seeds), recode[codes]
    return Texts(distinct, np.ones_like(codes) if len(distinct) == 2 else codes)


def seed_of(text: str) -> int | str:
    """A number where the text is one, even as a spreadsheet's `3,00`. Any other text is a label."""
    whole = re.fullmatch(r"([0-9]{1,30})([.,]0{1,2})?", text)
    return int(whole[1]) if whole else text


def column_groups(table: Table, columns: list[str], pattern: str | None, warnings: list[str]) -> list[ColumnGroup]:
    """The columns of each run, of these columns of values. Most tables have one such group."""
    is_panel = any(name.endswith(_PANEL_EXTREMES) for name in columns)
    if is_panel:
        columns = _without_extremes(table, columns, warnings)
    if pattern:
        return _by_pattern(table, columns, pattern, warnings)
    if groups := _tianshou_seeds(columns):
        return groups
    in_panel = {name: name.rpartition(" - ") for name in columns}
    run_names = list(dict.fromkeys(run for run, _, _ in in_panel.values()))
    if is_panel and all(run_names):
        if len(run_names) > 1:
            raise UserError(
                f"{table.path}: has a column for each of the runs {truncated_list(run_names, 3)}. Say how they are "
                "named, with "
                f'`columns: "{_likely_pattern(run_names)}"` in the import, or --columns.'
            )
        return [ColumnGroup({}, {name: tag for name, (_, _, tag) in in_panel.items()})]
    return [ColumnGroup({}, {name: name for name in columns})]


def _without_extremes(table: Table, columns: list[str], warnings: list[str]) -> list[str]:
    """A W&B panel exports the least and the greatest value beside each column, and each run's own step."""
    kept = [name for name in columns if not name.endswith((*_PANEL_EXTREMES, f" - {TRACKER_STEP}"))]
    means = [
        name
        for name in kept
        if f"{name}__MIN" in columns
        and not np.allclose(table.dense_numbers(name), table.dense_numbers(f"{name}__MIN"), equal_nan=True)
    ]
    if means:
        warnings.append(
            f"{table.path}: {truncated_list(means, 3)} differs from its __MIN, so it is a mean over steps or over a "
            "group of runs. A group would count as one run: export the panel without grouping."
        )
    return kept


def _likely_pattern(run_names: list[str]) -> str:
    before_seeds = {
        found and found[1] for found in (re.search(r"(?i)([-_ ]*(?:seed|s)?[-_ =]*)\d+$", name) for name in run_names)
    }
    if len(before_seeds) == 1 and (before := before_seeds.pop()):
        return f"{{agent}}{before}{{seed}} - {{tag}}"
    return "{agent} - {tag}"


def _by_pattern(table: Table, columns: list[str], pattern: str, warnings: list[str]) -> list[ColumnGroup]:
    groups: dict[tuple[tuple[str, str], ...], ColumnGroup] = {}
    unmatched = []
    for column in columns:
        names = match_column(pattern, column)
        if names is None:
            unmatched.append(column)
            continue
        tag = names.pop("tag", _UNNAMED_TAG)
        group = groups.setdefault(tuple(names.items()), ColumnGroup(names, {}))
        if other := next((name for name, own in group.tags.items() if own == tag), None):
            raise UserError(
                f"{table.path}: by `columns`, {other} and {column} are the same tag of one run. "
                "Tell them apart with {agent}, {seed} or {tag}."
            )
        group.tags[column] = tag
    if not groups:
        raise UserError(f"{table.path}: `columns: {pattern}` matches none of its columns: {truncated_list(columns)}.")
    if unmatched:
        warnings.append(
            f"{table.path}: left out the columns that `columns` does not match: {truncated_list(unmatched)}."
        )
    return list(groups.values())


def _tianshou_seeds(columns: list[str]) -> list[ColumnGroup]:
    """Tianshou publishes the mean as TAG, the deviation as TAG:shaded, and each seed as TAG:PATH."""
    tag = next((name.removesuffix(":shaded") for name in columns if name.endswith(":shaded")), None)
    own = [name for name in columns if name.startswith(f"{tag}:") and name != f"{tag}:shaded"]
    if tag is None or not own:
        return []
    found = [re.search(r"seed[-_]?(\d+)|:(\d+)[/\\]", name) for name in own]
    seeds = [str(int(each[1] or each[2])) for each in found if each]
    if len(set(seeds)) < len(own):
        seeds = list(map(str, range(len(own))))
    return [ColumnGroup({"seed": seed}, {name: tag}) for seed, name in zip(seeds, own, strict=True)]
