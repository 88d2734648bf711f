"""What is known of logs that Seedbed did not write, beside their points. Planning imports this, so it stays light."""

from msgspec import field

from seedbed.metrics import Measure
from seedbed.records import Record


class ForeignLogs(Record, frozen=True):
    """Such logs have their own names for the return, and their own axes."""

    # What the run's steps count, such as "Epoch". None for env steps.
    counter: str | None = None
    # The same for each tag that is not by env steps.
    tag_counters: dict[str, str] = field(default_factory=dict)
    # Of a table: where its steps come from, in words.
    steps_from: str | None = None
    # First and last wall time of each segment.
    wall_spans: list[tuple[float, float]] = field(default_factory=list)
    # Where the score comes from, if the config says so for these logs alone.
    score: Measure | None = None
