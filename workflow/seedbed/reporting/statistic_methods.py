"""The methods' sentences on normalisation, intervals and tests."""

from collections.abc import Iterator

from seedbed.analysis.decisions import Decisions
from seedbed.analysis.findings import Findings
from seedbed.analysis.notes import is_chosen_after_the_fact, is_from_permutation, is_gaffkes_for_ties, lacks_bounds
from seedbed.reporting.metric_methods import each_metric
from seedbed.reporting.settings import setting_text
from seedbed.reporting.typeset import number
from seedbed.reporting.wording import joined, listed

_MOST_LOOKS_LISTED = 8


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
        yield f"For {joined(names)}, that range was {ranges}."
    yield (
        "Across environments we report the mean, median, interquartile mean (IQM) and optimality gap as the rliable "
        "library defines them, with the same weight for each environment."
    )


def _ranges_text(findings: Findings) -> str:
    envs_by_range: dict[tuple[float, float], list[str]] = {}
    for env in findings.sets.shared_envs:
        envs_by_range.setdefault(findings.sets.ranges[env], []).append(findings.label(env))
    if len(envs_by_range) == 1:
        envs_by_range = {bounds: ["every pooled environment"] for bounds in envs_by_range}
    return "; ".join(
        f"{setting_text(worse)} to {setting_text(better)} on {joined(envs, most=len(envs))}"
        for (worse, better), envs in envs_by_range.items()
    )


def on_intervals(findings: Findings) -> Iterator[str]:
    views = each_metric(findings)
    notes = {note for view in views for note in view.tables.summary["note"]}
    interval = findings.analysis.interval
    if interval == "percentile":
        yield "Intervals are 95% percentile intervals from a stratified bootstrap with 2,000 resamples."
    elif interval == "bounded":
        yield "Where a metric has both bounds, intervals are Gaffke's 95% intervals, which assume only those bounds."
        if any(map(lacks_bounds, notes)):
            yield "Without them, intervals for a mean over runs are 95% Student's t intervals."
    else:
        yield "Intervals for a mean over runs are 95% Student's t intervals."
    if interval != "percentile":
        yield "The median on one environment has an interval from order statistics."
    if interval == "t" or any(map(lacks_bounds, notes)):
        yield (
            "Other intervals are the estimate ± t times the stratified bootstrap's standard error "
            "(2,000 resamples, corrected for small samples), with Welch–Satterthwaite degrees of freedom."
        )
    scales = [scale for view in views for scale in view.sets.scales.values()]
    if interval != "bounded" and any(scale != scale.without_bounds() for scale in scales):
        yield "Intervals are clipped at known bounds."
    if any(map(is_gaffkes_for_ties, notes)):
        yield "Runs that all tie have Gaffke's interval, which follows from the bounds."
    if any(map(is_chosen_after_the_fact, notes)):
        yield "The best agent of a sweep was chosen after the fact, on the runs that it is reported with."


def on_comparisons(findings: Findings) -> Iterator[str]:
    notes = {note for view in each_metric(findings) for note in view.tables.comparisons["note"]}
    test = "Welch's test"
    if findings.analysis.interval == "bounded":
        test = "the test that inverts Gaffke's interval"
        if any(map(lacks_bounds, notes)):
            test += " (Welch's without both bounds)"
    if findings.decisions is not None:
        yield from _on_decisions(findings, findings.decisions)
        yield f"All other comparisons, by {test} with Holm's correction, do not allow for the looks."
    elif notes:
        yield f"Agents' means were compared by {test} with Holm's correction."
    if any(map(is_from_permutation, notes)):
        yield "Where neither agent's runs varied, p is from a permutation test."


def _on_decisions(findings: Findings, decisions: Decisions) -> Iterator[str]:
    envs_by_looks: dict[tuple[int, ...], list[str]] = {}
    for env, looks in decisions.looks.items():
        envs_by_looks.setdefault(tuple(looks), []).append(env)
    for counts, envs in envs_by_looks.items():
        where = "" if len(envs_by_looks) == 1 else f" on {listed(findings, envs)}"
        yield f"Seeds were added sequentially{where}, with a look at the score after {_looks_text(counts)} seeds."
    pairs = len(decisions.pairs)
    split = f", split equally over the {pairs} planned comparisons" if pairs > 1 else ""
    yield (
        "An agent got more seeds only while one of its comparisons on that environment was open. Each look used "
        "repeated Welch intervals with the Lan–DeMets spending function α·t², where t is the share of the most seeds, "
        f"and a two-sided α of 0.05{split}."
    )
    if decisions.guarded:
        yield (
            "As a guard against rare failures, before the last look the favoured agent's standard error was at least "
            "√(k + 1)·|mean − floor|/n, where k of its n runs were nearer to the floor than to its mean."
        )
    if unguarded := [env for env in decisions.looks if env not in decisions.guarded]:
        yield f"On {listed(findings, unguarded)} the score has no floor, so there was no guard against rare failures."
    envs_by_margin: dict[float, list[str]] = {}
    for env, margin in decisions.margins.items():
        if margin is not None:
            envs_by_margin.setdefault(margin, []).append(env)
    if envs_by_margin:
        margins = joined(f"±{number(margin)} on {listed(findings, envs)}" for margin, envs in envs_by_margin.items())
        yield f"Two agents were equivalent once their interval lay within {margins}."


def _looks_text(counts: tuple[int, ...]) -> str:
    if len(counts) > _MOST_LOOKS_LISTED:
        return f"{counts[0]}, {counts[1]}, … and {counts[-1]}"
    return joined(map(str, counts))
