"""Figures of games."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from seedbed.reporting.figures.bands import draw_band
from seedbed.reporting.figures.canvas import Canvas, ems_in
from seedbed.reporting.figures.interval_captions import band_name
from seedbed.reporting.figures.palette import LineStyle
from seedbed.reporting.figures.wrapping import text_width, wrapped
from seedbed.stats.curves.bands import Band
from seedbed.stats.curves.joining import Curve

# With more members than this, the cells are too small for their numbers.
_MOST_NUMBERED = 14
_BLACK = LineStyle("#000000")


def _matrix(rows: pd.DataFrame, index: str, columns: str, values: str) -> pd.DataFrame:
    """Pivots the rows, and keeps labels in the order in which they first appear."""
    table = rows.pivot(index=index, columns=columns, values=values)
    return table.loc[rows[index].unique(), rows[columns].unique()]


def cross_play(canvas: Canvas, name: str, seed: int) -> None:
    """Draws the payoff of each pair of members, for one seed of a game."""
    findings = canvas.findings
    game = findings.games[name]
    cells = game.payoff[game.payoff["seed"] == seed]
    table = _matrix(cells, index="row", columns="column", values="payoff")
    rows, columns = table.shape
    axes = canvas.one_panel(width=3.0 + 0.4 * min(columns, 25), height=1.3 + 0.3 * min(rows, 25), is_text=True)
    image = axes.imshow(table.to_numpy(), cmap="viridis", aspect="auto")
    if game.measure == "win rate":
        image.set_clim(0.0, 1.0)
    canvas.figure.colorbar(image, label=wrapped(f"{game.first_role}'s {game.measure}"))
    has_room = ems_in(0.55 * canvas.figure.get_figwidth(), "xtick.labelsize") >= columns * text_width("-0.00")
    if max(rows, columns) <= _MOST_NUMBERED and has_room:
        _number_cells(axes, image, table.to_numpy(), canvas.small)
    axes.set_yticks(range(rows), table.index, fontsize=canvas.small)
    axes.set_xticks(
        range(columns), table.columns, rotation=60, ha="right", rotation_mode="anchor", fontsize=canvas.small
    )
    axes.set(ylabel=game.first_role, xlabel=game.second_role)
    axes.grid(False)
    caption = f"{cells['episodes'].max()} episodes a cell; standard errors are up to {cells['stderr'].max():.2g}."
    if table.isna().any(axis=None):
        caption += " Blank cells were not played."
    canvas.finish(f"Cross-play in {findings.label(name)}, seed {seed}", caption)


def _number_cells(axes: Axes, image: AxesImage, values: np.ndarray, size: float) -> None:
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            is_bright = np.asarray(image.norm(value)) > 0.55
            colour = "black" if is_bright else "white"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=size, color=colour)


def mixture_weights(canvas: Canvas, name: str, seed: int) -> None:
    """Draws each member's weight in its role's mixture, round by round, for one seed of a game."""
    findings = canvas.findings
    game = findings.games[name]
    weights = game.mixtures[game.mixtures["seed"] == seed]
    tables = [
        _matrix(weights[weights["role"] == role], index="member", columns="round", values="weight")
        for role in game.roles
    ]
    most_members = max(len(table) for table in tables)
    grid = canvas.panels(2, 2, width=4.2, height=1.0 + 0.18 * min(most_members, 50), is_text=True)
    for axes, role, table in zip(grid, game.roles, tables, strict=True):
        axes.set_facecolor("#dddddd")
        image = axes.imshow(table.to_numpy(), cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_yticks(range(len(table)), table.index, fontsize=canvas.small)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(title=role, xlabel="Round")
        axes.grid(False)
    canvas.figure.colorbar(image, ax=grid, label="Weight")
    canvas.finish(f"Mixture weights in {findings.label(name)}, seed {seed}", "Grey: not yet trained.")


def value_over_rounds(canvas: Canvas, name: str) -> None:
    """Draws a game's value and its exploitability over the rounds, across seeds."""
    findings = canvas.findings
    game, kind = findings.games[name], findings.analysis.band
    (value_axes, exploitability_axes) = canvas.panels(2, 2, width=3.8, height=2.9)

    def draw(axes: Axes, column: str, title: str) -> Band:
        by_seed = game.rounds.groupby("seed")
        curves = [Curve(rows["round"].to_numpy(), rows[column].to_numpy(float)) for _, rows in by_seed]
        band = Band.of(curves, findings.analysis.interval, keep_runs=True)
        draw_band(axes, band, _BLACK, kind)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set(title=title, xlabel="Round")
        return band

    value = draw(value_axes, "value", f"Value: {game.first_role}'s {game.measure}")
    draw(exploitability_axes, "exploitability_estimate", "Exploitability (lower bound)")
    exploitability_axes.set_ylim(bottom=0)
    if game.measure == "win rate":
        value_axes.set_ylim(0, 1)
    seeds = game.rounds["seed"].nunique()
    caption = (
        f"Line: mean over {seeds} seeds. Band: {band_name(kind, [value])}. Faint lines: each seed. Exploitability "
        "is what a round's responses gain against the mixtures of the round before; better responses may exist."
    )
    canvas.add_band_to_legend(kind)
    canvas.finish(f"Value and exploitability in {findings.label(name)}, trained by {game.method}", caption)
