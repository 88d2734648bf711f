"""The report's sentences: the answer, and a methods paragraph."""

import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import pandas as pd

from seedbed.analysis.findings import Findings
from seedbed.analysis.games import GameFindings
from seedbed.analysis.intervals import is_approximate
from seedbed.analysis.score_sets import ALL
from seedbed.analysis.tables import ComparisonRow, holm_family
from seedbed.config.atari_protocol import AtariProtocol
from seedbed.errors import some
from seedbed.reporting.typeset import number, with_interval
from seedbed.status import Status

_SIGNIFICANCE = 0.05
_MOST_NAMES = 12


class Answer(NamedTuple):
    """What the runs say about an env, a game, or all envs together."""

    place: str
    verdict: str


def answers(findings: Findings) -> list[Answer]:
    """The answer across envs, and then that for each env and game."""
    found = []
    shared_envs = findings.sets.shared_envs
    if len(shared_envs) > 1:
        found.append(Answer(f"Across {len(shared_envs)} envs", _verdict(findings, ALL)))
    for env in findings.sets.by_env:
        found.append(Answer(findings.label(env), _verdict(findings, env)))
    for name, game in findings.games.items():
        found.append(Answer(findings.label(name), _game_verdict(game)))
    return found


def _game_verdict(game: GameFindings) -> str:
    last_round = game.rounds["round"].max()
    last = game.rounds[game.rounds["round"] == last_round]
    return (
        f"After {last_round} rounds, {game.first_role}'s {game.measure} between the final mixtures is "
        f"{number(last['value'].mean(), 3)} (mean of {len(last)} seeds). The last responses show an exploitability "
        f"of at least {number(last['exploitability_estimate'].mean(), 3)}, up to the noise of the payoffs."
    )


def _verdict(findings: Findings, env: str) -> str:
    """Names the best agent, and says how sure its lead is over the best of those that it was compared with."""
    means = findings.tables.summary_of(env, "mean")
    means = means[means["n"] > 0]
    if means.empty:
        return "No run has a score."
    best, *others = means.sort_values("value", ascending=False, kind="stable").itertuples()
    measure = "mean normalised score" if env == ALL else "mean score"
    score = f"{with_interval(best.value, best.low, best.high)}, {findings.sets.count_text(env, best.agent)}"
    if not others:
        return f"{findings.label(best.agent)} has a {measure} of {score}."
    tied = [findings.label(row.agent) for row in (best, *others) if row.value == best.value]
    if len(tied) > 1:
        return f"{some(tied)} tie for the highest {measure}, {number(best.value)}."
    verdict = f"{findings.label(best.agent)} has the highest {measure}: {score}."
    comparisons = {(pair.agent, pair.other): pair for pair in findings.tables.comparisons_on(env).itertuples()}
    for other in others:
        pair = comparisons.get((best.agent, other.agent)) or comparisons.get((other.agent, best.agent))
        if pair is not None:
            return f"{verdict} {_lead(findings, best.agent, pair)}"
    return verdict


def _lead(findings: Findings, leader: str, pair: ComparisonRow) -> str:
    if pair.agent == leader:
        follower = pair.other
        lead = with_interval(pair.difference, pair.low, pair.high)
    else:
        follower = pair.agent
        lead = with_interval(-pair.difference, -pair.high, -pair.low)
    text = f"It leads {findings.label(follower)} by {lead}. {_certainty(findings.tables.comparisons, pair)}"
    if is_approximate(pair.note):
        text += " The interval and p are approximate."
    return text


def _certainty(comparisons: pd.DataFrame, pair: ComparisonRow) -> str:
    if math.isnan(pair.p_adjusted):
        return "These runs cannot say how sure that is."
    evidence = f"p = {pair.p_adjusted:.2g}"
    tests = comparisons.loc[holm_family(comparisons, across_envs=pair.env == ALL), "p_value"].count()
    if tests > 1:
        evidence += f", adjusted for {tests} comparisons"
    if pair.p_adjusted < _SIGNIFICANCE:
        return f"The lead is statistically clear ({evidence})."
    return f"The lead could be chance ({evidence})."


def methods(findings: Findings) -> str:
    """A paragraph for a paper, on how the results were made."""
    return " ".join(
        [*_on_training(findings), *_on_other_runs(findings), *_on_statistics(findings), *_on_games(findings)]
    )


def _listed(findings: Findings, names: Iterable[str]) -> str:
    return some(map(findings.label, dict.fromkeys(names)), _MOST_NAMES)


