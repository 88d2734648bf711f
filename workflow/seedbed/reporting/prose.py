"""The report's sentences: the answer, and a methods paragraph."""

import math
from collections.abc import Iterable

from seedbed.analysis.findings import Findings
from seedbed.analysis.tables import ALL
from seedbed.errors import some
from seedbed.reporting.typeset import number, with_interval

_SIGNIFICANCE = 0.05


def answers(findings: Findings) -> list[tuple[str, str]]:
    """A place and a verdict: across envs first, then for each env and game."""
    shared = findings.sets.shared_envs
    places = {ALL: f"Across {len(shared)} envs"} if len(shared) > 1 else {}
    places |= {env: findings.label(env) for env in findings.sets.by_env}
    found = [(title, _verdict(findings, env)) for env, title in places.items()]
    for name, game in findings.games.items():
        last = game.rounds[game.rounds["round"] == game.rounds["round"].max()]
        text = (
            f"After {last['round'].iloc[0]} rounds, {game.roles[0]}'s {game.measure} between the final mixtures is "
            f"{number(last['value'].mean(), 3)} (mean of {len(last)} seeds). The last responses show an exploitability "
            f"of at least {number(last['exploitability_estimate'].mean(), 3)}, up to the noise of the payoffs."
        )
        found.append((findings.label(name), text))
    return found


def _verdict(findings: Findings, env: str) -> str:
    summary, pairs, label = findings.tables["summary"], findings.tables["comparisons"], findings.label
    means = summary[(summary["env"] == env) & (summary["statistic"] == "mean") & (summary["n"] > 0)]
    if means.empty:
        return "No run has a score."
    ranked = list(means.sort_values("value", ascending=False, kind="stable").itertuples())
    best, kind = ranked[0], "mean normalised score" if env == ALL else "mean score"
    score = f"{with_interval(best.value, best.low, best.high)}, {findings.sets.count_text(env, best.agent)}"
    if len(ranked) == 1:
        return f"{label(best.agent)} has a {kind} of {score}."
    tied = [label(row.agent) for row in ranked if row.value == best.value]
    if len(tied) > 1:
        return f"{some(tied)} tie for the highest {kind}, {number(best.value)}."
    text = f"{label(best.agent)} has the highest {kind}: {score}."
    family = int(pairs[(pairs["env"] == ALL) == (env == ALL)]["p_value"].notna().sum())
    adjusted = f", adjusted for {family} comparisons" * (family > 1)
    pairs = pairs[pairs["env"] == env]
    for other in ranked[1:]:
        for pair in pairs[
            pairs["agent"].isin([best.agent, other.agent]) & pairs["other"].isin([best.agent, other.agent])
        ].itertuples():
            lead = (pair.difference, pair.low, pair.high)
            lead = lead if pair.agent == best.agent else (-pair.difference, -pair.high, -pair.low)
            if math.isnan(pair.p_adjusted):
                certainty = "These runs cannot say how sure that is."
            elif pair.p_adjusted < _SIGNIFICANCE:
                certainty = f"The lead is statistically clear (p = {pair.p_adjusted:.2g}{adjusted})."
            else:
                certainty = f"The lead could be chance (p = {pair.p_adjusted:.2g}{adjusted})."
            caveat = " The interval and p are approximate." * ("approximate" in pair.note)
            return f"{text} It leads {label(other.agent)} by {with_interval(*lead)}. {certainty}{caveat}"
    return text


def methods(findings: Findings) -> str:
    about, scores, analysis = findings.provenance, findings.tables["scores"], findings.analysis
    trained, parts = scores[scores["fingerprint"].notna()], []
    versions = {name: " / ".join(found) for name, found in about["versions"].items()}
    if len(trained):
        seeds = trained.groupby(["env", "agent"]).size()
        parts.append(
            f"We trained {some(map(findings.label, trained['agent'].unique()), 12)} on "
            f"{some(map(findings.label, trained['env'].unique()), 12)} with Stable-Baselines3 "
            f"{versions.get('stable-baselines3', '')} and Seedbed {about['seedbed']}, using {_span(seeds)} seeds "
            f"per agent and environment and {_span(trained['steps'].dropna())} environment steps per run."
        )
        if about["fast"]:
            parts.append(f"{some(map(findings.label, about['fast']), 12)} used Seedbed's fast engine.")
        parts.append(
            f"A run's score is the mean return of its final policy over {' or '.join(about['final_evaluations'])}, "
            "on environment seeds used neither in training nor to choose a model."
        )
    imported = scores[scores["status"] == "imported"]
    if len(imported):
        sources = some(imported["score_source"].dropna().unique()) or "nothing"
        parts.append(f"{len(imported)} runs were imported from existing results and scored by: {sources}.")
    if diverged := int((scores["status"] == "diverged").sum()):
        parts.append(f"{diverged} of {len(scores)} runs diverged; they are counted, and left out of means and curves.")
    across = len(findings.sets.shared_envs) > 1
    if across:
        parts.append(
            "Across environments, scores were mapped linearly to each environment's reference range, and we report "
            "the mean, median, interquartile mean (IQM) and optimality gap as the rliable library defines them."
        )
    if analysis["interval"] == "percentile":
        parts.append("Intervals are 95% percentile intervals from a stratified bootstrap with 2,000 resamples.")
    else:
        parts.append("Intervals for a mean over runs are 95% Student's t intervals.")
        parts += across * [
            "Other intervals are the estimate ± t times the stratified bootstrap's standard error (2,000 resamples, "
            "corrected for small samples), with Welch–Satterthwaite degrees of freedom."
        ]
    if len(findings.tables["comparisons"]):
        parts.append("Agents were compared by Welch's test with Holm's correction.")
    if analysis["smooth"] > 1:
        parts.append(f"Each run's curves were smoothed by a trailing mean of {analysis['smooth']} logged points.")
    for name, game in findings.games.items():
        parts.append(
            f"{findings.label(name)} was trained by self-play (method: {game.method}) for {game.rounds['round'].max()} "
            f"rounds on {game.rounds['seed'].nunique()} seeds, with {game.payoff['episodes'].max()} episodes a payoff."
        )
    return " ".join(parts)


def _span(values: Iterable[float]) -> str:
    numbers = sorted(values) or [0]
    return f"{numbers[0]:,.0f}" if numbers[0] == numbers[-1] else f"{numbers[0]:,.0f} to {numbers[-1]:,.0f}"
