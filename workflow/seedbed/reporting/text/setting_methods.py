"""The methods' sentences on each agent's algorithm and hyperparameters."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from seedbed.config.schema.agents import Noise
from seedbed.config.spec import RunSpec
from seedbed.reporting.text.setting_words import (
    alternatives,
    is_group,
    setting_phrase,
    setting_with_article,
    value_words,
)
from seedbed.reporting.text.settings import setting_text
from seedbed.reporting.text.wording import entry_of, join_labels, join_names
from seedbed.stats.findings import Findings

_MOST_SENTENCES = 12
_MOST_VALUES = 8
_SEE_TABLE = "the table of settings"


class _User(NamedTuple):
    """An entry of `agents` that has a setting. `envs` is empty if it has it wherever it runs."""

    entry: str
    envs: tuple[str, ...]


def with_algorithm(findings: Findings, entry: str) -> str:
    """The agent's name, and its algorithm in brackets unless the name is just that."""
    name = findings.label(entry)
    specs = [spec for own in _specs_by_entry(findings).get(entry, {}).values() for spec in own]
    algorithms = " or ".join(dict.fromkeys(_algorithm_name(findings, spec) for spec in specs))
    if not specs or _letters(name) == _letters(algorithms):
        return name
    return f"{name} ({algorithms})"


def _algorithm_name(findings: Findings, spec: RunSpec) -> str:
    with findings.provenance.reading_code_of(spec):
        return spec.algorithm_name()


def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).lower()


def _specs_by_entry(findings: Findings) -> dict[str, dict[str, list[RunSpec]]]:
    """The specs of the agents that train, by entry of `agents` and env. A sweep has several."""
    found: dict[str, dict[str, list[RunSpec]]] = {}
    for (env, agent), specs in findings.provenance.specs.items():
        if specs[0].capabilities.trains:
            found.setdefault(entry_of(findings, agent), {}).setdefault(env, []).extend(specs)
    return found


def on_settings(findings: Findings) -> Iterator[str]:
    """Each setting that is off its default is said once, with all the agents that have it."""
    specs = _specs_by_entry(findings)
    if not specs:
        return
    users_by_phrase: dict[str, list[_User]] = {}
    ablations = {entry_of(findings, agent) for agent in findings.sets.ablations}
    full_agents = {entry: specs_by_env for entry, specs_by_env in specs.items() if entry not in ablations}
    for entry, specs_by_env in full_agents.items():
        for phrase, envs in _envs_by_phrase(findings, specs_by_env).items():
            users_by_phrase.setdefault(phrase, []).append(_User(entry, envs))
    phrases_by_users: dict[tuple[_User, ...], list[str]] = {}
    for phrase, users in sorted(users_by_phrase.items(), key=lambda item: -len(item[1])):
        phrases_by_users.setdefault(tuple(users), []).append(phrase)
    sweeps = [*_on_sweeps(findings), *_on_ablations(findings)]
    if len(phrases_by_users) > _MOST_SENTENCES:
        yield f"Each agent's hyperparameters are in {_SEE_TABLE}."
        yield from sweeps
        return
    for having, phrases in phrases_by_users.items():
        yield f"For {_subject(findings, having, len(specs))}, we used {join_names(phrases, most=len(phrases))}."
    yield from sweeps
    which = "All other" if phrases_by_users or sweeps else "All"
    all_specs = [spec for by_env in specs.values() for own in by_env.values() for spec in own]
    libraries = {spec.library for spec in all_specs if not spec.program_words()}
    states = []
    if libraries:
        library, *others = libraries
        states.append(f"had {library}'s defaults" if library and not others else "had their defaults")
    if any(spec.program_words() for spec in all_specs):
        states.append("were as the script and its files set them")
    yield f"{which} hyperparameters {' or, for a script, '.join(states)}."


