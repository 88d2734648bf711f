"""The table of ablations. It computes nothing: each row is one of the comparisons, as the ablation sees it."""

import math
from typing import NamedTuple

import pandas as pd

from seedbed.stats.inference.decisions import Verdict
from seedbed.stats.inference.score_sets import ALL, ScoreSets
from seedbed.stats.inference.verdicts import ComparisonRow


class AblationRow(NamedTuple):
    """The ablation minus `agent`, its full agent. The defaults are for a pair of which one has no score."""

    env: str
    agent: str
    ablation: str
    # The ablation's name as an agent, which no file has.
    ablated_agent: str
    difference: float = math.nan
    # The adjusted interval, since that is the one which agrees with the verdict.
    low: float = math.nan
    high: float = math.nan
    verdict: str = str(Verdict.NOT_COMPARABLE)


PUBLISHED_COLUMNS = [name for name in AblationRow._fields if name != "ablated_agent"]


def ablation_table(sets: ScoreSets, comparisons: pd.DataFrame) -> pd.DataFrame:
    """A row for each ablation on each env, and then across envs."""
    compared: dict[tuple[str, str, str], ComparisonRow] = {}
    of_ablations = comparisons["agent"].isin(sets.ablations) | comparisons["other"].isin(sets.ablations)
    for values in comparisons.loc[of_ablations, list(ComparisonRow._fields)].itertuples(index=False):
        row = ComparisonRow(*values)
        compared |= {(each.env, each.agent, each.other): each for each in (row, row.swapped())}
    rows = []
    for env in [*sets.by_env, ALL]:
        agents = sets.agents_on(ALL) if env == ALL else list(sets.by_env[env])
        for agent in agents:
            ablation = sets.ablations.get(agent)
            if ablation is None or ablation.full_agent not in agents:
                continue
            names = env, ablation.full_agent, ablation.name, agent
            if pair := compared.get((env, agent, ablation.full_agent)):
                # Adding 0 turns the -0.0 of a swapped tie into 0.0.
                found = pair.difference + 0.0, pair.low_adjusted, pair.high_adjusted
                rows.append(AblationRow(*names, *found, str(pair.verdict)))
            else:
                rows.append(AblationRow(*names))
    return pd.DataFrame(rows, columns=AblationRow._fields)
