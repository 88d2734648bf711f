"""Puts the findings into the few lines with which a command ends."""

from seedbed.reporting.text.answer import game_sentences, study_sentence
from seedbed.reporting.text.headline import headline
from seedbed.reporting.text.more_seeds import more_seeds_hint
from seedbed.reporting.text.wording import join_labels
from seedbed.results.conclusion import Conclusion
from seedbed.stats.findings import Findings


def conclusion_of(findings: Findings) -> Conclusion:
    """The study's sentence and headline table, and the warnings. The rest is left to the report."""
    table = headline(findings)
    sentences = [study_sentence(findings), *(f"{game.place}: {game.text}" for game in game_sentences(findings))]
    notes = list(findings.step_columns)
    if hint := more_seeds_hint(findings):
        notes.append(hint)
    if findings.metrics:
        notes.append(f"The report also has the answers for {join_labels(findings, findings.metrics)}.")
    return Conclusion(sentences, table.header, table.rows, table.caption, findings.warnings, tuple(notes))
