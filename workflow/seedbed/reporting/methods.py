"""The report's methods paragraph."""

from collections.abc import Iterator
from itertools import chain

import pandas as pd

from seedbed.analysis.decisions import Decisions
from seedbed.analysis.findings import Findings
from seedbed.analysis.notes import is_chosen_after_the_fact, is_from_permutation, is_gaffkes_for_ties, lacks_bounds
from seedbed.config.atari_protocol import AtariProtocol
from seedbed.reporting.metric_methods import each_metric, on_metrics
from seedbed.reporting.search_methods import on_tuning
from seedbed.reporting.typeset import number
from seedbed.reporting.wording import joined, listed
from seedbed.status import Status, StopReason

_MOST_LOOKS_LISTED = 8


def methods(findings: Findings) -> str:
    """A paragraph for a paper, on how the results were made."""
    parts = (_on_training, _on_stages, on_tuning, on_metrics, _on_intervals, _on_comparisons, _on_curves, _on_games)
    return " ".join(chain.from_iterable(part(findings) for part in parts))


def _on_training(findings: Findings) -> Iterator[str]:
    own = findings.scores[findings.scores["fingerprint"].notna()]
    fixed = [str(agent) for agent, runs in own.groupby("agent", sort=False) if _is_fixed(runs)]
    trained = own[~own["agent"].isin(fixed)]
    if not trained.empty:
        yield from _on_trained_runs(findings, trained)
    if len(fixed) == 1:
        yield f"{listed(findings, fixed)} is a fixed policy, which was evaluated without training."
    elif fixed:
        yield f"{listed(findings, fixed)} are fixed policies, which were evaluated without training."
    yield from _on_atari(findings, own)


def _is_fixed(runs: pd.DataFrame) -> bool:
    """A run that has yet to start has no steps either, nor has one that met its threshold at once."""
    has_finished = (runs["status"] == Status.FINISHED).any()
    has_stopped = (runs["stop_reason"] == StopReason.THRESHOLD).any()
    return bool(has_finished and not has_stopped and runs["steps"].sum() == 0)


def _on_trained_runs(findings: Findings, trained: pd.DataFrame) -> Iterator[str]:
    provenance = findings.provenance
    sb3_versions = " / ".join(provenance.versions.get("stable-baselines3", []))
    agents, envs = listed(findings, trained["agent"]), listed(findings, trained["env"])
    seeds = trained.groupby(["env", "agent"]).size()
    yield (
        f"We trained {agents} on {envs} with Stable-Baselines3 "
        f"{sb3_versions} and Seedbed {provenance.seedbed_version}, using {_span(seeds)} seeds "
        f"per agent and environment and {_span(trained['steps'].dropna())} environment steps per run."
    )
    if provenance.fast_agents:
        yield f"{listed(findings, provenance.fast_agents)} used Seedbed's fast engine."


def _on_stages(findings: Findings) -> Iterator[str]:
    envs_by_start: dict[tuple[str, str], list[str]] = {}
    for (env, agent), (earlier_env, earlier_agent, model) in findings.stages.items():
        where = "the same environment" if earlier_env == env else findings.label(earlier_env)
        start = f"the {model} model of the run of {findings.label(earlier_agent)} on {where}"
        envs_by_start.setdefault((agent, start), []).append(env)
    for (agent, start), envs in envs_by_start.items():
        subject = f"On {listed(findings, envs)}, each run of {findings.label(agent)}"
        yield f"{subject} started from {start} with the same seed."
    if envs_by_start:
        yield "The steps of an earlier stage do not count towards those of a later one."


def _on_atari(findings: Findings, trained: pd.DataFrame) -> Iterator[str]:
    agents_by_wording: dict[str, dict[str, list[str]]] = {}
    for env, agent in trained[["env", "agent"]].drop_duplicates().itertuples(index=False):
        if protocol := findings.envs[env].atari.get(agent):
            agents_by_wording.setdefault(_protocol_text(protocol), {}).setdefault(env, []).append(agent)
    for wording, agents_by_env in agents_by_wording.items():
        envs_by_subject: dict[str, list[str]] = {}
        for env, agents in agents_by_env.items():
            is_everyone = set(agents) == set(trained.loc[trained["env"] == env, "agent"])
            subject = "each action" if is_everyone else f"each action of {listed(findings, agents)}"
            envs_by_subject.setdefault(subject, []).append(env)
        for subject, envs in envs_by_subject.items():
            yield f"On {listed(findings, envs)}, {subject} lasted {wording}."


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


def _on_intervals(findings: Findings) -> Iterator[str]:
    views = each_metric(findings)
    notes = {note for view in views for note in view.tables.summary["note"]}
    across_envs = any(len(view.sets.shared_envs) > 1 for view in views)
    if across_envs:
        yield (
            "Across environments, scores were mapped linearly to each environment's reference range, and we report "
            "the mean, median, interquartile mean (IQM) and optimality gap as the rliable library defines them, with "
            "the same weight for each environment."
        )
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


def _on_comparisons(findings: Findings) -> Iterator[str]:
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


def _on_curves(findings: Findings) -> Iterator[str]:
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
