"""A video, as the report lists it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Video:
    """Either a recorded video, or the warning that says why there is none."""

    title: str
    # Relative to the experiment's folder.
    file: str | None = None
    warning: str | None = None
