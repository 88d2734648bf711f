"""Each agent's look, by its place in the experiment."""

from typing import Literal, NamedTuple

from seedbed.analysis.findings import Findings

# Okabe and Ito's colours without their yellow, which is too faint as a line, then three of Paul Tol's.
_COLOURS = (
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


class Look(NamedTuple):
    """How a line is drawn."""

    colour: str
    dash: Dash = "solid"


def look_of(findings: Findings, agent: str) -> Look:
    """An agent's look in all figures. No palette keeps over ten colours apart, so later agents differ by dash too."""
    repeat, position = divmod(findings.agents.index(agent), len(_COLOURS))
    return Look(_COLOURS[position], DASHES[repeat % len(DASHES)])


def colour_of(findings: Findings, agent: str) -> str:
    """An agent's colour in all figures."""
    return look_of(findings, agent).colour
