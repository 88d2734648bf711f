"""The report's methods, worded for a paper."""

from collections.abc import Iterator
from itertools import chain

import pandas as pd

from seedbed.config.atari.protocol import AtariProtocol, atari_protocol
from seedbed.config.engines import REVISION, REVISION_NAME
from seedbed.reporting.figures.interval_captions import band_name
from seedbed.reporting.text.metric_methods import on_metrics
from seedbed.reporting.text.setting_methods import on_settings, with_algorithm
from seedbed.reporting.text.statistic_methods import on_comparisons, on_intervals, on_normalisation
from seedbed.reporting.text.team_methods import on_team_roles, on_teams
from seedbed.reporting.text.wording import count_phrase, entry_of, join_labels, join_names
from seedbed.stats.curves.bands import each_band
from seedbed.stats.curves.collector import WINDOWS
from seedbed.stats.findings import Findings
from seedbed.status import Status
from seedbed.tuning.reporting.methods import on_tuning

# Whom a role trains against, by a game's `method`.
_OPPONENTS = {
    "nash": "the other role's earlier policies, mixed by the Nash equilibrium of the payoff matrix",
    "alternate": "the other role's latest policy",
    "population": "the other role's latest population of policies, mixed equally",
}
# Those of a script's packages that the methods name. The report's provenance has all.
_MAIN_PACKAGES = {
    "python": "Python",
    "torch": "PyTorch",
    "jax": "JAX",
    "tensorflow": "TensorFlow",
    "stable-baselines3": "Stable-Baselines3",
    "gymnasium": "Gymnasium",
    "gym": "Gym",
    "pettingzoo": "PettingZoo",
    "mujoco": "MuJoCo",
    "ale-py": "ALE",
    "numpy": "NumPy",
}


def methods(findings: Findings) -> str:
    """Text for a paper on how the results were made: a paragraph each on training, scores and statistics."""
    outline = (
        (_on_training, on_teams, _on_games, on_tuning, on_settings, _on_scripts, _on_commits, _on_stages),
        (_on_evaluations, on_metrics, _on_curves),
        (on_normalisation, on_intervals, on_comparisons),
    )
    paragraphs = [" ".join(chain.from_iterable(part(findings) for part in parts)) for parts in outline]
    return "\n\n".join(filter(None, paragraphs))


def _on_training(findings: Findings) -> Iterator[str]:
    scores, specs = findings.scores, findings.provenance.specs
    pairs = scores.set_index(["env", "agent"]).index
    is_known = scores["fingerprint"].notna() | pairs.isin(list(findings.provenance.imported_from))
    own = scores[is_known]
    untrained = {agent for (_, agent), (spec, *_) in specs.items() if not spec.capabilities.trains}
    fixed = [str(agent) for agent in own["agent"].unique() if agent in untrained]
    trained = own[~own["agent"].isin(fixed)]
    if not trained.empty:
        yield from _on_trained_runs(findings, trained)
    if len(fixed) == 1:
        yield f"The baseline {join_labels(findings, fixed)} is a fixed policy, which was evaluated without training."
    elif fixed:
        yield f"The baselines {join_labels(findings, fixed)} are fixed policies, which were evaluated without training."
    yield from _on_atari(findings, own)
    for experiment, copied in findings.provenance.imports_by_experiment().items():
        envs, agents = (join_labels(findings, names) for names in zip(*copied, strict=True))
        yield f"Runs of {agents} on {envs} were imported from the experiment {experiment}."
    imported = scores[~is_known]
    if not imported.empty:
        seeds = count_phrase(imported.groupby(["env", "agent"]).size(), "run")
        yield (
            f"We took the results of {join_labels(findings, imported['agent'])} "
            f"on {join_labels(findings, imported['env'])} "
            f"from existing logs or tables, with {seeds} per agent and environment."
        )


