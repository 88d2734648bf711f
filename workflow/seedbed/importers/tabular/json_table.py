"""Reads the JSON of RL libraries as a table: records, columns, and the layouts of Sacred, Dreamer and marl-eval."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from seedbed.errors import UserError, truncated_list
from seedbed.importers.tabular.number_cells import find_decimal_mark
from seedbed.importers.tabular.series_table import MetricSeries, table_of_series
from seedbed.importers.tabular.table import Column, Table
from seedbed.importers.tabular.text_files import MAX_NESTING, WrongKindError, plain_path, require_few_columns
from seedbed.logs.column_names import TRACKER_STEP

LINES_SUFFIXES = (".jsonl", ".ndjson")
# Lines are parsed in blocks of about so many characters, so that few of their objects exist at a time.
_BLOCK_CHARACTERS = 1 << 19
_NUMBER_TYPES = {float, int, bool}
# RLlib repeats all its settings in each record.
_SETTINGS = "config"


def read_json_table(path: Path, text: str, decimal: str | None = None) -> Table:
    """The table of a JSON document or of JSON Lines. Nested keys are joined with a slash."""
    try:
        table = _read(path, text)
    except RecursionError:
        raise too_deep(path) from None
    texts = [cell for column in table.columns.values() if column.cells.dtype == object for cell in column.cells[:1000]]
    table.decimal_mark = decimal or find_decimal_mark([cell for cell in texts if isinstance(cell, str)], ",")
    return table


def too_deep(path: Path) -> UserError:
    return UserError(f"{path}: is nested over {MAX_NESTING} levels deep. Save only the numbers that you need.")


def invalid_json(path: Path, error: ValueError) -> WrongKindError:
    if isinstance(error, json.JSONDecodeError):
        return WrongKindError(
            f"{path}: line {error.lineno}, column {error.colno}: is not valid JSON ({error.msg}). JSON has double "
            "quotes, no comments, and no comma before a closing bracket. Correct it, or copy the file again."
        )
    return WrongKindError(f"{path}: is not valid JSON ({error}).")


def _read(path: Path, text: str) -> Table:
    is_named_lines = plain_path(path).suffix.lower() in LINES_SUFFIXES
    try:
        document = json.loads(text)
    except ValueError as error:
        table = _of_lines(path, text) if is_named_lines or text.lstrip().startswith("{") else None
        if table is None:
            raise invalid_json(path, error) from None
        return table
    if isinstance(document, dict) and (is_named_lines or "training_iteration" in document):
        document = [document]
    return _of_document(path, document)


class _JsonColumns:
    """Collects records into columns."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._parts: dict[str, list[Column]] = defaultdict(list)

    def add_records(
        self, records: Sequence[dict[str, Any]], rows: np.ndarray, prefix: str = "", depth: int = 1
    ) -> None:
        if depth > MAX_NESTING:
            raise too_deep(self._path)
        # A log has few kinds of records, and those of one kind turn into columns at once.
        alike = defaultdict(list)
        for index, record in enumerate(records):
            alike[tuple(record)].append(index)
        for keys, indices in alike.items():
            own_rows = rows[indices]
            by_key = zip(*[records[index].values() for index in indices], strict=True)
            for key, values in zip(keys, by_key, strict=True):
                if prefix + key != _SETTINGS:
                    self.add_values(prefix + key, values, own_rows, depth)

    def add_values(self, name: str, values: Sequence[Any], rows: np.ndarray, depth: int = 1) -> None:
        types = set(map(type, values))
        if types <= _NUMBER_TYPES:
            self._add(name, Column(rows, _floats(values)))
            return
        if dict in types:
            nested = [index for index, value in enumerate(values) if isinstance(value, dict)]
            self.add_records([values[index] for index in nested], rows[nested], f"{name}/", depth + 1)
        others = [index for index, value in enumerate(values) if value is not None and not isinstance(value, dict)]
        if types <= {*_NUMBER_TYPES, dict, type(None)}:
            cells = _floats([values[index] for index in others])
        else:
            cells = np.array([_cell(values[index]) for index in others], object)
        if others:
            self._add(name, Column(rows[others], cells))

    def _add(self, name: str, part: Column) -> None:
        self._parts[name].append(part)
        require_few_columns(self._path, len(self._parts))

    def table(self, places: np.ndarray, place_name: str) -> Table:
        columns = {}
        for name in list(self._parts):
            rows, cells = map(np.concatenate, zip(*self._parts.pop(name), strict=True))
            if (rows[1:] <= rows[:-1]).any():
                rows, first = np.unique(rows, return_index=True)
                cells = cells[first]
            columns[name] = Column(rows, cells)
        return Table(self._path, columns, places, place_name)


