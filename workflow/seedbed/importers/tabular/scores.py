"""Reads tables of final scores: with a row for each run, or a column for each agent, env or seed."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from seedbed.errors import UserError, truncated_list
from seedbed.importers.options import ReadOptions
from seedbed.importers.patterns import match_column
from seedbed.importers.tabular import table_runs
from seedbed.importers.tabular.csv_table import CsvKind, read_csv_table
from seedbed.importers.tabular.env_names import are_envs
from seedbed.importers.tabular.json_scores import read_json_scores
from seedbed.importers.tabular.step_column import is_step_name
from seedbed.importers.tabular.table import Table
from seedbed.importers.tabular.table_runs import Names, seed_of, warn_of_look_alikes
from seedbed.importers.tabular.text_files import read_text
from seedbed.importers.tabular.text_table import is_json
from seedbed.logs.column_names import FINAL_SCORES, RUN_NAMES, column_key, is_summary
from seedbed.status import Status

_ROLES = ("env", "agent", "seed")
# With one row for each run, a column of runs is one of seeds.
_USUAL_NAMES = {"env": RUN_NAMES["env"], "agent": RUN_NAMES["agent"], "seed": RUN_NAMES["seed"] + RUN_NAMES["run"]}
_WITH_SPREAD = re.compile(r"\d\s*(±|\+/?-|\(\d)")
_SEED_COLUMN = re.compile(r"(?:seed|run|trial)?[-_ =]*(\d+)", re.IGNORECASE)


@dataclass(frozen=True)
class ImportedScoreRow:
    """One run in a table of scores."""

    env: str
    agent: str
    seed: int | str
    # None where the cell is empty or not finite.
    score: float | None
    # IMPORTED, or DIVERGED if the table's `status` column says so.
    status: Status


class _Cell(NamedTuple):
    """A score, and the names that its row and its column give it."""

    names: Names
    row: int
    column: str
    score: float | None


def read_scores(path: Path, given: Names, options: ReadOptions) -> tuple[list[ImportedScoreRow], list[str]]:
    """Reads a table of scores, and returns its rows and warnings. `given` stands in for missing names."""
    text = read_text(path)
    if is_json(path, text):
        table, pattern = read_json_scores(path, text, given, options), None
    else:
        table, pattern = _read_csv(path, text, options), options.columns
    if not len(table):
        raise UserError(f"{path}: has a header and no rows. Add a row for each run.")
    name_columns = table_runs.name_columns(table, options, _USUAL_NAMES)
    warn_of_look_alikes(table, name_columns.values(), table.warnings)
    status_column = table.find(["status"])
    statuses = table.texts(status_column).by_row() if status_column else [""] * len(table)

    rows = []
    first_rows: dict[tuple[str, str, int | str], int] = {}
    counts: Counter[tuple[str, str]] = Counter()
    for cell in _cells(table, name_columns, given, pattern):
        env, agent = (_name(table, cell, role, given, name_columns) for role in ("env", "agent"))
        if "seed" in cell.names:
            seed = seed_of(_name(table, cell, "seed", given, name_columns))
        else:
            seed = counts[env, agent]
            counts[env, agent] += 1
        first_row = first_rows.setdefault((env, agent, seed), cell.row)
        if first_row != cell.row:
            problem = f"this run is also on {table.place(first_row)}. Keep one row a run."
            raise table.error_at(cell.row, name_columns.get("seed", cell.column), problem)
        status = Status.DIVERGED if statuses[cell.row] == Status.DIVERGED else Status.IMPORTED
        if cell.score is None and status == Status.IMPORTED:
            table.warnings.append(f"{path}: {table.place(cell.row)} has no finite score; it is counted as such.")
        rows.append(ImportedScoreRow(env, agent, seed, cell.score, status))
    if len(counts) < counts.total():
        _require_no_steps(table)
    if not rows:
        raise UserError(f"{path}: holds no scores. Its columns are: {truncated_list(table.columns)}.")
    return rows, table.warnings


def _read_csv(path: Path, text: str, options: ReadOptions) -> Table:
    name_keys = {column_key(name) for role in _ROLES for name in RUN_NAMES[role]}
    name_keys |= {column_key(column) for _, column in options.split if column}
    kind = CsvKind(lambda keys: not name_keys.isdisjoint(keys), text_keys=name_keys)
    return read_csv_table(path, text, kind, options.decimal)


def _name(table: Table, cell: _Cell, role: str, given: Names, name_columns: dict[str, str]) -> str:
    text = cell.names.get(role, given.get(role))
    if text is None:
        raise UserError(
            f"{table.path}: does not say which {role} its scores are of. Add `{role}: NAME` to the import, or name "
            f"its column with `split: {{{role}: COLUMN}}`. Its columns are: {truncated_list(table.columns)}."
        )
    if not text:
        raise table.error_at(cell.row, name_columns.get(role, cell.column), "is empty. Fill it in on every row.")
    return text


def _require_no_steps(table: Table) -> None:
    """Without seeds, each row counts as a run. The rows of a curve must not."""
    if column := next(filter(is_step_name, table.columns), None):
        raise UserError(
            f"{table.path}: has the column {column} and no seeds, so its rows may be points of a curve. "
            "Import a curve with `path:`, or add a column of seeds."
        )


def _cells(table: Table, name_columns: dict[str, str], given: Names, pattern: str | None) -> Iterator[_Cell]:
    score_column = None if pattern else table.find(FINAL_SCORES)
    if score_column is None:
        name_columns = name_columns or _unnamed_first_column(table, given, pattern)
        by_column = _wide_columns(table, name_columns, given, pattern)
    else:
        by_column = {score_column: {}}
    texts = {role: table.texts(column).by_row() for role, column in name_columns.items()}
    summaries = [row for row in range(len(table)) if any(is_summary(own[row]) for own in texts.values())]
    if score_column is not None:
        # An agent may have such a name, and then has a row for each run.
        counts = Counter(name for own in texts.values() for name in own)
        summaries = [
            row for row in summaries if any(is_summary(own[row]) and counts[own[row]] == 1 for own in texts.values())
        ]
    if summaries:
        table.warnings.append(
            f"{table.path}: left out line {truncated_list(table.places[summaries])}, which sums up others."
        )

    for column, names in by_column.items():
        scores = _scores(table, column)
        for row in sorted(set(range(len(table))).difference(summaries)):
            # In a wide table, an empty cell is a run that was never made.
            if score_column is not None or row in scores:
                score = scores.get(row, math.nan)
                row_names = {role: own[row] for role, own in texts.items()}
                yield _Cell(row_names | names, row, column, score if math.isfinite(score) else None)


def _scores(table: Table, column: str) -> dict[int, float]:
    numbers = table.numbers(column)
    if len(numbers.text_rows):
        # Such a cell is a result, and leaving it out would change the mean of the others.
        with_spread = [row for row in numbers.text_rows if _WITH_SPREAD.search(table.text_at(row, column))]
        row = [*with_spread, *numbers.text_rows][0]
        problem = f"{table.text_at(row, column)!r} is not a number"
        if numbers.is_text or with_spread:
            raise table.error_at(row, column, f"{problem}. Write one plain number for each run.")
        lines = truncated_list(table.places[numbers.text_rows])
        table.warnings.append(f"{table.path}: {table.place(row, column)}: {problem}. No score on line {lines}.")
    return dict(zip(numbers.rows.tolist(), numbers.values.tolist(), strict=True))


def _unnamed_first_column(table: Table, given: Names, pattern: str | None) -> dict[str, str]:
    """The corner of a paper's table is often empty. Its rows are what the import or the columns leave open."""
    if "" not in table.columns or not table.numbers("").is_text:
        return {}
    if "env" in given or "{env" in (pattern or ""):
        return {"agent": ""}
    if pattern or "agent" in given:
        return {"env": ""}
    columns = [name for name in table.columns if name and _holds_scores(table, name)]
    rows_are_envs = are_envs(filter(None, table.texts("").distinct), columns)
    if rows_are_envs is None:
        raise UserError(
            f"{table.path}: it is unclear whether its columns ({truncated_list(columns, 3)}) are envs or agents. "
            'Add `columns: "{env}"` or `columns: "{agent}"` to the import.'
        )
    return {"env" if rows_are_envs else "agent": ""}


