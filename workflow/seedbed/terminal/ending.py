"""What a command says last: the answer, the headline table and the warnings."""

import shutil
import sys
from collections.abc import Collection, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from seedbed.results.conclusion import Conclusion

_MOST_ANSWERS = 10
_MOST_ROWS = 20
_MOST_WARNINGS = 20
_WIDTH = 80


def conclusion_text(conclusion: Conclusion, already_said: Collection[str]) -> str:
    """The answers, the headline table and the warnings that end a command's output.

    :param already_said: what the command has printed. A warning that ends with one of these is left out.
    """
    width = min(_WIDTH, shutil.get_terminal_size().columns) if sys.stdout.isatty() else _WIDTH
    console = Console(width=width, force_terminal=sys.stdout.isatty(), highlight=False)
    said = tuple(already_said)
    warnings = [f"Warning: {text}" for text in dict.fromkeys(conclusion.warnings) if not text.endswith(said)]
    with console.capture() as capture:
        _print_some(console, conclusion.answers, _MOST_ANSWERS, "answers")
        if conclusion.rows:
            for table in _tables(conclusion, width):
                console.print()
                console.print(table)
            console.print(Text(conclusion.caption + _more(conclusion.rows, _MOST_ROWS, "rows"), "dim"))
        _print_some(console, conclusion.notes, len(conclusion.notes), "notes")
        _print_some(console, warnings, _MOST_WARNINGS, "warnings", "yellow")
    return "\n".join(line.rstrip() for line in capture.get().splitlines())


def _print_some(console: Console, texts: Sequence[str], most: int, kind: str, style: str = "") -> None:
    if texts:
        console.print()
    for text in texts[:most]:
        console.print(Text(text, style))
    if more := _more(texts, most, kind):
        console.print(Text(more.strip()))


def _more(items: Collection[object], most: int, kind: str) -> str:
    return f" The report has {len(items) - most:,} more {kind}." if len(items) > most else ""


def _tables(conclusion: Conclusion, width: int) -> list[Table]:
    """The headline table, in as many parts as it takes to keep each number on one line."""
    names, *columns = zip(conclusion.header, *conclusion.rows[:_MOST_ROWS], strict=True)
    room = width - min(width // 2, max(map(cell_len, names)))
    parts: list[list[tuple[str, ...]]] = []
    used = room
    for column in columns:
        needed = _column_width(column) + 2
        if used + needed > room:
            parts.append([])
            used = 0
        parts[-1].append(column)
        used += needed
    return [_table(names, part, width) for part in parts]


def _column_width(column: tuple[str, ...]) -> int:
    """Its header may take several lines."""
    header, *cells = column
    return max(map(cell_len, [*header.split(), *cells]))


def _table(names: tuple[str, ...], columns: list[tuple[str, ...]], width: int) -> Table:
    table = Table(box=None, pad_edge=False)
    table.add_column(Text(names[0]), overflow="fold")
    is_tight = sum(max(map(cell_len, column)) + 2 for column in (names, *columns)) - 2 > width
    for column in columns:
        most = _column_width(column) if is_tight else None
        table.add_column(Text(column[0]), justify="right", overflow="fold", max_width=most)
    for row in list(zip(names, *columns, strict=True))[1:]:
        table.add_row(*map(Text, row))
    return table
