"""Which cells of a table are bold: the best on each env, and those that cannot be told from it."""

import pandas as pd

from seedbed.stats.findings import Findings


def leading_cells(findings: Findings, shown: pd.DataFrame) -> set[tuple[str, str]]:
    """By env and agent. `shown` has the summary's rows that the table shows."""
    return {(env, agent) for env in shown["env"].unique() for agent in findings.standings.on(env).leading}


def bold_sentence(findings: Findings, shown: pd.DataFrame) -> str:
    test = "at the 5% level, with Holm's correction over this table's pairs"
    if findings.decisions is not None:
        test = "by the sequential test"
    sentence = f"Bold: the best, and those that cannot be told from it ({test})."
    if any(findings.standings.on(env).not_comparable for env in shown["env"].unique()):
        sentence += " An agent that is not comparable with the best is not bold."
    if (shown["n"] == 1).any():
        sentence += " A single run allows no test, so there only the best is bold."
    return sentence