def _holds_scores(table: Table, column: str) -> bool:
    if is_step_name(column) or is_summary(column):
        return False
    numbers = table.numbers(column)
    if not numbers.is_text:
        return True
    # A cell such as "12 ± 3" is meant as a score, and gets an error rather than being left out.
    return re.match(r"[-+−*]*\d", table.text_at(numbers.text_rows[0], column)) is not None


def _wide_columns(table: Table, name_columns: dict[str, str], given: Names, pattern: str | None) -> dict[str, Names]:
    """The names that each column of scores gives."""
    columns = [name for name in table.columns if name and name not in name_columns.values()]
    if pattern:
        matched = {name: names for name in columns if (names := match_column(pattern, name)) is not None}
        if not matched:
            raise UserError(
                f"{table.path}: `columns: {pattern}` matches none of its columns: {truncated_list(columns)}."
            )
        return matched

    if others := [name for name in columns if not _holds_scores(table, name)]:
        table.warnings.append(
            f"{table.path}: left out the columns that hold no scores of runs: {truncated_list(others)}."
        )
    columns = [name for name in columns if name not in others]
    seeds = {name: found[1] for name in columns if (found := _SEED_COLUMN.fullmatch(name))}
    if columns and len(seeds) == len(columns) and "seed" not in name_columns:
        return {name: {"seed": seed} for name, seed in seeds.items()}
    open_roles = [role for role in ("env", "agent") if role not in name_columns and role not in given]
    if len(open_roles) != 1:
        raise UserError(
            f"{table.path}: has no column named score, and it is unclear what its columns are: "
            f"{truncated_list(table.columns)}. "
            'Rename one to score, or say so in the import, as in `columns: "{agent}"` with `split: {env: COLUMN}`.'
        )
    return {name: {open_roles[0]: name} for name in columns}
