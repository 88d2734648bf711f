"""The config's `analysis` section."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer

from seedbed.config.schema.common import Count, Section, Text, Texts, as_list

FigureFormats = Annotated[list[Literal["png", "pdf", "svg"]], Field(min_length=1), BeforeValidator(as_list)]
BandKind = Literal["ci", "se", "sd", "range"]


def _drawable(tex: str) -> str:
    from matplotlib.mathtext import MathTextParser  # Slow to import, and few configs need it.

    try:
        MathTextParser("path").parse(tex)
    except ValueError as error:
        raise ValueError(f"Matplotlib cannot draw {tex}: {str(error).splitlines()[-1]}") from None
    return tex


def _colour(text: Any) -> str:
    """As `#rrggbb`, which browsers take too."""
    if text is None:
        raise ValueError('is empty. A # starts a comment in YAML, so write the colour in quotes: "#d55e00"')
    if re.fullmatch("#[0-9a-fA-F]{6}", str(text)):
        return text
    from matplotlib import colors

    if not isinstance(text, str) or not colors.is_color_like(text):
        raise ValueError(f'{text} is no colour. Write one as "#d55e00", or by a name such as tab:blue')
    return colors.to_hex(text)


class Label(Section):
    """An entry of `analysis.labels` that is not plain text."""

    tex: Annotated[Text, AfterValidator(_drawable)] | None = None
    """Text with maths between dollar signs, for figures and LaTeX."""
    text: Text | None = None
    """What the report and the terminal show. Default: the name itself."""


def _as_label(value: Any) -> Any:
    if isinstance(value, dict | Label):
        return value
    return {"text": "" if value is None else value}


def _as_written(label: Label) -> str | dict[str, Any] | None:
    return label.model_dump() if label.tex else label.text


LabelOrText = Annotated[
    Label, BeforeValidator(_as_label, json_schema_input_type=Label | str | float), PlainSerializer(_as_written)
]


class Analysis(Section):
    """Tables and figures. No key here trains anything."""

    tags: Texts = ["eval/mean_reward", "episode/*"]
    """The tags (globs allowed) that get curves. If none of the defaults was logged, all tags are taken."""
    smooth: Count = 1
    """Window of a trailing mean, in a run's logged points."""
    x: Literal["step", "seconds"] = "step"
    """The curves' x axis: `step`, or `seconds` of training."""
    interval: Literal["auto", "t", "percentile", "bounded"] = "auto"
    """How [95% intervals](statistics.md) are made. `auto` is `t`, but `bounded` where runs crowd a bound or all tie."""
    band: BandKind = "ci"
    """A curve's band: the 95% interval (`ci`), ± a standard error (`se`) or deviation (`sd`), or all runs (`range`)."""
    baseline: Text | None = None
    """Compares every agent with this one, in place of all pairs."""
    show_runs: bool = False
    """Draws each run faintly behind its mean."""
    labels: dict[str, LabelOrText] = {}
    """Names to show for agents, envs, tags and swept keys. Each is plain text, or see Label."""
    colors: dict[str, Annotated[str, BeforeValidator(_colour)]] = {}
    """Colours by agent, such as `"#d55e00"` or `tab:blue`."""
    order: Texts = []
    """Agents and envs to show first, in this order."""
    formats: FigureFormats = ["png", "pdf"]
    """File types of the figures."""
