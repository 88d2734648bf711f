"""The report's methods, worded for a paper."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pandas as pd

from seedbed.analysis.bands import each_band
from seedbed.analysis.curve_collector import WINDOWS
from seedbed.analysis.findings import Findings
from seedbed.config.atari_protocol import AtariProtocol
from seedbed.engines.registry import REVISION, REVISION_NAME
from seedbed.reporting.metric_methods import on_metrics
from seedbed.reporting.search_methods import on_tuning
from seedbed.reporting.setting_methods import on_settings
from seedbed.reporting.statistic_methods import on_comparisons, on_intervals, on_normalisation
from seedbed.reporting.wording import joined, listed
from seedbed.status import Status, StopReason


def methods(findings: Findings) -> str:
    """Text for a paper on how the results were made: a paragraph each on training, scores and statistics."""
    outline = (
        (_on_training, on_settings, _on_stages, on_tuning, _on_games),
        (_on_evaluations, on_metrics, _on_curves),
        (on_normalisation, on_intervals, on_comparisons),
    )
    paragraphs = [" ".join(chain.from_iterable(part(findings) for part in parts)) for parts in outline]
    return "\n\n".join(filter(None, paragraphs))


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
    seedbed_versions = " / ".join(provenance.versions.get("seedbed", [provenance.seedbed_version]))
    agents, envs = _trained_agents(findings, trained), listed(findings, trained["env"])
    seeds = trained.groupby(["env", "agent"]).size()
    yield (
        f"We trained {agents} on {envs} for {_counted(trained['steps'].dropna(), 'environment step')} per run, with "
        f"{_counted(seeds, 'seed')} per agent and environment, using Stable-Baselines3 {sb3_versions} and Seedbed "
        f"{seedbed_versions}."
    )
    if provenance.fast_agents:
        revisions = " / ".join(provenance.versions.get(REVISION_NAME, [REVISION]))
        yield f"{listed(findings, provenance.fast_agents)} used Seedbed's fast engine, {revisions}."


def _trained_agents(findings: Findings, trained: pd.DataFrame) -> str:
    """Such as "sac and 6 variants of ppo"."""
    agents_by_entry: dict[str, list[str]] = {}
    for agent in trained["agent"].unique():
        entry = findings.sweep_points[agent].entry if agent in findings.sweep_points else agent
        agents_by_entry.setdefault(entry, []).append(agent)
    names = []
    for entry, agents in agents_by_entry.items():
        if len(agents) > 1:
            names.append(f"{len(agents)} variants of {findings.label(entry)}")
        else:
            names.append(findings.label(agents[0]))
    return joined(names)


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


def _on_evaluations(findings: Findings) -> Iterator[str]:
    specs = [
        spec
        for (env, _), own in findings.provenance.specs.items()
        for spec in own
        if env not in findings.games and not spec.is_fixed and spec.eval_every
    ]
    if specs:
        kinds = sorted({"deterministic" if spec.eval_deterministic else "stochastic" for spec in specs})
        episodes = _counted([spec.eval_episodes for spec in specs], f"{' or '.join(kinds)} episode")
        every = _counted([spec.eval_every for spec in specs], "step")
        yield f"During training, the policy was evaluated every {every} for {episodes}."


def _on_curves(findings: Findings) -> Iterator[str]:
    if findings.analysis.smooth > 1:
        yield f"Each run's curves were smoothed by a trailing mean of {findings.analysis.smooth} logged points."
    if any(band.window is not None for *_, band in each_band(findings.curves)):
        yield f"Curves of training episodes show each run's mean in windows of 1/{WINDOWS} of its agent's shortest run."


def _on_games(findings: Findings) -> Iterator[str]:
    for name, game in findings.games.items():
        rounds = _counted([game.rounds["round"].max()], "round")
        seeds = _counted([game.rounds["seed"].nunique()], "seed")
        episodes = _counted([game.payoff["episodes"].max()], "episode")
        yield (
            f"{findings.label(name)} was trained by self-play (method: {game.method}) for {rounds} on {seeds}, "
            f"with {episodes} a payoff."
        )


def _counted(counts: Iterable[float], noun: str) -> str:
    """Such as "1 seed", "5 seeds" or "3 to 5 seeds"."""
    ordered = sorted(counts) or [0]
    lowest, highest = ordered[0], ordered[-1]
    if lowest != highest:
        return f"{lowest:,.0f} to {highest:,.0f} {noun}s"
    if lowest == 1:
        return f"1 {noun}"
    return f"{lowest:,.0f} {noun}s"
