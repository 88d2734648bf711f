"""`colors.json`: each agent's place in the palette, so that it keeps its colour as other agents come and go."""

from dataclasses import replace
from pathlib import Path

from seedbed.files import write_file
from seedbed.records import as_json, read_record_if_intact
from seedbed.reporting.figures.palette import colour_places
from seedbed.results.layout import Layout
from seedbed.stats.findings import Findings


def places_file(layout: Layout) -> Path:
    return layout.folder / "colors.json"


def kept_places(findings: Findings, published: Layout) -> dict[str, int]:
    """The place that each agent has in the published results, or a free one."""
    return colour_places(findings, read_record_if_intact(places_file(published), dict[str, int]) or {})


def with_colour_places(findings: Findings, published: Layout, out: Layout) -> Findings:
    """Gives the agents their `kept_places`, and writes those to `out`."""
    places = kept_places(findings, published)
    write_file(places_file(out), as_json(places))
    return replace(findings, colour_places=places)
