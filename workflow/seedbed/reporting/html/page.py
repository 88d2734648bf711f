"""What the report and the live page are both made of: templates, scripts, and the index that those start from."""

from importlib import resources, util
from pathlib import Path

import jinja2

from seedbed.records import Record
from seedbed.reporting.figures.interval_captions import MOST_BANDS
from seedbed.reporting.figures.palette import line_styles
from seedbed.reporting.html.colours import PageColour, page_colour
from seedbed.stats.findings import Findings

# Each uses those before it.
_SCRIPTS = ("page.js", "embedded_files.js", "dialogs.js", "plotting.js", "runs.js", "charts.js")


class _Agent(Record, frozen=True):
    name: str
    label: str
    colour: PageColour
    dash: str


class PageEnv(Record, frozen=True):
    name: str
    label: str
    # The sources of its charts and runs, if it has any.
    charts: str | None
    runs: str | None


class PageIndex(Record, frozen=True):
    """What the page's scripts start from. A source is the id of an embedded file, or on the live page a URL."""

    envs: list[PageEnv]
    agents: list[_Agent]
    show_runs: bool
    most_bands: int
    # The source of Plotly's script, if there is anything to plot.
    plotly: str | None
    # A picture in the results folder. If the browser finds it, the report still lies in that folder.
    probe_image: str | None

    @classmethod
    def of(cls, findings: Findings, envs: list[PageEnv], plotly: str | None, probe_image: str | None) -> "PageIndex":
        agents = [
            _Agent(agent, findings.label(agent), page_colour(style.colour), style.plotly_dash)
            for agent, style in line_styles(findings).items()
        ]
        return cls(envs, agents, findings.analysis.show_runs, MOST_BANDS, plotly, probe_image)


def asset(name: str) -> str:
    return (resources.files("seedbed.reporting.html") / "assets" / name).read_text(encoding="utf-8")


def script_with(own: str) -> str:
    """The scripts that both pages have, and then a page's own."""
    return "\n".join(map(asset, (*_SCRIPTS, own)))


def plotly_source() -> bytes:
    """Plotly's script, read without the time that importing Plotly takes."""
    found = util.find_spec("plotly")
    assert found is not None and found.origin is not None
    return (Path(found.origin).parent / "package_data" / "plotly.min.js").read_bytes()


TEMPLATES = jinja2.Environment(
    loader=jinja2.FunctionLoader(asset), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)
