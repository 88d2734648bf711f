"""Each agent's look, by its place in the experiment."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from typing import Literal, NamedTuple

from seedbed.analysis.findings import Findings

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


class Look(NamedTuple):
    """How a line is drawn."""

    colour: str
    dash: Dash = "solid"
    marker: str = ""

    @property
    def plotly_dash(self) -> str:
        return _PLOTLY_DASHES[self.dash]


def looks(findings: Findings, colours: Sequence[str] = COLOURS) -> dict[str, Look]:
    """Each agent's look in all figures. Agents that share a colour differ by dash.

    No palette keeps over ten colours apart, so later agents repeat them.
    """
    chosen = findings.analysis.colors
    taken = {colour.lower() for colour in chosen.values()}
    free = cycle([colour for colour in colours if colour.lower() not in taken] or colours)
    uses: Counter[str] = Counter()
    found = {}
    for agent in findings.all_agents or findings.agents:
        point = findings.sweep_points.get(agent)
        colour = chosen.get(agent) or chosen.get(point.entry if point else agent) or next(free)
        found[agent] = Look(colour, DASHES[uses[colour.lower()] % len(DASHES)])
        uses[colour.lower()] += 1
    return found


def look_of(findings: Findings, agent: str) -> Look:
    return looks(findings)[agent]