def _on_trained_runs(findings: Findings, trained: pd.DataFrame) -> Iterator[str]:
    provenance = findings.provenance
    seeds = trained.groupby(["env", "agent"]).size()
    steps = count_phrase(_steps_trained(findings, trained), "environment step")
    yield (
        f"We trained {_trained_agents(findings, trained)} for {steps} per run, with {count_phrase(seeds, 'seed')} per "
        f"agent and environment, using {_software(findings)}."
    )
    if provenance.fast_agents:
        revisions = " / ".join(provenance.versions.get(REVISION_NAME, [REVISION]))
        entries = [entry_of(findings, agent) for agent in provenance.fast_agents]
        yield f"Seedbed's fast engine ({revisions}) ran the training of {join_labels(findings, entries)}."
    if batched := [env for (env, _), (spec, *_) in provenance.specs.items() if spec.batched]:
        yield (
            f"We used vectorised implementations of {join_labels(findings, batched)}, and neither counted nor learned "
            "from the steps that only reset an environment."
        )


def _steps_trained(findings: Findings, trained: pd.DataFrame) -> Iterator[int]:
    """A script's logs end a little before it does, so its budget stands for them."""
    for env, agent, status, steps in trained[["env", "agent", "status", "steps"]].dropna().itertuples(index=False):
        is_script = agent in findings.provenance.script_versions and status in (Status.FINISHED, Status.IMPORTED)
        budgets = [spec.steps or 0 for spec in findings.provenance.specs[env, agent]] if is_script else []
        yield max([steps, *budgets])


def _software(findings: Findings) -> str:
    versions = findings.provenance.versions
    by_agent = findings.provenance.specs.items()
    libraries = dict.fromkeys(own[0].library for _, own in by_agent if own[0].library)
    names = []
    for library in libraries:
        name = f"{library} {join_names(versions.get(library.lower(), []))}".strip()
        users = [entry_of(findings, agent) for (_, agent), own in by_agent if own[0].library == library]
        names.append(name if len(users) == len(by_agent) else f"{name} (for {join_labels(findings, users)})")
    seedbed = f"Seedbed {join_names(versions.get('seedbed', [findings.provenance.seedbed_version]))}"
    return " and ".join([*names, seedbed])


def _on_scripts(findings: Findings) -> Iterator[str]:
    entries_by_software: dict[str, list[str]] = {}
    for agent, versions in findings.provenance.script_versions.items():
        names = [f"{name} {' or '.join(versions[key])}" for key, name in _MAIN_PACKAGES.items() if key in versions]
        if names:
            entries_by_software.setdefault(join_names(names, most=len(names)), []).append(entry_of(findings, agent))
    for software, entries in entries_by_software.items():
        scripts = "script" if len(set(entries)) == 1 else "scripts"
        yield f"The {scripts} of {join_labels(findings, entries)} ran with {software}."


def _on_commits(findings: Findings) -> Iterator[str]:
    for commit, agents in findings.commits().items():
        yield f"For {join_labels(findings, agents)}, we ran the agent's code as of the Git commit {commit.id[:10]}."


def _trained_agents(findings: Findings, trained: pd.DataFrame) -> str:
    """Such as "the agents sac and wide (PPO) in 6 variants on Hopper-v5"."""
    names_by_envs: dict[str, list[str]] = {}
    entries = trained["agent"].map(lambda agent: entry_of(findings, agent))
    for entry, runs in trained.groupby(entries, sort=False):
        name, variants = with_algorithm(findings, str(entry)), runs["agent"].nunique()
        names = names_by_envs.setdefault(join_labels(findings, runs["env"]), [])
        names.append(f"{name} in {variants} variants" if variants > 1 else name)
    return ", and ".join(
        f"the {'agent' if len(names) == 1 else 'agents'} {join_names(names)} on {envs}"
        for envs, names in names_by_envs.items()
    )


def _on_stages(findings: Findings) -> Iterator[str]:
    envs_by_start: dict[tuple[str, str], list[str]] = {}
    for (env, agent), (earlier_env, earlier_agent, model) in findings.stages.items():
        where = "the same environment" if earlier_env == env else findings.label(earlier_env)
        start = f"the {model} model of the run of {findings.label(earlier_agent)} on {where}"
        envs_by_start.setdefault((agent, start), []).append(env)
    for (agent, start), envs in envs_by_start.items():
        subject = f"On {join_labels(findings, envs)}, each run of {findings.label(agent)}"
        yield f"{subject} started from {start} with the same seed."
    if envs_by_start:
        yield "The steps of an earlier stage do not count towards those of a later one."


