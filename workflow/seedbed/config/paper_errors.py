"""Why a figure or a table of the paper cannot be made. Planning and drawing say it alike, beginning with the key."""

from seedbed.errors import UserError, suggest, truncated_list

NO_RUNS = "agents: these agents have no runs on these envs. Choose others with `envs` and `agents`."
_TWO_ENVS = "two envs or more with a `score_range`, and an agent with scores on both"
_NEEDS = {
    "curves": "runs with logs",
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


def at_place(place: str, text: str) -> str:
    """An error's text after a place in the config. A key at the start of the text becomes part of the place."""
    return f"{place}.{text}" if text.partition(": ")[0].isidentifier() else f"{place}: {text}"


def require_one_figure(kind: str, names: list[str]) -> None:
    """`names` are those of the figures that an entry of this kind may mean."""
    if not names:
        raise UserError(f"kind: {kind} needs {_NEEDS[kind]}. The chosen envs and agents have none.")
    if len(names) > 1:
        raise UserError(
            f"kind: {kind} could be any of {truncated_list(names)}. Choose one with `envs`, `agents` or `key`."
        )


def no_scale(axis: str) -> UserError:
    return UserError(f"{axis}scale: that axis has names or fixed places, and no scale to change. Remove the key.")


def require_font(font: str) -> None:
    """Refuses a font that is not installed."""
    if font in ("serif", "sans-serif"):
        return
    from matplotlib import font_manager  # Slow to import, and few configs need it.

    known = font_manager.get_font_names()
    if font not in known:
        raise UserError(f"font: Matplotlib finds no font {font}. {suggest(font, sorted(known))}")
