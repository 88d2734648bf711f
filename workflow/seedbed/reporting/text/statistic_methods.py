"""The methods' sentences on normalisation, intervals and tests."""

from collections.abc import Iterator

import pandas as pd

from seedbed.reporting.text.formatting import number
from seedbed.reporting.text.metric_methods import each_metric
from seedbed.reporting.text.settings import setting_text
from seedbed.reporting.text.wording import join_labels, join_names
from seedbed.stats.findings import Findings
from seedbed.stats.grouping import grouped
from seedbed.stats.inference.bounds import has_both_bounds
from seedbed.stats.inference.caveats import Caveat, Method
from seedbed.stats.inference.decisions import Decisions
from seedbed.stats.inference.intervals import RESAMPLES
from seedbed.stats.inference.score_sets import ALL
from seedbed.stats.inference.verdicts import SIGNIFICANCE
from seedbed.stats.runs.comparability import MismatchCause

_MOST_COUNTS_LISTED = 8
_MISMATCHES = {
    MismatchCause.OTHER_ENV: "one was trained on another environment",
    MismatchCause.NEVER_UPDATED: "one never updated its policy",
    MismatchCause.BROKE_OFF: "an imported run broke off early",
    MismatchCause.BUDGET_NOT_KEPT: "equal budgets of steps became unlike by over a tenth",
    MismatchCause.NO_COMMON_SOURCE: "their scores had no common source",
}


def on_normalisation(findings: Findings) -> Iterator[str]:
    """Gives every range in full, as no number across envs can be checked without them."""
    names_by_ranges: dict[str, list[str]] = {}
    for view in each_metric(findings):
        if len(view.sets.shared_envs) > 1:
            name = "the score" if view.metric is None else view.label(view.metric)
            names_by_ranges.setdefault(_ranges_text(view), []).append(name)
    if not names_by_ranges:
        return
    yield "To pool environments, we mapped each one's reference range linearly to the range from 0 to 1."
    for ranges, names in names_by_ranges.items():
        yield f"For {join_names(names)}, that range was {ranges}."
    yield (
        "Across environments we report the mean, median, interquartile mean (IQM) and optimality gap as the rliable "
        "library defines them, with the same weight for each environment."
    )


def _ranges_text(findings: Findings) -> str:
    envs_by_range = grouped((findings.sets.ranges[env], findings.label(env)) for env in findings.sets.shared_envs)
    if len(envs_by_range) == 1:
        envs_by_range = {bounds: ["every pooled environment"] for bounds in envs_by_range}
    return "; ".join(
        f"{setting_text(worse)} to {setting_text(better)} on {join_names(envs, most=len(envs))}"
        for (worse, better), envs in envs_by_range.items()
    )


def on_intervals(findings: Findings) -> Iterator[str]:
    """Names only the methods that the tables really have."""
    summary = pd.concat([view.without_redundant_rows(view.tables.summary) for view in each_metric(findings)])
    means = summary[(summary["statistic"] == "mean") & (summary["env"] != ALL)]
    methods, of_means = set(summary["method"]), set(means["method"])
    if Method.PERCENTILE in methods:
        yield f"Intervals are 95% percentile intervals from a stratified bootstrap with {RESAMPLES:,} resamples."
    if Method.T in of_means:
        but = ", with the following exceptions" if Method.GAFFKE in of_means else ""
        yield f"Means over runs have 95% Student's t intervals{but}."
    if Method.GAFFKE in methods:
        yield from _on_gaffke(findings, means[means["method"] == Method.GAFFKE])
    if Method.MOVER in methods:
        yield "Across environments, a mean's interval then combines those of the environments by MOVER."
    if Method.ORDER in methods:
        yield "The median on one environment has an interval from order statistics."
    if Method.BOOTSTRAP_T in methods:
        yield (
            "Other 95% intervals, such as the IQM's, are the estimate ± t times its standard error from a stratified "
            f"bootstrap ({RESAMPLES:,} resamples, corrected for small samples, with Welch–Satterthwaite degrees of "
            "freedom)."
        )
    scales = [scale for view in each_metric(findings) for scale in view.sets.scales.values()]
    if methods & {Method.T, Method.BOOTSTRAP_T} and any(scale != scale.without_bounds() for scale in scales):
        yield "Intervals are clipped at known bounds."
    if any(Caveat.BEST_OF_SWEEP in caveats for caveats in summary["caveats"]):
        yield "The best setting of a sweep was chosen after the fact, on the runs that it is reported with."


