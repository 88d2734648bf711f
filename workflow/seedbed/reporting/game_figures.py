"""Figures of two-player games."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.ticker import MaxNLocator

from seedbed.analysis.bands import Band
from seedbed.analysis.curves import Curve
from seedbed.analysis.findings import Findings
from seedbed.reporting.curve_figures import draw_band
from seedbed.reporting.palette import Look
from seedbed.reporting.style import finish, interval_name, one_panel, panels, wrapped

# With more members than this, the cells are too small for their numbers.
_MOST_NUMBERED = 14
_BLACK = Look("#000000")


def _matrix(rows: pd.DataFrame, index: str, columns: str, values: str) -> pd.DataFrame:
    """Pivots the rows, and keeps labels in the order in which they first appear."""
    table = rows.pivot(index=index, columns=columns, values=values)
    return table.loc[rows[index].unique(), rows[columns].unique()]


def cross_play(findings: Findings, name: str, seed: int) -> Figure:
    """Draws the payoff of each pair of members, for one seed of a game."""
    game = findings.games[name]
    cells = game.payoff[game.payoff["seed"] == seed]
    table = _matrix(cells, index="row", columns="column", values="payoff")
    rows, columns = table.shape
    figure, axes = one_panel(width=3.0 + 0.4 * min(columns, 25), height=1.8 + 0.3 * min(rows, 25))
    image = axes.imshow(table.to_numpy(), cmap="viridis", aspect="auto")
    if game.measure == "win rate":
        image.set_clim(0.0, 1.0)
    figure.colorbar(image, label=wrapped(f"{game.first_role}'s {game.measure}"))
    if max(rows, columns) <= _MOST_NUMBERED:
        _number_cells(axes, image, table.to_numpy())
    axes.set_yticks(range(rows), table.index, fontsize=7)
    axes.set_xticks(range(columns), table.columns, rotation=60, ha="right", rotation_mode="anchor", fontsize=7)
    axes.set(ylabel=game.first_role, xlabel=game.second_role)
    axes.grid(False)
    caption = f"{cells['episodes'].max()} episodes a cell; standard errors are up to {cells['stderr'].max():.2g}."
    if table.isna().any(axis=None):
        caption += " Blank cells were not played."
    return finish(figure, findings, f"{findings.label(name)}, seed {seed}: cross-play", caption)


def _number_cells(axes: Axes, image: AxesImage, values: np.ndarray) -> None:
    for (row, column), value in np.ndenumerate(values):
        if np.isfinite(value):
            is_bright = np.asarray(image.norm(value)) > 0.55
            colour = "black" if is_bright else "white"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=7, color=colour)


def mixture_weights(findings: Findings, name: str, seed: int) -> Figure:
    """Draws each member's weight in its role's mixture, round by round, for one seed of a game."""
    game = findings.games[name]
    weights = game.mixtures[game.mixtures["seed"] == seed]
    tables = [
        _matrix(weights[weights["role"] == role], index="member", columns="round", values="weight")
        for role in game.roles
    ]
    most_members = max(len(table) for table in tables)
    figure, grid = panels(2, 2, width=4.2, height=1.4 + 0.18 * min(most_members, 50))
    for axes, role, table in zip(grid, game.roles, tables, strict=True):
        axes.set_facecolor("#dddddd")
        image = axes.imshow(table.to_numpy(), cmap="Blues", vmin=0, vmax=1, aspect="auto")
        axes.set_yticks(range(len(table)), table.index, fontsize=7)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(title=role, xlabel="Round")
        axes.grid(False)
    figure.colorbar(image, ax=grid, label="Weight")
    return finish(figure, findings, f"{findings.label(name)}, seed {seed}: mixtures", "Grey: not yet trained.")


def value_over_rounds(findings: Findings, name: str) -> Figure:
    """Draws a game's value and its exploitability over the rounds, across seeds."""
    game = findings.games[name]
    figure, (value_axes, exploitability_axes) = panels(2, 2, width=3.8, height=2.9)

    def draw(axes: Axes, column: str, title: str) -> None:
        by_seed = game.rounds.groupby("seed")
        curves = [Curve(rows["round"].to_numpy(), rows[column].to_numpy(float)) for _, rows in by_seed]
        draw_band(axes, Band.of(curves, findings.analysis.interval, keep_runs=True), _BLACK)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(title=wrapped(title, 44), xlabel="Round")

    draw(value_axes, "value", f"Value: {game.first_role}'s {game.measure}")
    draw(exploitability_axes, "exploitability_estimate", "Exploitability (lower bound)")
    exploitability_axes.set_ylim(bottom=0)
    if game.measure == "win rate":
        value_axes.set_ylim(0, 1)
    seeds = game.rounds["seed"].nunique()
    caption = (
        f"Line: mean over {seeds} seeds. Band: {interval_name(findings)}. Faint lines: each seed. Exploitability "
        "is what a round's responses gain against the mixtures of the round before; better responses may exist."
    )
    return finish(figure, findings, f"{findings.label(name)}: {game.method}", caption)
