"""What the tables came to, as text. The Snakemake process shows it, and so needs no pandas."""

from seedbed.records import Record


class Conclusion(Record, frozen=True):
    # The study's sentence, and one for each game that it does not cover.
    answers: list[str]
    # The headline table.
    header: list[str]
    rows: list[list[str]]
    caption: str
    warnings: list[str]
    # What holds for the whole experiment.
    notes: tuple[str, ...] = ()
