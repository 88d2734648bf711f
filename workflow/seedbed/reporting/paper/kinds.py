"""Finds the figure that an entry of `paper.figures` asks for, among those that `plots/` would have."""

from seedbed.config.figure_kinds import FigureKind
from seedbed.config.paper_errors import require_one_figure
from seedbed.config.schema.paper import PaperFigure
from seedbed.reporting.figures.catalogue import PlannedFigure, catalogue, scores_on_each_env
from seedbed.reporting.figures.env_sweep import score_by_env_key
from seedbed.reporting.figures.scores import scored_envs
from seedbed.stats.findings import Findings
from seedbed.stats.inference.score_sets import ALL


def figure_of_kind(findings: Findings, keys: PaperFigure) -> PlannedFigure:
    """`findings` hold only what the figure is to show. Several envs get one figure if the kind has such a one."""
    if keys.kind == "scores" and len(scored_envs(findings)) > 1:
        return scores_on_each_env()
    found = [figure for figure in catalogue(findings) if figure.kind == keys.kind and figure.metric is None]
    if keys.kind == "players":
        found = [figure for figure in found if figure.arguments[-1] == (keys.key or "return")]
    elif keys.key:
        found = [figure for figure in found if f".{figure.arguments[-1]}".endswith(f".{keys.key}")]
    if "seed" in FigureKind(keys.kind).own_keys and found:
        seed = found[0].arguments[-1] if keys.seed is None else keys.seed
        found = [figure for figure in found if figure.arguments[-1] == seed]
    if keys.kind == "sweep":
        found = [figure for figure in found if figure.drawer is score_by_env_key] or _one_for_each_sweep(found)
    else:
        found = [figure for figure in found if figure.section == ALL] or found
    require_one_figure(keys.kind, [figure.stem for figure in found])
    return found[0]


def _one_for_each_sweep(figures: list[PlannedFigure]) -> list[PlannedFigure]:
    """The first figure of each entry and key, which is the one across envs if there is such."""
    first: dict[tuple[object, ...], PlannedFigure] = {}
    for figure in figures:
        first.setdefault(figure.arguments[-2:], figure)
    return list(first.values())
