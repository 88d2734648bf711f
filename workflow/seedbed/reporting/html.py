"""Builds `report.html`: one file that needs no network."""

import base64
import html
from importlib import resources, util
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from seedbed.analysis.findings import Band, Findings
from seedbed.analysis.tables import ALL
from seedbed.reporting import prose
from seedbed.reporting.catalogue import Entry
from seedbed.reporting.palette import agent_style
from seedbed.reporting.typeset import headline, number

# What does not fit these budgets is linked, so that a report stays small enough to mail.
_FIGURE_BYTES, _VIDEO_BYTES, _CURVE_POINTS, _TABLE_ROWS = 7_000_000, 4_000_000, 110_000, 1500
_PLOTLY_DASHES = {"solid": "solid", "dashed": "dash", "dotted": "dot", "dashdot": "dashdot"}
_TABLES = ("summary", "comparisons", "thresholds", "tests", "agents", "scores")


class _Embedder:
    def __init__(self, budget: int, media_type: str) -> None:
        self.left, self.media_type = budget, media_type

    def source(self, path: Path) -> str | None:
        if not path.exists() or path.stat().st_size > self.left:
            return None
        self.left -= path.stat().st_size
        return f"data:{self.media_type};base64,{base64.b64encode(path.read_bytes()).decode()}"


def _trace(findings: Findings, agent: str, band: Band, most_points: int) -> dict[str, Any]:
    columns = band.shown("mean", "low", "high")
    kept = np.unique(np.linspace(0, len(columns[0]) - 1, min(len(columns[0]), most_points)).round().astype(int))
    x, mean, low, high = ([float(f"{v:.6g}") if np.isfinite(v) else None for v in column[kept]] for column in columns)
    colour, dash = agent_style(findings.agents.index(agent))
    return {
        # Plotly reads its labels as a kind of HTML.
        "name": html.escape(f"{findings.label(agent)} ({band.count_text()})", quote=False),
        "colour": colour,
        "dash": _PLOTLY_DASHES[dash],
        "x": x,
        "mean": mean,
        "low": low,
        "high": high,
        "thinned": len(kept) < len(columns[0]),
    }


def _charts(findings: Findings) -> list[dict[str, Any]]:
    count = sum(len(bands) for by_tag in findings.curves.values() for bands in by_tag.values())
    most_points = max(10, min(2000, _CURVE_POINTS // max(count, 1)))
    return [
        {
            "title": f"{findings.label(env)}: {findings.label(tag)}",
            "y": html.escape(findings.label(tag), quote=False),
            "traces": [_trace(findings, agent, band, most_points) for agent, band in bands.items()],
        }
        for env, by_tag in findings.curves.items()
        for tag, bands in by_tag.items()
    ]


def _table(name: str, frame: pd.DataFrame) -> dict[str, Any]:
    def text(value: Any) -> str:
        return "" if pd.isna(value) else number(value) if isinstance(value, float) else str(value)

    rows = [[text(value) for value in row] for row in frame.head(_TABLE_ROWS).itertuples(index=False)]
    return {"name": name, "columns": list(frame.columns), "rows": rows, "total": len(frame)}


def _plotly_source() -> str:
    found = util.find_spec("plotly")
    assert found is not None and found.origin is not None
    return (Path(found.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8")


def render_report(
    findings: Findings, folder: Path, figures: list[Entry], previews: Path, videos: list[dict[str, str]]
) -> str:
    """`previews` holds a PNG of each figure. A video has a `title`, and a `file` in `folder` or a `warning`."""
    images, films = _Embedder(_FIGURE_BYTES, "image/png"), _Embedder(_VIDEO_BYTES, "video/mp4")
    # When room is short, each section gets its first figures before any gets its last.
    places = {entry.stem: sum(e.section == entry.section for e in figures[:at]) for at, entry in enumerate(figures)}
    by_need = sorted(figures, key=lambda entry: (entry.section != ALL, places[entry.stem]))
    sources = {entry.stem: images.source(previews / f"{entry.stem}.png") for entry in by_need}
    sections: dict[str, list[dict[str, Any]]] = {}
    for entry in figures:
        title = "Across envs" if entry.section == ALL else findings.label(entry.section)
        link = f"plots/{entry.stem}.{findings.analysis['formats'][0]}"
        sections.setdefault(title, []).append({"title": entry.title, "source": sources[entry.stem], "link": link})
    assets = resources.files("seedbed.reporting") / "assets"
    templates = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    charts = _charts(findings)
    return templates.from_string((assets / "report.html.jinja").read_text(encoding="utf-8")).render(
        findings=findings,
        answers=prose.answers(findings),
        headline=headline(findings),
        methods=prose.methods(findings),
        warnings=findings.warnings + [video["warning"] for video in videos if "warning" in video],
        sections=sections,
        charts=charts,
        x_name="Training time (s)" if findings.analysis["x"] == "seconds" else "Env steps",
        tables=[_table(name, findings.published(name)) for name in _TABLES if len(findings.tables[name])],
        videos=[video | {"source": films.source(folder / video["file"])} for video in videos if "file" in video],
        style=(assets / "report.css").read_text(encoding="utf-8"),
        script=(assets / "report.js").read_text(encoding="utf-8"),
        plotly=_plotly_source() if charts else "",
    )
