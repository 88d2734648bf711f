"""Chooses the shape in which a table fits its page. Lengths are in points.

Letters' widths are listed here, since Matplotlib lacks bold and small Computer Modern.
"""

import itertools
import math
import textwrap
from dataclasses import dataclass
from typing import NamedTuple

from seedbed.config.schema.paper import PaperTable
from seedbed.config.venues import Page

COLUMN_GAP = 7
LINE_HEIGHT = 1.2
# In ems, between rows that take several lines.
ROW_GAP = 0.35
_POINTS_PER_INCH = 72.27
# The rules of booktabs with the room around them, and the gap between two blocks.
_RULES = 29
_CAPTION_LINE = 12
_CAPTION_LETTER = 5
_LETTERS_OF_A_HEADING = 15
_LETTERS_OF_A_NAME = 30
# Upper bounds in ems, for Computer Modern at 10 points. Venues' fonts are narrower, or as wide.
# LaTeX sets the table, and Matplotlib has neither the bold nor the small sizes of that font to measure.
_EMS = (
    dict.fromkeys(" ,.:;![]ilj", 0.3)
    | dict.fromkeys("()-frstI", 0.39)
    | dict.fromkeys("0123456789*†‡–acegoz", 0.5)
    | dict.fromkeys("bdhknpquvxy_/$", 0.56)
    | dict.fromkeys("mMW%&#@", 1.0)
)
_OTHER_EMS = 0.79
_BOLD = 1.16
# Computer Modern's small sizes are drawn wider.
_WIDENING = {6: 1.23, 7: 1.14, 8: 1.07, 9: 1.03}


@dataclass(frozen=True)
class Cell:
    value: str
    # The interval, and the marks that the caption explains.
    spread: str = ""
    # Empty if the caption gives it.
    count: str = ""
    is_bold: bool = False


@dataclass(frozen=True)
class Grid:
    row_names: list[str]
    column_names: list[str]
    cells: list[list[Cell]]
    # Whether the last row sums up the others.
    ends_with_total: bool = False

    def transposed(self) -> "Grid":
        return Grid(self.column_names, self.row_names, [list(column) for column in zip(*self.cells, strict=True)])


class Line(NamedTuple):
    """One printed line of a cell."""

    bold: str
    plain: str


Lines = list[Line]


class Block(NamedTuple):
    """One tabular. Each of its rows begins with a name."""

    header: list[Lines]
    rows: list[list[Lines]]
    ends_with_total: bool


@dataclass(frozen=True)
class TableLayout:
    """A table as it is printed: floats, each of blocks that lie one under the other."""

    floats: list[list[Block]]
    font_size: int
    spans_columns: bool
    fits: bool


def best_fit(grid: Grid, caption_letters: int, keys: PaperTable, page: Page) -> TableLayout:
    """The shape that is split least. Among those: the narrow one, then one line a cell, then the larger type."""
    widths = [page.inches(keys.width)] if keys.width else sorted({page.column_width, page.text_width})
    sizes = [int(max(page.font_size - smaller, page.smallest_font_size)) for smaller in (0, 1, 2)]
    grids = {"envs": [grid], "agents": [grid.transposed()], None: [grid, grid.transposed()]}[keys.rows]
    shapes = []
    for inches, is_stacked, size, each in itertools.product(widths, (False, True), sizes, grids):
        width = inches * _POINTS_PER_INCH
        caption_height = _CAPTION_LINE * (1 + math.ceil(caption_letters * _CAPTION_LETTER / width))
        height = page.text_height * _POINTS_PER_INCH
        blocks, fits = _side_by_side(each, is_stacked, size, width)
        floats = _in_floats(blocks, size, max(height - caption_height, height / 4))
        shapes.append(TableLayout(floats, size, spans_columns=inches > page.column_width, fits=fits))

    def faults(shape: TableLayout) -> tuple[int, ...]:
        """The worst first. The smallest type serves only to spare a split."""
        return not shape.fits, len(shape.floats), sum(map(len, shape.floats)), shape.font_size < sizes[1]

    return min(shapes, key=faults)


