"""Each agent's line style, by its place in the palette."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Literal, NamedTuple

from seedbed.stats.findings import Findings

# Okabe and Ito's colours without their yellow, which is too faint as a line, then three of Paul Tol's.
COLOURS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#CC79A7",
    "#E69F00",
    "#56B4E9",
    "#000000",
    "#882255",
    "#999933",
    "#332288",
)
Dash = Literal["solid", "dashed", "dotted", "dashdot"]
DASHES: tuple[Dash, ...] = ("solid", "dashed", "dotted", "dashdot")
MARKERS = "osD^vP*X<>ph"
_PLOTLY_DASHES = {"solid": "solid", "dashed": "dash", "dotted": "dot", "dashdot": "dashdot"}


class LineStyle(NamedTuple):
    """How a line is drawn."""

    colour: str
    dash: Dash = "solid"
    marker: str = ""

    @property
    def plotly_dash(self) -> str:
        return _PLOTLY_DASHES[self.dash]


def colour_places(findings: Findings, earlier: Mapping[str, int]) -> dict[str, int]:
    """Each agent's place in the palette: its `earlier` one, or else the first that is free."""
    reserved = _reserved_places(findings)
    places: dict[str, int] = {}
    for agent in findings.agents:
        place = earlier.get(agent, -1)
        is_usable = _chosen_colour(findings, agent) or place % len(COLOURS) not in reserved
        if place >= 0 and is_usable and place not in places.values():
            places[agent] = place
    # Agents whose colour the config chooses come last, and so use up none of the best.
    for agent in sorted(findings.agents, key=lambda agent: bool(_chosen_colour(findings, agent))):
        if agent not in places:
            taken = set(places.values())
            places[agent] = next(each for each in count() if each not in taken and each % len(COLOURS) not in reserved)
    return dict(sorted(places.items(), key=lambda item: item[1]))


def _chosen_colour(findings: Findings, agent: str) -> str | None:
    chosen = findings.analysis.colors
    point = findings.sweep_points.get(agent)
    return chosen.get(agent) or chosen.get(point.entry if point else agent)


def _unchosen(findings: Findings, colours: Sequence[str]) -> Sequence[str]:
    """The colours that `analysis.colors` leaves, or all if it leaves none."""
    chosen = {colour.lower() for colour in findings.analysis.colors.values()}
    return [colour for colour in colours if colour.lower() not in chosen] or colours


def _reserved_places(findings: Findings) -> set[int]:
    free = _unchosen(findings, COLOURS)
    return {place for place, colour in enumerate(COLOURS) if colour not in free}


def _users_colours() -> list[str]:
    """Those of a `matplotlibrc`."""
    from matplotlib.colors import to_hex  # Slow to import, and tables need no colours.

    from seedbed.reporting.figures.style import users_settings

    cycle = users_settings().get("axes.prop_cycle")
    if cycle is None:
        return []
    return [to_hex(colour) for colour in cycle.by_key().get("color", [])]


def line_styles(findings: Findings) -> dict[str, LineStyle]:
    """Each agent's line style in all figures and charts. Agents that share a colour differ by dash.

    No palette keeps over ten colours apart, so later agents repeat them.
    """
    free = _unchosen(findings, _users_colours() or COLOURS)
    reserved = _reserved_places(findings)
    uses: Counter[str] = Counter()
    found = {}
    for agent, place in (findings.colour_places or colour_places(findings, {})).items():
        rounds, within = divmod(place, len(COLOURS))
        skipped = rounds * len(reserved) + sum(each < within for each in reserved)
        colour = _chosen_colour(findings, agent) or free[(place - skipped) % len(free)]
        found[agent] = LineStyle(colour, DASHES[uses[colour.lower()] % len(DASHES)])
        uses[colour.lower()] += 1
    return {agent: found[agent] for agent in findings.agents}
