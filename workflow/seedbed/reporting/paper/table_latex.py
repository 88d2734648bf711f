"""Writes a fitted table as LaTeX that needs only booktabs."""

from typing import NamedTuple

from seedbed.reporting.figures.printed_labels import as_latex
from seedbed.reporting.paper.table_fitting import (
    COLUMN_GAP,
    LINE_HEIGHT,
    ROW_GAP,
    Block,
    Lines,
    TableLayout,
    has_tall_rows,
)
from seedbed.stats.findings import Findings


class TypesetTable(NamedTuple):
    latex: str
    # False if even one column of numbers is too wide.
    fits: bool


def typeset_table(shape: TableLayout, caption: str, label: str, findings: Findings) -> TypesetTable:
    """`caption` is LaTeX already. It and the label, if there is one, go to the first float."""
    environment = "table*" if shape.spans_columns else "table"
    lines = [r"% Needs \usepackage{booktabs}."]
    for index, blocks in enumerate(shape.floats):
        lines += [rf"\begin{{{environment}}}", r"\centering"]
        lines.append(r"\caption{The table before, continued.}" if index else rf"\caption{{{caption}}}")
        if label and not index:
            lines.append(rf"\label{{{label}}}")
        lines.append(rf"\smallskip\fontsize{{{shape.font_size}}}{{{shape.font_size * LINE_HEIGHT:g}}}\selectfont")
        lines.append(rf"\setlength{{\tabcolsep}}{{{COLUMN_GAP / 2:g}pt}}")
        lines.append("\n\\par\\medskip\n".join(_tabular(block, findings) for block in blocks))
        lines.append(rf"\end{{{environment}}}")
    return TypesetTable("\n".join(lines) + "\n", shape.fits)


def _tabular(block: Block, findings: Findings) -> str:
    alignment = "l" + "r" * (len(block.header) - 1)
    lines = [rf"\begin{{tabular}}{{@{{}}{alignment}@{{}}}}", r"\toprule", _row(block.header, "b", findings)]
    for index, row in enumerate(block.rows):
        if index == 0 or (block.ends_with_total and index == len(block.rows) - 1):
            lines.append(r"\midrule")
        elif has_tall_rows(block):
            lines.append(rf"\addlinespace[{ROW_GAP}em]")
        lines.append(_row(row, "t", findings))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _row(cells: list[Lines], anchor: str, findings: Findings) -> str:
    """`anchor` is "t" or "b": whether the cells' first or last lines are level."""
    texts = []
    for index, cell in enumerate(cells):
        lines = [_line(line.bold, line.plain, findings) for line in cell]
        if len(lines) > 1:
            side = "r" if index else "l"
            stacked = r" \\ ".join(lines)
            texts.append(rf"\begin{{tabular}}[{anchor}]{{@{{}}{side}@{{}}}}{stacked}\end{{tabular}}")
        else:
            texts.append("".join(lines))
    return " & ".join(texts) + r" \\"


def _line(bold: str, plain: str, findings: Findings) -> str:
    if not bold:
        return as_latex(plain, findings)
    return rf"\textbf{{{as_latex(bold, findings)}}}{as_latex(plain, findings)}"
