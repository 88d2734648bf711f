"""Which cells of a table are bold: the best on each env, and those that cannot be told from it."""

import math
from dataclasses import replace

import pandas as pd

from seedbed.analysis.findings import Findings
from seedbed.analysis.score_sets import ALL
from seedbed.analysis.tables import SummaryRow, comparison_table
from seedbed.reporting.contests import Outcome, contests_on
from seedbed.reporting.wording import sign_on


def leading_cells(findings: Findings, shown: pd.DataFrame) -> set[tuple[str, str]]:
    """By env and agent. `shown` has the summary's rows that the table shows."""
    all_pairs = _with_all_pairs(findings)
    leading = set()
    for env, rows in shown[shown["value"].notna()].groupby("env", sort=False):
        if len(rows) < 2:
            continue
        sign = sign_on(findings, env)
        best: SummaryRow = max(rows.itertuples(), key=lambda row: sign * row.value)
        # The report's verdict stands wherever there is one.
        contests = contests_on(all_pairs, env) | contests_on(findings, env)
        for row in rows.itertuples():
            if math.isclose(row.value, best.value, rel_tol=1e-12):
                is_leading = True
            elif env == ALL:  # IQMs have no test.
                is_leading = row.high >= best.low
            else:
                is_leading = contests[best.agent, row.agent].outcome not in (Outcome.BETTER, Outcome.UNTESTED)
            if is_leading:
                leading.add((env, row.agent))
    return leading


def _with_all_pairs(findings: Findings) -> Findings:
    """With a baseline, the findings compare only with that, and the best agent may be another."""
    comparisons = findings.tables.comparisons
    if findings.analysis.baseline is not None:
        comparisons = comparison_table(findings.sets, findings.analysis.interval, None, list(findings.sets.by_env))
    return replace(findings, tables=replace(findings.tables, comparisons=comparisons), decisions=None)


def bold_sentence(findings: Findings, shown: pd.DataFrame) -> str:
    test = "at the 5% level, with Holm's correction"
    if findings.decisions is not None:
        test = "by the sequential test, where that judged the pair"
    sentence = f"Bold: the best, and those that cannot be told from it ({test}"
    if ALL in set(shown["env"]):
        sentence += "; across envs, by overlapping intervals"
    sentence += ")."
    if (shown["n"] == 1).any():
        sentence += " A single run allows no test, so there only the best is bold."
    return sentence
