"""Why a figure or a table of the paper cannot be made. Planning and drawing say it alike, beginning with the key."""

from seedbed.config.figure_kinds import FigureKind
from seedbed.errors import UserError, suggest, truncated_list

NO_RUNS = "agents: these agents have no runs on these envs. Choose others with `envs` and `agents`."


def at_place(place: str, text: str) -> str:
    """Puts a key path before an error's text. A key at the start of the text is joined to that path."""
    return f"{place}.{text}" if text.partition(": ")[0].isidentifier() else f"{place}: {text}"


def require_one_figure(kind: str, names: list[str]) -> None:
    """Refuses an entry of `paper.figures` that matches no figure, or several.

    :param names: of the figures that it matches.
    """
    if not names:
        raise UserError(f"kind: {kind} needs {FigureKind(kind).needs}. The chosen envs and agents have none.")
    if len(names) > 1:
        raise UserError(
            f"kind: {kind} could be any of {truncated_list(names)}. Choose one with `envs`, `agents` or `key`."
        )


def no_scale(axis: str) -> UserError:
    """The error for `xscale` or `yscale` on an axis of categories.

    :param axis: "x" or "y".
    """
    return UserError(f"{axis}scale: that axis has names or fixed places, and no scale to change. Remove the key.")


def require_font(font: str) -> None:
    """Refuses a font that is not installed."""
    if font in ("serif", "sans-serif"):
        return
    from matplotlib import font_manager  # Slow to import, and few configs need it.

    known = font_manager.get_font_names()
    if font not in known:
        raise UserError(f"font: Matplotlib finds no font {font}. {suggest(font, sorted(known))}")
