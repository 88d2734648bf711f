"""What the user has said about how to read logs. Every job imports this, so it stays light."""

from seedbed.records import Record


class ReadOptions(Record, frozen=True):
    """The keys of an import, or the flags of a command, that bear on reading."""

    step_column: str | None = None
    decimal: str | None = None
    # The env steps in one unit of the log's step.
    steps_per: float | None = None
    # Pairs of "env", "agent" or "seed" and the column that names it, or None if no column does.
    split: tuple[tuple[str, str | None], ...] = ()
    # The pattern of the names of a table with a column for each run.
    columns: str | None = None
