"""The kinds of figure that `paper.figures` can name. `reporting/figures/catalogue.py` gives each figure its kind."""

from enum import StrEnum
from typing import Self

_TWO_ENVS = "two envs or more with a `score_range`, and an agent with scores on both"
_TUNING = "an agent with `tune`"
_GAME = "a game (with that `seed`)"


class FigureKind(StrEnum):
    """A member is its name in the config, followed by the attributes below."""

    # What an experiment must have for it, in words.
    needs: str
    # Of the keys of `PaperFigure` that only some kinds take, those that it does.
    own_keys: tuple[str, ...]
    # Which of "x" and "y" always have names or fixed places, and so no scale.
    named_axes: str

    def __new__(cls, name: str, needs: str = "", own_keys: tuple[str, ...] = (), named_axes: str = "") -> Self:
        kind = str.__new__(cls, name)
        kind._value_ = name
        kind.needs, kind.own_keys, kind.named_axes = needs, own_keys, named_axes
        return kind

    CURVES = "curves", "runs with logs", ("tag", "smooth", "band", "split", "metric")
    SCORES = "scores", "runs with a score", ("metric",), "y"
    IMPROVEMENT = (
        "improvement",
        f"two agents that are compared with each other, on one env or on {_TWO_ENVS}",
        ("metric",),
        "y",
    )
    AGGREGATES = "aggregates", _TWO_ENVS, ("metric",), "y"
    PROFILES = "profiles", _TWO_ENVS, ("split", "metric")
    IQM = "iqm", f"curves on {_TWO_ENVS}", ("smooth", "band", "split")
    THRESHOLD = "threshold", "an env with a `threshold`"
    SWEEP = "sweep", "an agent or an env with a `sweep` (of that `key`)", ("key", "metric")
    ABLATION = "ablation", "an agent with `ablate` and one of its ablations, both among `agents`", ("metric",), "y"
    DIAGNOSTICS = "diagnostics", "runs that logged losses", ("smooth", "band")
    PLAYERS = "players", "a team that trained (and logged that `key`)", ("key", "smooth", "band")
    TRANSFER = "transfer", "an env with `tests`", (), "xy"
    TUNING_CURVES = "tuning-curves", _TUNING
    TUNING_KEYS = "tuning-keys", _TUNING
    TUNING_IMPORTANCE = "tuning-importance", f"{_TUNING}, over two keys or more", (), "y"
    VALUE = "value", _GAME, ("band",)
    CROSS_PLAY = "cross-play", _GAME, ("seed",), "xy"
    MIXTURES = "mixtures", _GAME, ("seed",), "y"


KINDS = tuple(kind.value for kind in FigureKind)