def _on_training(findings: Findings) -> Iterator[str]:
    listed = partial(_listed, findings)
    trained = findings.scores[findings.scores["fingerprint"].notna()]
    if trained.empty:
        return
    provenance = findings.provenance
    sb3_versions = " / ".join(provenance.versions.get("stable-baselines3", []))
    seeds = trained.groupby(["env", "agent"]).size()
    yield (
        f"We trained {listed(trained['agent'].unique())} on {listed(trained['env'].unique())} with Stable-Baselines3 "
        f"{sb3_versions} and Seedbed {provenance.seedbed_version}, using {_span(seeds)} seeds "
        f"per agent and environment and {_span(trained['steps'].dropna())} environment steps per run."
    )
    if provenance.fast_agents:
        yield f"{listed(provenance.fast_agents)} used Seedbed's fast engine."
    yield from _on_atari(findings, trained)
    yield (
        f"A run's score is the mean return of its final policy over {' or '.join(provenance.final_evaluations)}, "
        "on environment seeds used neither in training nor to choose a model."
    )


def _on_atari(findings: Findings, trained: pd.DataFrame) -> Iterator[str]:
    agents_by_wording: dict[str, dict[str, list[str]]] = {}
    for env, agent in trained[["env", "agent"]].drop_duplicates().itertuples(index=False):
        if protocol := findings.envs[env].atari.get(agent):
            agents_by_wording.setdefault(_protocol_text(protocol), {}).setdefault(env, []).append(agent)
    for wording, agents_by_env in agents_by_wording.items():
        envs_by_subject: dict[str, list[str]] = {}
        for env, agents in agents_by_env.items():
            is_everyone = set(agents) == set(trained.loc[trained["env"] == env, "agent"])
            subject = "each action" if is_everyone else f"each action of {_listed(findings, agents)}"
            envs_by_subject.setdefault(subject, []).append(env)
        for subject, envs in envs_by_subject.items():
            yield f"On {_listed(findings, envs)}, {subject} lasted {wording}."


def _protocol_text(protocol: AtariProtocol) -> str:
    frames = f"{protocol.frames} emulator frames"
    if not protocol.is_certain:
        frames = "a number of emulator frames set by a custom wrapper"
    elif protocol.frames == "1":
        frames = "1 emulator frame"
    if not protocol.sticky_probabilities:
        return f"{frames}, without sticky actions"
    probabilities = ", and again ".join(map(str, protocol.sticky_probabilities))
    return f"{frames}, with sticky actions (probability {probabilities})"


def _on_other_runs(findings: Findings) -> Iterator[str]:
    scores = findings.scores
    imported = scores[scores["status"] == Status.IMPORTED]
    if len(imported):
        sources = some(imported["score_source"].dropna().unique()) or "nothing"
        yield f"{len(imported)} runs were imported from existing results and scored by: {sources}."
    diverged = scores[scores["status"] == Status.DIVERGED]
    if len(diverged):
        yield f"{len(diverged)} of {len(scores)} runs diverged; they are counted, and left out of means and curves."


def _on_statistics(findings: Findings) -> Iterator[str]:
    across_envs = len(findings.sets.shared_envs) > 1
    if across_envs:
        yield (
            "Across environments, scores were mapped linearly to each environment's reference range, and we report "
            "the mean, median, interquartile mean (IQM) and optimality gap as the rliable library defines them."
        )
    if findings.analysis.interval == "percentile":
        yield "Intervals are 95% percentile intervals from a stratified bootstrap with 2,000 resamples."
    else:
        yield "Intervals for a mean over runs are 95% Student's t intervals."
        if across_envs:
            yield (
                "Other intervals are the estimate ± t times the stratified bootstrap's standard error "
                "(2,000 resamples, corrected for small samples), with Welch–Satterthwaite degrees of freedom."
            )
    if len(findings.tables.comparisons):
        yield "Agents were compared by Welch's test with Holm's correction."
    if findings.analysis.smooth > 1:
        yield f"Each run's curves were smoothed by a trailing mean of {findings.analysis.smooth} logged points."


def _on_games(findings: Findings) -> Iterator[str]:
    for name, game in findings.games.items():
        yield (
            f"{findings.label(name)} was trained by self-play (method: {game.method}) for {game.rounds['round'].max()} "
            f"rounds on {game.rounds['seed'].nunique()} seeds, with {game.payoff['episodes'].max()} episodes a payoff."
        )


def _span(values: pd.Series) -> str:
    """Such as "5", or "3 to 5"."""
    lowest = min(values, default=0)
    highest = max(values, default=0)
    if lowest == highest:
        return f"{lowest:,.0f}"
    return f"{lowest:,.0f} to {highest:,.0f}"