def _floats(values: Sequence[Any]) -> np.ndarray:
    try:
        return np.array(values, float)
    except OverflowError:
        return np.array([float(str(int(value))) if isinstance(value, int) else value for value in values])


def _cell(value: Any) -> Any:
    if isinstance(value, list):
        return "[…]"
    return value if isinstance(value, str) else _floats([value]).item()


def _of_lines(path: Path, text: str) -> Table | None:
    """None if most lines are no records."""
    columns = _JsonColumns(path)
    places: list[int] = []
    broken: list[int] = []
    first_line = 1
    for block in _blocks(text):
        lines = block.split("\n")
        records = _all_records(lines)
        numbers: Sequence[int] = range(first_line, first_line + len(lines))
        if records is None:
            by_line = {number: _record(line) for number, line in zip(numbers, lines, strict=True) if line.strip()}
            broken += [number for number, record in by_line.items() if record is None]
            numbers = [number for number, record in by_line.items() if record is not None]
            records = [record for record in by_line.values() if record is not None]
        columns.add_records(records, np.arange(len(places), len(places) + len(records)))
        places += numbers
        first_line += len(lines)
    if len(broken) > len(places):
        return None
    table = columns.table(np.array(places, int), "line")
    if broken:
        table.warnings.append(f"{path}: line {truncated_list(broken)} is no whole JSON object, and was skipped.")
    return table


def _blocks(text: str) -> Iterator[str]:
    """Whole lines, without the last line break."""
    start = 0
    while start < len(text):
        end = text.find("\n", min(start + _BLOCK_CHARACTERS, len(text) - 1))
        end = len(text) if end < 0 else end
        yield text[start:end]
        start = end + 1


def _all_records(lines: list[str]) -> list[dict[str, Any]] | None:
    """A record for each line, if each has one. One call for all takes half the time."""
    try:
        records = json.loads(f"[{','.join(lines)}]")
    except ValueError:
        return None
    return records if len(records) == len(lines) and set(map(type, records)) == {dict} else None


def _record(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line.strip("\ufeff ,"))
    except ValueError:
        return None
    return record if isinstance(record, dict) else None


def _of_document(path: Path, document: Any) -> Table:
    if isinstance(document, dict):
        if series := _sacred_series(path, document):
            return table_of_series(path, series, TRACKER_STEP)
        if series := _pymarl_series(path, document):
            return table_of_series(path, series, "t_env")
        if records := _marl_eval_records(document):
            return table_of_records(path, records)
        lists = {key: value for key, value in document.items() if isinstance(value, list)}
        if len(lists) == 1 and _are_records(*lists.values()):
            [document] = lists.values()
        elif len(lists) > 1 and len({len(values) for values in lists.values()}) == 1:
            return _of_columns(path, lists)
    if not _are_records(document):
        raise WrongKindError(
            f"{path}: holds no records, columns or series of a log. If it holds final scores, import it with `scores:`."
        )
    if all(isinstance(run.get("xs"), list) and isinstance(run.get("ys"), list) for run in document):
        return _of_curves(path, document)
    return table_of_records(path, document)


def table_of_records(path: Path, records: list[dict[str, Any]]) -> Table:
    columns = _JsonColumns(path)
    columns.add_records(records, np.arange(len(records)))
    return columns.table(np.arange(1, len(records) + 1), "record")


def _are_records(document: Any) -> bool:
    return isinstance(document, list) and set(map(type, document)) == {dict}


