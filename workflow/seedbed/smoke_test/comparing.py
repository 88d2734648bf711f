"""Finds where the logs of two runs part."""

import csv
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from seedbed.logs.csv_writer import restore_text
from seedbed.logs.points import Point, Points
from seedbed.store import provenance
from seedbed.store.repeatability import first_inexact_resume
from seedbed.store.result import Outcome


class Scalar(NamedTuple):
    """A point without its time."""

    step: int
    tag: str
    # As text, in which NaN equals NaN.
    value: str


class Difference(NamedTuple):
    """The first place at which two logs differ. A log that has ended by then has None."""

    step: int
    old: Scalar | None
    new: Scalar | None

    def sentence(self, old_has: str = "the results have", new_has: str = "training again gave") -> str:
        """The difference in words."""
        return (
            f"The first difference is at step {self.step}: {old_has} {_describe(self.old)}, "
            f"and {new_has} {_describe(self.new)}."
        )


def first_difference(old: Points, new: Points, before_step: int | None = None) -> Difference | None:
    """Compares all that two runs logged and that does not depend on the clock, in the order of logging.

    :param before_step: leaves out that step and all later ones. Pass the last step of a run that was stopped early,
        since a run logs more at its last step than one that goes on.
    """
    for one, other in zip_longest(_repeatable(old, before_step), _repeatable(new, before_step)):
        if one != other:
            return Difference(min(scalar.step for scalar in (one, other) if scalar), one, other)
    return None


def other_causes(stored: Outcome, again: Outcome, difference: Difference | None = None) -> list[str]:
    """Why two runs of the same settings and code may differ. A resume explains no `difference` that lies before it."""
    causes = []
    if stored.exact is None:
        causes.append("it was resumed, and its checkpoints may not hold all of its state")
    elif not stored.exact and (difference is None or difference.step >= first_inexact_resume(stored.warnings)):
        causes.append("a resume was not exact")
    causes += provenance.describe_changes(stored.versions, again.versions)
    return causes + provenance.describe_changes(stored.hardware, again.hardware)


def published_points(path: Path) -> Points:
    """The points of a published `scalars.csv`, without their times."""
    with path.open(encoding="utf-8", newline="") as file:
        return Points.from_rows(
            Point(int(row["step"]), 0.0, restore_text(row["tag"]), float(row["value"])) for row in csv.DictReader(file)
        )


def _repeatable(points: Points, before_step: int | None) -> Iterator[Scalar]:
    if before_step is not None:
        points = points.take(points.step < before_step)
    for step, tag, value in zip(points.step.tolist(), points.tag.tolist(), points.value.tolist(), strict=True):
        if not points.tags[tag].startswith("time/"):
            yield Scalar(step, points.tags[tag], repr(value))


def _describe(scalar: Scalar | None) -> str:
    if scalar is None:
        return "nothing"
    return f"{scalar.tag} = {scalar.value} at step {scalar.step}"