def _subject(findings: Findings, users: tuple[_User, ...], entries: int) -> str:
    entries_by_envs: dict[tuple[str, ...], list[str]] = {}
    for user in users:
        entries_by_envs.setdefault(user.envs, []).append(user.entry)
    parts = []
    for envs, own in entries_by_envs.items():
        names = "all trained agents" if len(own) == entries > 2 else join_names(map(findings.label, own), most=len(own))
        parts.append(f"{names} on {join_labels(findings, envs)}" if envs else names)
    return ", and for ".join(parts)


def _envs_by_phrase(findings: Findings, specs_by_env: dict[str, list[RunSpec]]) -> dict[str, tuple[str, ...]]:
    """The settings that all of an entry's variants have on an env, with those envs unless they are all of its envs."""
    found: dict[str, list[str]] = {}
    for env, specs in specs_by_env.items():
        first, *others = (_phrases(findings, spec) for spec in specs)
        for phrase in first:
            if all(phrase in phrases for phrases in others):
                found.setdefault(phrase, []).append(env)
    return {phrase: () if len(envs) == len(specs_by_env) else tuple(envs) for phrase, envs in found.items()}


def _phrases(findings: Findings, spec: RunSpec) -> list[str]:
    """The settings in which a run differs from its algorithm's defaults."""
    with findings.provenance.reading_code_of(spec):
        changed = spec.changed_settings()
    if command := changed.pop("command", None):
        # What a script's flag means is not known, so it keeps its name.
        flags = [f"{key.removeprefix('params.')} = {setting_text(value)}" for key, value in changed.items()]
        return [f"the command “{command}”", *flags]
    given_noise = changed.pop("noise", None)
    phrases = [setting_phrase(*setting) for key, value in changed.items() for setting in _flattened(key, value)]
    if given_noise is not None:
        noise = Noise(**given_noise)
        kind = "Gaussian" if noise.type == "normal" else "Ornstein–Uhlenbeck"
        phrases.append(f"{kind} action noise with a standard deviation of {value_words(noise.std)}")
    if spec.stop_threshold:
        phrases.append("early stopping at the environment's threshold")
    return phrases


def _flattened(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and is_group(value):
        for name, item in value.items():
            yield from _flattened(f"{key}.{name}", item)
    else:
        yield key, value


def _on_sweeps(findings: Findings) -> Iterator[str]:
    values_by_entry: dict[str, dict[str, dict[str, None]]] = {}
    for point in findings.sweep_points.values():
        for key, text in point.values.items():
            values_by_entry.setdefault(point.entry, {}).setdefault(key, {})[text] = None
    entries_by_text: dict[str, list[str]] = {}
    for entry, values_by_key in values_by_entry.items():
        keys = [f"{setting_with_article(key)} ({_swept_words(list(texts))})" for key, texts in values_by_key.items()]
        text = join_names(keys, most=len(keys)) + (", in every combination" if len(keys) > 1 else "")
        entries_by_text.setdefault(text, []).append(entry)
    for text, entries in entries_by_text.items():
        yield f"For {join_labels(findings, entries)}, we varied {text}."


def _on_ablations(findings: Findings) -> Iterator[str]:
    by_entry = {entry_of(findings, agent): ablation for agent, ablation in findings.sets.ablations.items()}
    for entry, ablation in by_entry.items():
        changes = [
            f"{setting_with_article(key)} " + ("unset" if value is None else f"set to {value_words(value)}")
            for key, value in ablation.changes.items()
        ]
        full = findings.label(entry_of(findings, ablation.full_agent))
        tuned = ", and with the settings that were tuned for the full agent" if ablation.is_tuned else ""
        yield f"The ablation {findings.label(entry)} is {full} with {join_names(changes, most=len(changes))}{tuned}."


def _swept_words(texts: list[str]) -> str:
    if len(texts) > _MOST_VALUES:
        return f"{len(texts)} values, given in {_SEE_TABLE}"
    return alternatives([_swept_value(text) for text in texts])


def _swept_value(text: str) -> Any:
    """The value that `swept_text` made this text of."""
    try:
        return json.loads(text)
    except ValueError:
        return text
