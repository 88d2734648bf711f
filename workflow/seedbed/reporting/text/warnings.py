"""What the answer must not be quoted without. Each warning is given once, for all envs together."""

from collections.abc import Iterator
from itertools import chain

from seedbed.reporting.text.formatting import number
from seedbed.reporting.text.headline import headline_rows, survivors_mean
from seedbed.reporting.text.more_seeds import more_seeds_hint
from seedbed.reporting.text.wording import count_phrase, cut_episode_sentences, join_labels, join_names
from seedbed.stats.findings import Findings
from seedbed.stats.grouping import grouped
from seedbed.stats.inference.caveats import ENOUGH_RUNS, Caveat, Method
from seedbed.stats.inference.intervals import unseen_failure_rate
from seedbed.stats.inference.score_sets import ALL
from seedbed.stats.runs.comparability import mismatch_text
from seedbed.status import Status

# `{}` stands for the agents, with their envs.
_ON_INTERVALS = {
    Caveat.ONE_RUN: "One run gives no interval and no test. This applies to {}.",
    Caveat.NO_SPREAD: "Without bounds, runs that all score the same give no interval. This applies to {}.",
    Caveat.NO_BOUNDS: "`interval: bounded` needs both bounds, so the interval is that of `auto` for {}.",
    Caveat.APPROXIMATE_FEW_RUNS: f"With fewer than {ENOUGH_RUNS} runs, intervals and tests are approximate for {{}}.",
    Caveat.APPROXIMATE_NEAR_A_BOUND: "Runs lie at a ceiling or floor, so Student's interval may be too narrow for {}.",
    Caveat.APPROXIMATE_PERCENTILE: "With few seeds, the percentile bootstrap's interval is too narrow for {}.",
    Caveat.BEST_OF_SWEEP: "A sweep's best setting is chosen after the fact, which flatters {}.",
}


def answer_warnings(findings: Findings) -> list[str]:
    """The warnings of the present metric, and last the hint on more seeds if there is one."""
    parts = (_on_runs, _on_mismatches, _on_pooling, _on_verdicts, _on_intervals, _on_failures)
    texts = [findings.partial, *chain.from_iterable(part(findings) for part in parts), more_seeds_hint(findings)]
    return list(filter(None, texts))


def _place(findings: Findings, env: str, agent: str) -> str:
    if len(findings.sets.by_env) == 1:
        return findings.label(agent)
    return f"{findings.label(agent)} " + ("across envs" if env == ALL else f"on {findings.label(env)}")


def _on_runs(findings: Findings) -> Iterator[str]:
    sets = findings.sets
    floored, incomplete, unscored = [], [], []
    for env, by_agent in sets.by_env.items():
        for agent in by_agent:
            count, place = sets.count(env, agent), _place(findings, env, agent)
            if count.diverged:
                values = f"at {number(by_agent[agent][sets.diverged[env, agent]][0])}"
                if survivors := survivors_mean(findings, env, agent):
                    values += f"; the others' mean is {survivors}"
                floored.append(f"{count.diverged} of {count.n} for {place} ({values})")
            if not count.n:
                unscored.append(f"{place} ({count.note})")
            elif count.left_out:
                incomplete.append(f"{place} ({sets.count_text(env, agent)})")
    if floored:
        yield f"Diverged runs count at the floor: {join_names(floored)}."
    if incomplete:
        yield f"Runs are left out for {join_names(incomplete)}."
    if unscored:
        yield f"There is no {'score' if findings.metric is None else 'value'} for {join_names(unscored)}."
    yield from cut_episode_sentences(findings)


def _on_mismatches(findings: Findings) -> Iterator[str]:
    rows = [row for row in findings.tables.comparisons.itertuples() if row.mismatch and row.env != ALL]
    for text, envs in grouped((mismatch_text(row.mismatch, findings.label), row.env) for row in rows).items():
        yield f"On {join_labels(findings, envs)}, some pairs are not comparable: {text}."


def _on_pooling(findings: Findings) -> Iterator[str]:
    sets = findings.sets
    if len(sets.by_env) < 2:
        return
    without_range = [env for env in sets.by_env if env not in sets.ranges]
    if len(sets.shared_envs) < 2:
        if without_range:
            yield f"Envs are not pooled, for lack of a `score_range` on {join_labels(findings, without_range)}."
        return
    reasons = [f"{findings.label(env)} (no `score_range`)" for env in without_range]
    unshared = [env for env in sets.by_env if env in sets.ranges and env not in sets.shared_envs]
    reasons += [f"{findings.label(env)} (too few agents)" for env in unshared]
    reasons += [f"{findings.label(agent)} (not scored on each env)" for agent in sets.agents_left_out()]
    if reasons:
        yield f"The results across envs leave out {join_names(reasons)}."


def _on_verdicts(findings: Findings) -> Iterator[str]:
    comparisons = findings.without_redundant_rows(findings.tables.comparisons)
    caveats = frozenset().union(*comparisons["caveats"])
    if Caveat.SEQUENTIAL in caveats:
        yield (
            "`decide` added seeds until the score's comparisons were settled. Only its verdicts and their adjusted "
            "intervals allow for that, so there is no verdict across envs, and those on other metrics claim too much."
        )
    if comparisons["p_adjusted"].notna().any():
        yield (
            "A lead is clear where its p is below 0.05, allowing for all the comparisons by Holm's method. Agents "
            "that cannot be told apart may still differ."
        )


def _on_intervals(findings: Findings) -> Iterator[str]:
    rows = [row for row in headline_rows(findings).itertuples() if row.n > 0]

    def places(chosen: list[tuple[str, str]]) -> str:
        if len(chosen) == len(rows) > 2:
            return "all agents"
        return join_names((_place(findings, env, agent) for env, agent in chosen), most=6)

    for caveat, text in _ON_INTERVALS.items():
        if chosen := [(row.env, row.agent) for row in rows if caveat in row.caveats]:
            yield text.format(places(chosen))
    gaffkes = [(row.env, row.agent) for row in rows if row.method == Method.GAFFKE]
    if gaffkes and findings.analysis.interval != "bounded":
        yield (
            f"The runs lie at a ceiling or floor, or tie, for {places(gaffkes)}. There the interval is Gaffke's, "
            "which allows for a rare run far from the others, and so may be wider than their spread suggests."
        )


def _on_failures(findings: Findings) -> Iterator[str]:
    """The rate of failures that agents without a failed run may still have."""
    scores = findings.scores
    groups = [scores["env"], scores["agent"]]
    has_failed = scores["status"].isin([Status.DIVERGED, Status.FAILED]).groupby(groups).any()
    ended = scores["status"].isin([Status.FINISHED, Status.IMPORTED]).groupby(groups).sum()
    counts = ended[~has_failed & (ended > 0)]
    if counts.empty or findings.metric is not None:
        return
    rates = [
        f"{100 * unseen_failure_rate(runs):.2g}% after {count_phrase([runs], 'run')}"
        for runs in sorted({int(counts.min()), int(counts.max())})
    ]
    yield (
        "Where none of an agent's runs on an env failed, its rate of failures may still be up to "
        f"{', or '.join(rates)} (with 95% confidence)."
    )
