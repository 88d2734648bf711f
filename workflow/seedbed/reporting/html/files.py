"""The figures, videos and other files on the page. What does not fit its budget is named by its path."""

import filecmp
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from seedbed.reporting.figures.catalogue import PlannedFigure
from seedbed.reporting.html.embedded_files import Download, EmbeddedFiles, SizeBudget, data_url
from seedbed.reporting.html.video import Video
from seedbed.reporting.masking import CONFIG
from seedbed.stats.findings import Findings
from seedbed.stats.inference.score_sets import ALL

_PICTURE_BYTES = 6_000_000
_DOWNLOAD_BYTES = 4_000_000
_VIDEO_BYTES = 4_000_000
# The page's groups of files besides figures, in the order in which they get room.
_GROUPS = {
    "For the paper": ["paper/*"],
    "Tables": ["tables/*", "tables/metrics/*/*"],
    "Config": [CONFIG],
    "Tuning": ["tuning/*/*/*"],
    "Games": ["games/*/*/*.csv"],
}


class Media(NamedTuple):
    """A figure or a video on the page."""

    title: str
    # Its element's id.
    name: str
    # A data URL, or None if there was no room for it.
    source: str | None
    downloads: list[Download]


class Files(NamedTuple):
    """The figures, and the other files by their group's title."""

    figures: dict[PlannedFigure, Media]
    groups: dict[str, list[Download]]


def embed_files(findings: Findings, figures: list[PlannedFigure], previews: Path, embedded: EmbeddedFiles) -> Files:
    """Embeds the files that a reader is likeliest to want first."""
    grouped = {title: list(_matching(embedded.folder, globs)) for title, globs in _GROUPS.items()}
    others = [path for paths in grouped.values() for path in paths]
    # The tables of curves could take all the room of the figures' PDFs.
    curves = [path for path in others if path.match("tables/curves*.csv")]
    budget = SizeBudget(_DOWNLOAD_BYTES)
    offered = {path: embedded.offer(path, budget) for path in others if path not in curves}

    by_priority = _by_priority(figures)
    media = _pictures(by_priority, previews)
    for suffix in sorted(findings.analysis.formats, key=lambda suffix: suffix != "pdf"):
        for figure in by_priority:
            path, picture = embedded.folder / "plots" / f"{figure.stem}.{suffix}", media[figure]
            if not path.exists():
                continue
            if suffix == "png" and picture.source and filecmp.cmp(path, previews / f"{figure.stem}.png", shallow=False):
                picture.downloads.append(Download(embedded.name_only(path).path, picture.name))
            else:
                picture.downloads.append(embedded.offer(path, budget))

    offered |= {path: embedded.offer(path, budget) for path in curves}
    groups = {title: [offered[path] for path in paths] for title, paths in grouped.items() if paths}
    return Files({figure: media[figure] for figure in figures}, groups)


def _matching(folder: Path, globs: list[str]) -> Iterator[Path]:
    for glob in globs:
        # A name that starts with a dot is that of a file which is still being written.
        yield from sorted(path for path in folder.glob(glob) if path.is_file() and not path.name.startswith("."))


def _pictures(figures: list[PlannedFigure], previews: Path) -> dict[PlannedFigure, Media]:
    budget = SizeBudget(_PICTURE_BYTES)
    pictures = {}
    for number, figure in enumerate(figures):
        source = data_url(previews / f"{figure.stem}.png", "image/png", budget)
        pictures[figure] = Media(figure.title, f"figure-{number}", source, [])
    return pictures


def _by_priority(figures: list[PlannedFigure]) -> list[PlannedFigure]:
    """The order in which figures get room: those across envs, and then each env's first before any env's second."""
    across_envs = [figure for figure in figures if figure.section == ALL]
    on_envs = [figure for figure in figures if figure.section != ALL]
    counted: Counter[str] = Counter()
    position_in_section = {}
    for figure in on_envs:
        position_in_section[figure] = counted[figure.section]
        counted[figure.section] += 1
    return across_envs + sorted(on_envs, key=lambda figure: position_in_section[figure])


def embed_videos(folder: Path, videos: list[Video]) -> list[Media]:
    """The videos that were recorded."""
    budget = SizeBudget(_VIDEO_BYTES)
    recorded = []
    for number, video in enumerate(videos):
        if video.file is not None:
            name = f"video-{number}"
            source = data_url(folder / video.file, "video/mp4", budget)
            recorded.append(Media(video.title, name, source, [Download(video.file, name if source else None)]))
    return recorded
