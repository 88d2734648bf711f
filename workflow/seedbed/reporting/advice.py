"""What holds for the whole experiment, and is said once: how to settle open comparisons, and what runs cannot show."""

import math
from typing import NamedTuple

import numpy as np

from seedbed.analysis.findings import Findings
from seedbed.analysis.intervals import unseen_failure_rate
from seedbed.analysis.sequential import seeds_for_margin
from seedbed.reporting.contests import Outcome, contests_on
from seedbed.reporting.typeset import number
from seedbed.reporting.wording import joined
from seedbed.status import Status

# The margin that is given as an example is about this share of an env's scale.
_SHARE_OF_SCALE = 0.1
_MOST_ENVS_NAMED = 3


class _Need(NamedTuple):
    """The seeds of each agent that it takes to show a gap of `margin` on an env."""

    env: str
    margin: float
    seeds: int


def on_seeds(findings: Findings) -> str:
    """Without `decide`, points to it if a comparison of the score is open. With it, says what it leaves inexact."""
    if findings.decisions is not None:
        return (
            "`decide` added seeds by looking at the score. Only the verdicts and intervals of decisions.csv allow for "
            "that: the other tables' p-values are too small."
        )
    open_pairs = {env: pairs for env in findings.sets.by_env if (pairs := _open_pairs(findings, env))}
    if not open_pairs:
        return ""
    sentences = []
    if any(_is_trained(findings, env, pairs) for env, pairs in open_pairs.items()):
        sentences.append(
            "To settle an open comparison, set `decide: {max_seeds: 30}`: adding seeds by hand until p looks good "
            "makes about 15% false claims."
        )
    needs = [need for env, pairs in open_pairs.items() if (need := _need(findings, env, pairs))]
    if needs:
        needs.sort(key=lambda need: -need.seeds)
        examples = [f"about {need.seeds:,} seeds for {_gap(findings, need)}" for need in needs]
        if len(needs) > _MOST_ENVS_NAMED:
            examples = [f"from {examples[-1]} to {examples[0]}"]
        sentences.append(f"At the widest spread of an open pair, an agent needs {joined(examples)}.")
    return " ".join(sentences)


def _is_trained(findings: Findings, env: str, pairs: list[tuple[str, str]]) -> bool:
    """Whether an agent of these pairs is trained here. `decide` cannot add seeds to an import."""
    scores = findings.scores
    rows = scores[(scores["env"] == env) & scores["agent"].isin([agent for pair in pairs for agent in pair])]
    return bool((rows["status"] == Status.FINISHED).any())


def _gap(findings: Findings, need: _Need) -> str:
    return f"a gap of {number(need.margin)} on {findings.label(need.env)}"


def _open_pairs(findings: Findings, env: str) -> list[tuple[str, str]]:
    contests = contests_on(findings, env)
    return [pair for pair, contest in contests.items() if contest.outcome in (Outcome.OPEN, Outcome.UNTESTED)]


def _need(findings: Findings, env: str, pairs: list[tuple[str, str]]) -> _Need | None:
    """For the open pair whose scores spread most. None if no spread is known."""
    variances = {agent: scores.var(ddof=1) for agent, scores in findings.sets.by_env[env].items() if len(scores) > 1}
    pooled = [(variances[agent] + variances[other]) / 2 for agent, other in pairs if {agent, other} <= variances.keys()]
    if not any(pooled):
        return None
    margin = _round_margin(findings, env)
    return _Need(env, margin, seeds_for_margin(math.sqrt(max(pooled)), margin))


def _round_margin(findings: Findings, env: str) -> float:
    """1, 2 or 5 times a power of ten. The observed gap would not do: chance makes it many times too large or small."""
    scale = findings.metric_on(env).scale
    if scale.range is not None:
        size = abs(scale.range[1] - scale.range[0])
    elif scale.low is not None and scale.high is not None:
        size = scale.high - scale.low
    else:
        size = max(np.abs(scores).mean() for scores in findings.sets.by_env[env].values() if len(scores))
    wanted = _SHARE_OF_SCALE * size
    power = 10.0 ** math.floor(math.log10(wanted))
    return min((digit * power for digit in (1, 2, 5, 10)), key=lambda margin: abs(math.log(margin / wanted)))


def on_failures(findings: Findings) -> str:
    """The rate of failures that agents without a failed run may still have. Empty if there are no such agents."""
    scores = findings.scores
    groups = [scores["env"], scores["agent"]]
    has_failed = scores["status"].isin([Status.DIVERGED, Status.FAILED]).groupby(groups).any()
    ended = scores["status"].isin([Status.FINISHED, Status.IMPORTED]).groupby(groups).sum()
    counts = ended[~has_failed & (ended > 0)]
    if counts.empty:
        return ""
    rates = [
        f"{100 * unseen_failure_rate(runs):.2g}% after {runs} {'run' if runs == 1 else 'runs'}"
        for runs in sorted({int(counts.min()), int(counts.max())})
    ]
    return (
        "Where none of an agent's runs on an env failed, its rate of failures may still be up to "
        f"{', or '.join(rates)} (with 95% confidence)."
    )
