"""The cells and the caption of a LaTeX table of scores."""

import math
import statistics
from collections import Counter
from dataclasses import replace

import pandas as pd

from seedbed.config.paper_errors import NO_RUNS
from seedbed.config.schema.paper import Latex, PaperTable
from seedbed.config.venues import Page
from seedbed.errors import UserError
from seedbed.reporting.figures.interval_captions import SPREADS, interval_of_rows
from seedbed.reporting.figures.printed_labels import as_latex, with_printed_labels
from seedbed.reporting.paper.leaders import bold_sentence, leading_cells
from seedbed.reporting.paper.table_fitting import Cell, Grid, best_fit
from seedbed.reporting.paper.table_latex import TypesetTable, typeset_table
from seedbed.reporting.text.formatting import decimals_for, number
from seedbed.reporting.text.headline import caption_notes, headline_rows, survivors_mean, what_is_shown
from seedbed.reporting.text.wording import counts_sentence, join_labels
from seedbed.stats.findings import Findings
from seedbed.stats.inference.caveats import Caveat, is_approximate
from seedbed.stats.inference.score_sets import ALL
from seedbed.stats.inference.spreads import standard_deviation, standard_error
from seedbed.stats.selection import select
from seedbed.stats.tables import SummaryRow

# `headline.tex` knows no venue. LaTeX's own article class has about the least room of any.
_SMALL_PAGE = Page(column_width=3.15, text_width=4.75, text_height=7.4)
# With more cells than this whose count differs from the usual, each gives its own.
_MOST_COUNTS_IN_CAPTION = 6
_OF_THE_IQM = {
    "se": "The IQM's standard error is by the stratified bootstrap.",
    "sd": "The IQM has the standard deviation of the normalised runs of all its envs together.",
}


def headline_latex(findings: Findings) -> str:
    """The text of `tables/headline.tex`."""
    return _table(findings, "", PaperTable(), _SMALL_PAGE).latex


def paper_table(findings: Findings, name: str, keys: PaperTable, page: Page) -> TypesetTable:
    """What `paper/NAME.tex` holds."""
    findings = select(findings, keys.metric, keys.envs, keys.agents)
    if headline_rows(findings).empty:
        raise UserError(NO_RUNS)
    return _table(findings, f"tab:{name}", keys, page)


def _table(findings: Findings, label: str, keys: PaperTable, page: Page) -> TypesetTable:
    findings = with_printed_labels(findings)
    shown = headline_rows(findings)
    bold = leading_cells(findings, shown) if keys.bold else set()
    if keys.spread != "ci":
        shown = _with_spread(findings, shown, keys.spread)
    said_counts, own_counts = _counts(findings, shown)
    cells = {}
    for env, rows in shown.groupby("env", sort=False):
        decimals = _decimals(rows)
        for row in rows.itertuples():
            cell = _cell(findings, row, decimals, keys.style)
            place = env, row.agent
            cells[place] = replace(cell, is_bold=place in bold, count=own_counts.get(place, ""))

    envs = list(shown["env"].unique())
    agents = [agent for agent in findings.agents if agent in set(shown["agent"])]
    grid = Grid(
        row_names=["Normalised IQM" if env == ALL else findings.label(env) for env in envs],
        column_names=[findings.label(agent) for agent in agents],
        cells=[[cells.get((env, agent), Cell("–")) for agent in agents] for env in envs],
        ends_with_total=ALL in envs,
    )
    sentences = [_opening(findings, shown, keys), said_counts]
    if bold:
        sentences.append(bold_sentence(findings, shown))
    caption = as_latex(" ".join(filter(None, [*sentences, *_notes(findings, shown, keys.spread)])), findings)
    if isinstance(keys.caption, Latex):
        caption = f"{keys.caption.tex} {caption}"
    elif keys.caption:
        caption = f"{as_latex(keys.caption, findings)} {caption}"
    return typeset_table(best_fit(grid, len(caption), keys, page), caption, label, findings)


def _with_spread(findings: Findings, shown: pd.DataFrame, spread: str) -> pd.DataFrame:
    """The rows with a standard error or deviation to either side in place of the interval, and without its caveats."""
    measure = standard_error if spread == "se" else standard_deviation
    half_widths = [measure(findings.sets.scores_of(row.env, row.agent)) for row in shown.itertuples()]
    return shown.assign(
        low=shown["value"] - half_widths,
        high=shown["value"] + half_widths,
        caveats=[caveats & {Caveat.BEST_OF_SWEEP} for caveats in shown["caveats"]],
    )


