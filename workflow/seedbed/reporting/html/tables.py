"""The result tables on the page. Each is there whole or not at all, since a part would sort to a wrong worst run."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from seedbed.names import folder_name
from seedbed.records import Record
from seedbed.reporting.html.embedded_files import EmbeddedFiles, SizeBudget
from seedbed.stats.findings import Findings
from seedbed.stats.inference.ablations import PUBLISHED_COLUMNS
from seedbed.stats.runs.run_tables import decision_table

_TABLE_BYTES = 2_000_000
_METRIC_TABLES = ("summary", "comparisons", "ablations", "scores")
# By a table's last name, for the columns that a reader could take wrongly.
_COLUMN_HELP = {
    "comparisons": {
        "difference": "The agent's mean less the other's. Across envs, it is the difference of the normalised IQMs.",
        "verdict": "How the agent stands to the other. Undecided does not mean equal: these runs cannot tell.",
        "low, high": "The difference's 95% interval, for this pair alone.",
        "low_adjusted, high_adjusted": "The interval that allows for all the comparisons. "
        "It excludes 0 exactly where the verdict is better or worse.",
        "p_value, p_adjusted": "The test's p for this pair alone, and allowing for all the comparisons.",
        "p_improvement": "The probability that a run of the agent beats a run of the other.",
    },
    "ablations": {
        "difference": "The ablation's mean less its full agent's. Across envs, it is that of the normalised IQMs.",
        "low, high": "The interval that allows for all the comparisons. It excludes 0 where the verdict is clear.",
        "verdict": "How the ablation stands to its full agent. Undecided does not mean that it has no effect.",
    },
}


class HtmlColumn(Record, frozen=True):
    """A column as `assets/tables.js` takes it. None is a blank."""

    name: str
    # Whether its values are rounded for showing. They sort by their full precision.
    is_float: bool
    values: list[float | str | None]


class HtmlTable(NamedTuple):
    """A table on the page."""

    # Its path under `tables/`, without the suffix.
    name: str
    rows: int
    # The id of its columns, or None if there was no room for them.
    element: str | None

    @property
    def column_help(self) -> dict[str, str]:
        return _COLUMN_HELP.get(self.name.rpartition("/")[2], {})


def embed_tables(findings: Findings, embedded: EmbeddedFiles) -> list[HtmlTable]:
    """The tables that have rows. The scores get room first, as they lead to the runs, and then the smaller tables."""
    tables = {name: table for name, table in _tables(findings) if len(table)}
    budget = SizeBudget(_TABLE_BYTES)
    packed = {}
    for name in sorted(tables, key=lambda name: (name != "scores", len(tables[name]))):
        columns = [_column(str(title), values) for title, values in tables[name].items()]
        packed[name] = embedded.add_json(columns, budget)
    return [HtmlTable(name, len(table), packed[name]) for name, table in tables.items()]


def _tables(findings: Findings) -> Iterator[tuple[str, pd.DataFrame]]:
    published = findings.tables.published()
    yield "scores", published.pop("scores")
    if findings.decisions is not None:
        yield "decisions", decision_table(findings.decisions)
    yield "ablations", findings.ablations[PUBLISHED_COLUMNS]
    yield from published.items()
    for metric in findings.metrics:
        view = findings.for_metric(metric)
        of_metric = view.tables.published() | {"ablations": view.ablations[PUBLISHED_COLUMNS]}
        for name in _METRIC_TABLES:
            yield f"metrics/{folder_name(metric)}/{name}", of_metric[name]


def _column(name: str, values: pd.Series) -> HtmlColumn:
    is_float = pd.api.types.is_float_dtype(values)
    cell = _float_cell if is_float else str
    pairs = zip(values.tolist(), values.isna().tolist(), strict=True)
    return HtmlColumn(name, is_float, [None if is_blank else cell(value) for value, is_blank in pairs])


def _float_cell(value: float) -> float | str:
    """JSON has no infinity, so that goes as the text which JavaScript reads as one."""
    if math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value
