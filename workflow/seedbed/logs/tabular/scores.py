"""Reads tables of final scores, with a row for each run."""

import math
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from seedbed.errors import UserError
from seedbed.logs.tabular.sheet import Sheet, read_sheet
from seedbed.status import Status

_NAME_COLUMNS = ("env", "agent", "seed")


@dataclass(frozen=True)
class ScoreRow:
    """One run in a table of scores."""

    env: str
    agent: str
    seed: int | str
    # None where the cell is empty or not finite.
    score: float | None
    # IMPORTED, or DIVERGED if the table's `status` column says so.
    status: Status


def read_scores(path: Path, given: dict[str, str], decimal: str | None) -> tuple[list[ScoreRow], list[str]]:
    """Reads a table of scores, and gives its rows and warnings. `given` stands in for missing columns."""
    wanted = [name for name in (*_NAME_COLUMNS, "score") if name not in given]
    sheet = read_sheet(path, lambda keys: set(wanted) <= set(keys), f"the columns {', '.join(wanted)}", decimal)
    if not sheet.rows:
        raise UserError(f"{path}: has a header and no rows. Add a row for each run.")
    texts = {name: _texts(sheet, name, given.get(name, "")) for name in (*_NAME_COLUMNS, "status")}

    rows = []
    line_of: dict[tuple[str, str, int | str], int] = {}
    for index, score in enumerate(sheet.numbers(sheet.column("score"))):
        line = sheet.lines[index]
        for name in _NAME_COLUMNS:
            if not texts[name][index]:
                raise sheet.error_at(index, sheet.column(name), "is empty. Fill it in on every row.")
        env = texts["env"][index]
        agent = texts["agent"][index]
        seed = _seed(texts["seed"][index])

        first_line = line_of.setdefault((env, agent, seed), line)
        if first_line != line:
            problem = f"this run is also on line {first_line}. Keep one row a run."
            raise sheet.error_at(index, sheet.column("seed"), problem)

        status = Status.DIVERGED if texts["status"][index] == Status.DIVERGED else Status.IMPORTED
        if score is not None and not math.isfinite(score):
            score = None
        if score is None and status == Status.IMPORTED:
            sheet.warnings.append(f"{path}: line {line} has no finite score; it is counted as such.")
        rows.append(ScoreRow(env, agent, seed, score, status))
    return rows, sheet.warnings


def _texts(sheet: Sheet, name: str, default: str) -> list[str]:
    """The cells of a column, or `default` for each row if there is no such column."""
    column = sheet.find(name)
    if column is None:
        return [default] * len(sheet.rows)
    # Names that look alike must not become two agents.
    return [unicodedata.normalize("NFC", text).replace("\xa0", " ") for text in sheet.texts(column)]


def _seed(text: str) -> int | str:
    """A number where the text is one, even as a spreadsheet's `3,00`. Any other text is a label."""
    if re.fullmatch(r"\d+([.,]0{1,2})?", text):
        return int(float(text.replace(",", ".")))
    return text