def _decimals(rows: pd.DataFrame) -> int | None:
    """An env's numbers share their decimals: enough for two digits of a usual interval, and one of the narrowest."""
    half_widths = [(row.high - row.low) / 2 for row in rows.itertuples() if row.high > row.low]
    if not half_widths:
        return None
    usual = decimals_for(statistics.median(half_widths))
    return max(usual, min(decimals_for(min(half_widths), digits=1), usual + 2))


def _cell(findings: Findings, row: SummaryRow, decimals: int | None, style: str) -> Cell:
    def text(value: float) -> str:
        if decimals is None or math.isnan(value):
            return number(value).replace("-", "−")
        return f"{value:z,.{decimals}f}".replace("-", "−")

    spread = ""
    if row.high >= row.low and style == "plus_minus":
        spread = f"± {text(max(row.high - row.value, row.value - row.low))}"
    elif row.high >= row.low:
        spread = f"[{text(row.low)}, {text(row.high)}]"
    marks = ""
    if is_approximate(row.caveats):
        marks += "*"
    if findings.sets.count(row.env, row.agent).diverged:
        marks += "†"
    if Caveat.BEST_OF_SWEEP in row.caveats:
        marks += "‡"
    return Cell(text(row.value), spread + marks)


def _counts(findings: Findings, shown: pd.DataFrame) -> tuple[str, dict[tuple[str, str], str]]:
    """The caption's sentence on n, and the counts that cells give themselves, by env and agent."""
    counts = {(row.env, row.agent): _count(findings, row) for row in shown[shown["env"] != ALL].itertuples()}
    for side in (1, 0):
        by_name = {findings.label(place[side]): count for place, count in counts.items()}
        if all(by_name[findings.label(place[side])] == count for place, count in counts.items()):
            return counts_sentence(by_name), {}
    [(usual, _)] = Counter(counts.values()).most_common(1)
    unusual = {place: count for place, count in counts.items() if count != usual}
    if len(unusual) > _MOST_COUNTS_IN_CAPTION:
        return f"Unless a cell says otherwise, {usual}.", unusual
    by_cell = {f"{findings.label(agent)} on {findings.label(env)}": count for (env, agent), count in counts.items()}
    return counts_sentence(by_cell), {}


def _count(findings: Findings, row: SummaryRow) -> str:
    count = findings.sets.count_text(row.env, row.agent)
    if findings.sets.count(row.env, row.agent).diverged and (mean := survivors_mean(findings, row.env, row.agent)):
        return f"{count}, survivors' mean {mean}"
    return count


def _opening(findings: Findings, shown: pd.DataFrame, keys: PaperTable) -> str:
    if keys.spread != "ci" and keys.style == "interval":
        return f"Mean {what_is_shown(findings)} and, in brackets, the mean {SPREADS[keys.spread]}."
    if keys.spread != "ci":
        return f"Mean {what_is_shown(findings)} {SPREADS[keys.spread]}."
    interval = interval_of_rows(findings, shown[shown["env"] != ALL])
    if keys.style == "interval":
        return f"Mean {what_is_shown(findings)} with its {interval}."
    sentence = f"Mean {what_is_shown(findings)} ± half of its {interval}."
    with_intervals = shown[shown["high"] > shown["low"]].itertuples()
    if any(not math.isclose(row.high - row.value, row.value - row.low, rel_tol=1e-6) for row in with_intervals):
        sentence += " Where an interval is uneven, ± gives its longer side."
    return sentence


def _notes(findings: Findings, shown: pd.DataFrame, spread: str) -> list[str]:
    sets = findings.sets
    sentences = caption_notes(findings, shown, diverged_mark="† ", sweep_mark="‡ ")
    across = shown[shown["env"] == ALL]
    if len(across):
        sentences.append(_OF_THE_IQM.get(spread) or f"The IQM has a {interval_of_rows(findings, across)}.")
        if len(sets.shared_envs) < len(sets.by_env):
            sentences.append(f"It covers {len(sets.shared_envs)} of the {len(sets.by_env)} envs.")
        if left_out := sets.agents_left_out():
            sentences.append(
                f"There is none for {join_labels(findings, left_out)}, for lack of scores on some of its envs."
            )
    if (shown["value"].notna() & shown["low"].isna()).any():
        sentences.append("A value stands alone where it is of one run, or all runs on its env tie.")
    return sentences