def _on_gaffke(findings: Findings, means: pd.DataFrame) -> Iterator[str]:
    if findings.analysis.interval == "bounded":
        yield "Where a metric has both bounds, intervals are Gaffke's 95% intervals, which assume only those bounds."
        return
    rule = "all of an agent's runs tied"
    if findings.analysis.interval == "auto":
        rule = (
            "at least half of an agent's runs lay at a ceiling (within a tenth of the span from the better bound or, "
            "without that bound, within 2% of their distance from the floor) or on the floor, or all tied"
        )
    places = dict.fromkeys(f"{findings.label(row.agent)} on {findings.label(row.env)}" for row in means.itertuples())
    which = f" This applied to {join_names(places, most=6)}." if places else ""
    yield f"Where {rule}, we used Gaffke's 95% interval, which allows for unseen runs at the bounds.{which}"
    views = each_metric(findings)
    if not all(has_both_bounds(view.sets.scales[env]) for view in views for env in view.sets.by_env):
        yield "Where a bound was not known, the floor or a value at or just beyond the best score seen stood in for it."


def on_comparisons(findings: Findings) -> Iterator[str]:
    pairs = pd.concat([view.without_redundant_rows(view.tables.comparisons) for view in each_metric(findings)])
    tested = pairs[pairs["p_adjusted"].notna()]
    if findings.decisions is not None:
        yield from _on_decisions(findings, findings.decisions)
        yield "Only these sequential verdicts and intervals allow for the added seeds."
    if not tested.empty:
        is_pooled = (tested["env"] == ALL).any()
        others = "Other agents" if findings.decisions else "Agents"
        baseline = findings.analysis.baseline
        against = f"with {findings.label(baseline)}" if baseline else "in pairs"
        if baseline and any(
            baseline not in (agent, each.full_agent) for agent, each in findings.sets.ablations.items()
        ):
            against += ", and ablations with their full agents,"
        across = ", and by the difference of their IQMs across environments" if is_pooled else ""
        yield f"{others} were compared {against} by the difference of their means on each environment{across}."
        yield from _on_differences(set(tested["method"]))
        family = "all pairs" if len(findings.sets.by_env) == 1 else "all pairs on all environments"
        if is_pooled:
            family += " (and separately over the pairs across environments)"
        if findings.metrics:
            family += ", for each metric by itself"
        yield (
            f"The two-sided p-values invert these intervals, and were adjusted by Holm's method over {family}. "
            f"We call a difference clear if its adjusted p is below {SIGNIFICANCE}."
        )
    causes = dict.fromkeys(_MISMATCHES[mismatch.cause] for mismatch in pairs["mismatch"] if mismatch)
    if causes:
        yield f"We did not compare two agents where {', or where '.join(causes)}."


def _on_differences(methods: set[Method]) -> Iterator[str]:
    mover = "the two agents' own intervals, combined by the method of variance estimates recovery (MOVER)"
    if {Method.WELCH, Method.MOVER} <= methods:
        yield f"A difference has Welch's interval or, where either agent's is not a t interval, {mover}."
    elif Method.WELCH in methods:
        yield "A difference has Welch's interval."
    elif Method.MOVER in methods:
        yield f"A difference's interval is made of {mover}."
    if Method.GAFFKE in methods:
        yield "Where both agents have Gaffke's intervals from random draws, their difference's is from those draws."
    if Method.PERCENTILE in methods:
        yield "A difference has the percentile interval of the two agents' resampled differences."


def _on_decisions(findings: Findings, decisions: Decisions) -> Iterator[str]:
    envs_by_counts = grouped((tuple(counts), env) for env, counts in decisions.seed_counts.items())
    for counts, envs in envs_by_counts.items():
        where = "" if len(envs_by_counts) == 1 else f" on {join_labels(findings, envs)}"
        yield f"Seeds were added sequentially{where}, with an analysis of the score after {_counts_text(counts)} seeds."
    pairs = len(decisions.pairs)
    split = f", split equally over the {pairs} planned comparisons" if pairs > 1 else ""
    yield (
        "An agent got more seeds only while one of its comparisons on that environment was open. Each analysis used "
        "repeated Welch intervals with the Lan–DeMets spending function α·t², where t is the share of the most seeds, "
        f"and a two-sided α of 0.05{split}."
    )
    yield (
        "As a guard against rare failures, before the last analysis the favoured agent's standard error was at least "
        "√(k + 1)·|mean − floor|/n, where k of its n runs were nearer to the floor than to its mean."
    )
    envs_by_margin = grouped((margin, env) for env, margin in decisions.margins.items() if margin is not None)
    if envs_by_margin:
        margins = join_names(
            f"±{number(margin)} on {join_labels(findings, envs)}" for margin, envs in envs_by_margin.items()
        )
        yield f"Two agents were equivalent once their interval lay within {margins}."


def _counts_text(counts: tuple[int, ...]) -> str:
    if len(counts) > _MOST_COUNTS_LISTED:
        return f"{counts[0]}, {counts[1]}, … and {counts[-1]}"
    return join_names(map(str, counts))
