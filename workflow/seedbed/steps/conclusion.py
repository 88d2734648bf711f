"""Puts the findings into the few lines with which a command ends."""

from seedbed.analysis.findings import Findings
from seedbed.reporting.prose import answers
from seedbed.reporting.typeset import headline
from seedbed.results.conclusion import Conclusion


def conclusion_of(findings: Findings) -> Conclusion:
    """The score's answers and headline table, and the warnings."""
    table = headline(findings)
    sentences = [f"{answer.place}: {answer.verdict}" for answer in answers(findings)]
    return Conclusion(sentences, table.header, table.rows, table.caption, findings.warnings)
