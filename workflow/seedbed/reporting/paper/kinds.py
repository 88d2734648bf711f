"""Finds the figure that an entry of `paper.figures` asks for, among those that `plots/` would have."""

from seedbed.analysis.findings import Findings
from seedbed.analysis.score_sets import ALL
from seedbed.config.paper import PaperFigure
from seedbed.errors import UserError, some
from seedbed.reporting.catalogue import PlannedFigure, catalogue, scored_envs

_TWO_ENVS = "two envs or more with a `score_range`, and scores of every agent on them"
_NEEDS = {
    "scores": "runs with a score",
    "improvement": f"two agents that are compared with each other, on one env or on {_TWO_ENVS}",
    "aggregates": _TWO_ENVS,
    "profiles": _TWO_ENVS,
    "iqm": f"curves on {_TWO_ENVS}",
    "threshold": "an env with a `threshold`",
    "sweep": "an agent or an env with a `sweep` (of that `key`)",
    "diagnostics": "runs that logged losses",
    "transfer": "an env with `tests`",
    "tuning-importance": "an agent with `tune`, over two keys or more",
    **dict.fromkeys(("tuning-curves", "tuning-keys"), "an agent with `tune`"),
    **dict.fromkeys(("value", "cross-play", "mixtures"), "a game (with that `seed`)"),
}


def figure_of_kind(findings: Findings, keys: PaperFigure) -> PlannedFigure:
    """`findings` hold only what the figure is to show. Several envs get one figure if the kind has such a one."""
    if keys.kind == "scores" and len(scored_envs(findings)) > 1:
        return PlannedFigure(ALL, "", "", "scores", "score_figures.scores_on_each_env")
    found = [figure for figure in catalogue(findings) if figure.kind == keys.kind and figure.metric is None]
    if keys.key:
        found = [figure for figure in found if f".{figure.arguments[-1]}".endswith(f".{keys.key}")]
    if keys.kind in ("cross-play", "mixtures") and found:
        seed = found[0].arguments[-1] if keys.seed is None else keys.seed
        found = [figure for figure in found if figure.arguments[-1] == seed]
    if not found:
        raise UserError(f"kind: {keys.kind} needs {_NEEDS[keys.kind]}. The chosen envs and agents have none.")
    found = [figure for figure in found if figure.section == ALL] or found
    if len(found) > 1:
        stems = some(figure.stem for figure in found)
        raise UserError(f"kind: {keys.kind} could be any of {stems}. Choose one with `envs`, `agents` or `key`.")
    return found[0]