def _side_by_side(grid: Grid, is_stacked: bool, size: int, width: float) -> tuple[list[Block], bool]:
    """Deals the columns evenly to the fewest blocks that are no wider than `width`, and says if there are such."""
    name_letters = min(_LETTERS_OF_A_NAME, int(0.7 * width / size))
    names = [_wrapped(name, name_letters, name_letters) for name in grid.row_names]
    cells = [[_lines(cell, is_stacked) for cell in row] for row in grid.cells]
    letters = max((len(line.bold + line.plain) for row in cells for lines in row for line in lines), default=0)
    headings = [_wrapped(name, max(letters - 2, _LETTERS_OF_A_HEADING), name_letters) for name in grid.column_names]
    room = width - _width(names, size)
    widths = [COLUMN_GAP + _width(list(column), size) for column in zip(headings, *cells, strict=True)]
    parts, fits = [slice(None)], room >= 0
    for count in range(1, len(widths) + 1):
        ends = [math.ceil(index * len(widths) / count) for index in range(count + 1)]
        parts = [slice(first, last) for first, last in itertools.pairwise(ends)]
        fits = all(sum(widths[part]) <= room for part in parts)
        if fits:
            break
    blocks = []
    for part in parts:
        rows = [[name, *row[part]] for name, row in zip(names, cells, strict=True)]
        blocks.append(Block([[], *headings[part]], rows, grid.ends_with_total))
    return blocks, fits


def _in_floats(blocks: list[Block], size: int, height: float) -> list[list[Block]]:
    floats: list[list[Block]] = [[]]
    for block in blocks:
        for piece in _no_taller_than(block, size, height):
            if floats[-1] and sum(_height(each, size) for each in [*floats[-1], piece]) > height:
                floats.append([])
            floats[-1].append(piece)
    return floats


def _no_taller_than(block: Block, size: int, height: float) -> list[Block]:
    """The block, cut into the fewest even pieces that fit."""
    rows, pieces = block.rows, [block]
    for count in range(2, len(rows) + 1):
        if all(_height(piece, size) <= height for piece in pieces):
            break
        ends = [math.ceil(index * len(rows) / count) for index in range(count + 1)]
        pieces = [
            Block(block.header, rows[first:last], block.ends_with_total and last == len(rows))
            for first, last in itertools.pairwise(ends)
        ]
    return pieces


def _lines(cell: Cell, is_stacked: bool) -> Lines:
    bold, plain = (cell.value, "") if cell.is_bold else ("", cell.value)
    if not cell.spread:
        lines = [Line(bold, plain)]
    elif is_stacked:
        lines = [Line(bold, plain), Line("", cell.spread)]
    else:
        lines = [Line(bold, f"{plain} {cell.spread}")]
    return lines + _wrapped(cell.count, _LETTERS_OF_A_HEADING, _LETTERS_OF_A_HEADING)


def _wrapped(text: str, letters: int, most_letters: int) -> Lines:
    """Breaks lines between words after `letters`, and within a word only after `most_letters`."""
    lines = textwrap.wrap(text, letters, break_long_words=False)
    return [Line("", piece) for line in lines for piece in textwrap.wrap(line, most_letters)]


def _width(column: list[Lines], size: int) -> float:
    ems = max((_BOLD * _ems(line.bold) + _ems(line.plain) for lines in column for line in lines), default=0)
    return ems * size * _WIDENING.get(size, 1)


def _ems(text: str) -> float:
    return sum(_EMS.get(character, _OTHER_EMS) for character in text)


def _height(block: Block, size: int) -> float:
    lines = [max(map(len, row)) for row in [block.header, *block.rows]]
    gaps = len(block.rows) if has_tall_rows(block) else 0
    return _RULES + size * (LINE_HEIGHT * sum(lines) + ROW_GAP * gaps)


def has_tall_rows(block: Block) -> bool:
    return any(len(lines) > 1 for row in block.rows for lines in row)
