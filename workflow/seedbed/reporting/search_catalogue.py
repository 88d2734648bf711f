"""Which figures the searches of an experiment get."""

from seedbed.analysis.findings import Findings


def search_figures(findings: Findings) -> list[tuple[str, str, str, str, tuple[str | int, ...]]]:
    """The section, name, title, drawer and arguments of each figure."""
    return []