def _of_columns(path: Path, lists: dict[str, list[Any]]) -> Table:
    columns = _JsonColumns(path)
    rows = np.arange(len(next(iter(lists.values()))))
    for name, values in lists.items():
        columns.add_values(name, values, rows)
    return columns.table(rows + 1, "entry")


def _of_curves(path: Path, runs: list[dict[str, Any]]) -> Table:
    """Dreamer publishes a record for each run, with its task, method, seed, steps and scores."""
    columns = _JsonColumns(path)
    places: list[int] = []
    for number, run in enumerate(runs, 1):
        steps, scores = run.pop("xs"), run.pop("ys")
        if len(steps) != len(scores):
            raise UserError(f"{path}: record {number} has {len(steps)} xs and {len(scores)} ys. Make them alike.")
        rows = np.arange(len(places), len(places) + len(steps))
        for name, value in run.items():
            columns.add_values(name, [value] * len(rows), rows)
        columns.add_values("step", steps, rows)
        columns.add_values("score", scores, rows)
        places += [number] * len(rows)
    return columns.table(np.array(places, int), "record")


def _marl_eval_records(document: dict[str, Any]) -> list[dict[str, Any]]:
    """marl-eval nests each evaluation under its suite, task, algorithm and run. A metric is a list over episodes."""
    level: list[tuple[tuple[str, ...], dict[str, Any]]] = [((), document)]
    for _ in range(5):
        level = [((*keys, key), inner) for keys, outer in level for key, inner in outer.items() if type(inner) is dict]
    records = []
    for (_, task, algorithm, run, name), metrics in level:
        if name.startswith("step_") and type(metrics.get("step_count")) in _NUMBER_TYPES:
            seed = re.sub(r"^(seed|run)_", "", run)
            record = {"task": task, "algorithm": algorithm, "seed": seed, "env_steps": metrics.pop("step_count")}
            records.append(record | {f"eval/{key}": _mean(values) for key, values in metrics.items()})
    # In a file with sorted keys, step_10 comes before step_2.
    return sorted(records, key=lambda record: record["env_steps"])


def _mean(values: Any) -> Any:
    if isinstance(values, list) and values and set(map(type, values)) <= _NUMBER_TYPES:
        return float(_floats(values).mean())
    return values


def _sacred_series(path: Path, document: dict[str, Any]) -> dict[str, MetricSeries]:
    """Sacred's `metrics.json` has the steps, values and times of each metric."""
    found = {}
    for name, metric in document.items():
        if isinstance(metric, dict) and "steps" in metric and "values" in metric:
            series = _series(path, name, metric["steps"], metric["values"])
            stamps = metric.get("timestamps")
            if isinstance(stamps, list) and len(stamps) == len(series.steps):
                times = pd.to_datetime(list(map(str, stamps)), format="ISO8601", utc=True, errors="coerce")
                series = series._replace(times=(times - pd.Timestamp(0, tz="UTC")).total_seconds().to_numpy())
            found[name] = series
    return found


def _pymarl_series(path: Path, document: dict[str, Any]) -> dict[str, MetricSeries]:
    """In Sacred's `info.json`, PyMARL keeps the env steps of the list NAME as NAME_T."""
    return {
        name: _series(path, name, document[f"{name}_T"], document[name]) for name in document if f"{name}_T" in document
    }


def _series(path: Path, name: str, steps: Any, values: Any) -> MetricSeries:
    if not isinstance(steps, list) or not isinstance(values, list) or len(steps) != len(values):
        raise UserError(f"{path}: {name} needs a list of values, and as many steps. Correct it or remove it.")
    steps = list(map(_unwrapped, steps))
    if not set(map(type, steps)) <= _NUMBER_TYPES:
        raise UserError(f"{path}: the steps of {name} are not all numbers. Correct them.")
    values = list(map(_unwrapped, values))
    is_plain = set(map(type, values)) <= _NUMBER_TYPES
    cells = _floats(values) if is_plain else np.array([_cell(str(value)) for value in values], object)
    return MetricSeries(_floats(steps), cells, np.full(len(steps), np.nan))


def _unwrapped(value: Any) -> Any:
    """Sacred writes NumPy's numbers as objects."""
    return value.get("value", "{…}") if isinstance(value, dict) else value