def _on_atari(findings: Findings, trained: pd.DataFrame) -> Iterator[str]:
    agents_by_wording: dict[str, dict[str, list[str]]] = {}
    for env, agent in trained[["env", "agent"]].drop_duplicates().itertuples(index=False):
        specs = findings.provenance.specs[env, agent] if (env, agent) in findings.provenance.imported_from else []
        if protocol := atari_protocol(specs[0]) if specs else findings.envs[env].atari.get(agent):
            agents_by_wording.setdefault(_protocol_text(protocol), {}).setdefault(env, []).append(agent)
    for wording, agents_by_env in agents_by_wording.items():
        envs_by_subject: dict[str, list[str]] = {}
        for env, agents in agents_by_env.items():
            is_everyone = set(agents) == set(trained.loc[trained["env"] == env, "agent"])
            subject = "each action" if is_everyone else f"each action of {join_labels(findings, agents)}"
            envs_by_subject.setdefault(subject, []).append(env)
        for subject, envs in envs_by_subject.items():
            yield f"On {join_labels(findings, envs)}, {subject} lasted {wording}."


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
    own = [
        (agent, spec)
        for (env, agent), specs in findings.provenance.specs.items()
        if env not in findings.games
        for spec in specs
    ]
    agents = [entry_of(findings, agent) for agent, spec in own if spec.capabilities.plays and spec.eval_every]
    specs = [spec for _, spec in own if spec.capabilities.plays and spec.eval_every]
    if specs:
        kinds = sorted({"deterministic" if spec.eval_deterministic else "stochastic" for spec in specs})
        episodes = count_phrase([spec.eval_episodes for spec in specs], f"{' or '.join(kinds)} episode")
        every = count_phrase([spec.eval_every for spec in specs], "step")
        whose = f" of {join_labels(findings, agents)}" if findings.provenance.script_versions else ""
        yield f"During training, the policy{whose} was evaluated every {every} for {episodes}."


def _on_curves(findings: Findings) -> Iterator[str]:
    if bands := [band for *_, band in each_band(findings.curves)]:
        kind = findings.analysis.band
        name = band_name(kind, bands)
        shown = {"ci": f"a pointwise {name}", "range": f"the range from the {name}"}.get(kind, name)
        yield f"Curves show the mean over runs, and bands show {shown}."
    if findings.analysis.smooth > 1:
        yield f"Each run's curves were smoothed by a trailing mean of {findings.analysis.smooth} logged points."
    if any(band.window is not None for *_, band in each_band(findings.curves)):
        yield f"Curves of training episodes show each run's mean in windows of 1/{WINDOWS} of its agent's shortest run."


def _on_games(findings: Findings) -> Iterator[str]:
    for name, game in findings.games.items():
        rounds = count_phrase([game.rounds["round"].max()], "round")
        seeds = count_phrase([game.rounds["seed"].nunique()], "seed")
        specs = {role: findings.provenance.specs.get((name, role), []) for role in game.roles}
        roles = join_names(with_algorithm(findings, role) + ("" if specs[role] else " (fixed)") for role in game.roles)
        yield (
            f"In the game {findings.label(name)}, the roles {roles} played {rounds} of self-play, with {seeds}, "
            f"using {_software(findings)}."
        )
        yield from on_team_roles(findings, name)
        steps = [spec.steps for own in specs.values() for spec in own if spec.steps]
        length = f" for {count_phrase(steps, 'environment step')}" if steps else ""
        yield f"In each round, a role that was not fixed trained{length} against {_OPPONENTS[game.method]}."
        yield f"Each pair of policies played {count_phrase([game.payoff['episodes'].max()], 'episode')} for its payoff."
