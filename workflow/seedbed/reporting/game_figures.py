"""Figures of two-player games."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from seedbed.analysis.findings import Band, Findings
from seedbed.reporting.curve_figures import draw_band
from seedbed.reporting.palette import agent_style
from seedbed.reporting.style import finish, interval_name, panels, wrapped

_MOST_NUMBERED = 14


def _grid(rows: pd.DataFrame, index: str, columns: str, values: str) -> pd.DataFrame:
    table = rows.pivot(index=index, columns=columns, values=values)
    return table.loc[rows[index].unique(), rows[columns].unique()]


def cross_play(findings: Findings, name: str, seed: int) -> Figure:
    game = findings.games[name]
    cells = game.payoff[game.payoff["seed"] == seed]
    table = _grid(cells, "row", "column", "payoff")
    figure, [axes] = panels(1, 1, 3.0 + 0.4 * min(table.shape[1], 25), 1.8 + 0.3 * min(table.shape[0], 25))
    limits = {"vmin": 0.0, "vmax": 1.0} if game.measure == "win rate" else {}
    image = axes.imshow(table.to_numpy(), cmap="viridis", aspect="auto", **limits)  # type: ignore[arg-type]
    figure.colorbar(image, label=wrapped(f"{game.roles[0]}'s {game.measure}"))
    if max(table.shape) <= _MOST_NUMBERED:
        for (row, column), value in np.ndenumerate(table.to_numpy()):
            if np.isfinite(value):
                shade = "black" if np.asarray(image.norm(value)) > 0.55 else "white"
                axes.text(column, row, f"{value:.2f}", ha="center", va="center", fontsize=7, color=shade)
    axes.set_yticks(range(table.shape[0]), table.index, fontsize=7)
    axes.set_xticks(range(table.shape[1]), table.columns, rotation=60, ha="right", rotation_mode="anchor", fontsize=7)
    axes.set(ylabel=game.roles[0], xlabel=game.roles[1])
    axes.grid(False)
    caption = f"{cells['episodes'].max()} episodes a cell; standard errors are up to {cells['stderr'].max():.2g}."
    caption += " Blank cells were not played." * bool(table.isna().any(axis=None))
    return finish(figure, findings, f"{findings.label(name)}, seed {seed}: cross-play", caption)


def mixture_weights(findings: Findings, name: str, seed: int) -> Figure:
    game = findings.games[name]
    weights = game.mixtures[game.mixtures["seed"] == seed]
    tables = [_grid(weights[weights["role"] == role], "member", "round", "weight") for role in game.roles]
    figure, grid = panels(2, 2, 4.2, 1.4 + 0.18 * min(max(map(len, tables)), 50))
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
    game = findings.games[name]
    titles = {
        "value": f"Value: {game.roles[0]}'s {game.measure}",
        "exploitability_estimate": "Exploitability (lower bound)",
    }
    figure, grid = panels(2, 2, 3.8, 2.9)
    for axes, (column, title) in zip(grid, titles.items(), strict=True):
        curves = [(rows["round"].to_numpy(), rows[column].to_numpy(float)) for _, rows in game.rounds.groupby("seed")]
        band = Band.of(curves, findings.analysis["interval"], keep_runs=True)
        draw_band(axes, band, {"color": agent_style(6)[0]})
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.set(title=wrapped(title, 44), xlabel="Round")
    grid[1].set_ylim(bottom=0)
    if game.measure == "win rate":
        grid[0].set_ylim(0, 1)
    caption = (
        f"Line: mean over {band.runs} seeds. Band: {interval_name(findings)}. Faint lines: each seed. Exploitability "
        "is what a round's responses gain against the mixtures of the round before; better responses may exist."
    )
    return finish(figure, findings, f"{findings.label(name)}: {game.method}", caption)
