"""What the tables came to, as text. The Snakemake process shows it, and so needs no pandas."""

from seedbed.records import Record


class Conclusion(Record, frozen=True):
    # A sentence or two for each env and game.
    answers: list[str]
    # The headline table.
    header: list[str]
    rows: list[list[str]]
    caption: str
    warnings: list[str]
