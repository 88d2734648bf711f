"""Writes the folder `tables/`."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from seedbed.files import write_file
from seedbed.logs.csv_writer import cell, line, write_lines
from seedbed.names import folder_name
from seedbed.reporting.paper.table import headline_latex
from seedbed.reporting.text.headline import headline, markdown
from seedbed.results.layout import ABLATIONS
from seedbed.stats.curves.bands import Bands, each_band
from seedbed.stats.findings import Findings
from seedbed.stats.inference.ablations import PUBLISHED_COLUMNS
from seedbed.stats.runs.run_tables import decision_table

_METRIC_TABLES = ("scores", "summary", "comparisons")
_CURVE_STATISTICS = ("n", "mean", "std", "median", "iqm", "low", "high")
# Bounds how much text is in memory at once.
_BLOCK_LINES = 20_000


def write_tables(folder: Path, findings: Findings) -> None:
    """Writes each table and the curves as CSV, and the headline table as Markdown and LaTeX."""
    _write_published(folder, findings, findings.tables.published())
    for metric in findings.metrics:
        _write_published(folder / "metrics" / folder_name(metric), findings.for_metric(metric), _METRIC_TABLES)
    if findings.decisions is not None:
        _write_table(folder / "decisions.csv", decision_table(findings.decisions))
    _write_curves(folder / "curves.csv", "step", findings.curves_by_step)
    if findings.curves_by_seconds:
        _write_curves(folder / "curves_by_seconds.csv", "seconds", findings.curves_by_seconds)


def _write_published(folder: Path, findings: Findings, names: Iterable[str]) -> None:
    tables = findings.tables.published()
    for name in names:
        table = tables[name]
        if findings.partial and "note" in table:
            table = _marked_as_partial(table)
        _write_table(folder / f"{name}.csv", table)
    if findings.sets.ablations:
        _write_table(folder / f"{ABLATIONS}.csv", findings.ablations[PUBLISHED_COLUMNS])
    write_file(folder / "headline.md", markdown(headline(findings)))
    write_file(folder / "headline.tex", headline_latex(findings))


def _marked_as_partial(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(note=[f"partial; {note}" if note else "partial" for note in table["note"]])


def _write_table(path: Path, table: pd.DataFrame) -> None:
    missing_as_none = table.astype(object).where(table.notna(), None)
    write_lines(path, list(table.columns), map(line, missing_as_none.itertuples(index=False)))


def _write_curves(path: Path, x_name: str, bands: Bands) -> None:
    write_lines(path, ["env", "agent", "tag", x_name, *_CURVE_STATISTICS], _curve_lines(bands))


def _curve_lines(bands: Bands) -> Iterator[str]:
    """Yields blocks of lines. There can be millions, so they are built from columns, not by cell."""
    for env, agent, tag, band in each_band(bands):
        columns = [band.x, *(band.statistics[name] for name in _CURVE_STATISTICS)]
        names = f"{cell(env)},{cell(agent)},{cell(tag)},"
        for start in range(0, len(band.x), _BLOCK_LINES):
            texts = [map(repr, column[start : start + _BLOCK_LINES].tolist()) for column in columns]
            rows = map(",".join, zip(*texts, strict=True))
            # NaN is blanked before the names are added, since a name may contain "nan".
            numbers = "\n".join(rows).replace("nan", "")
            yield names + numbers.replace("\n", f"\n{names}") + "\n"
