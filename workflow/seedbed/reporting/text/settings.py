"""The settings that agents trained with, as text, for the report's table and its methods."""

import json
from typing import Any, NamedTuple

from seedbed.config.spec import FROM_ENV, RunReference, RunSpec, is_from_env, is_import
from seedbed.reporting.text.wording import join_labels
from seedbed.stats.findings import Findings
from seedbed.variables import placeholder

NOT_SET = "none"
_EXACT_INTEGERS = 1e15


class SettingRow(NamedTuple):
    """One setting. An agent that does not have it has an empty text."""

    key: str
    texts: tuple[str, ...]
    differs: bool


class SettingsTable(NamedTuple):
    """The settings on the envs that `title` names. The rows on which agents differ come first."""

    title: str
    agents: list[str]
    rows: tuple[SettingRow, ...]


def setting_text(value: Any) -> str:
    """A value much as a config has it. Equal values get equal texts, whether typed as 1 or as 1.0."""
    if value is None:
        return NOT_SET
    if isinstance(value, bool):
        return json.dumps(value)
    if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_INTEGERS:
        return str(int(value))
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(setting_text, value))}]"
    if isinstance(value, dict):
        return _mapping_text(value)
    return str(value)


def _mapping_text(value: dict[str, Any]) -> str:
    if is_import(value) and "with" not in value:
        return str(value["import"])
    if is_from_env(value):
        return placeholder(value[FROM_ENV])
    if set(value) == {"path", "sha256"}:
        return str(value["path"])
    if RunReference.in_spec(value):
        return "an earlier run"
    return "{" + ", ".join(f"{key}: {setting_text(value[key])}" for key in sorted(value, key=str)) + "}"


def settings_tables(findings: Findings) -> list[SettingsTable]:
    """One table for all the envs on which the agents and their settings are the same."""
    specs = findings.provenance.specs
    envs_by_content: dict[tuple[tuple[str, ...], tuple[SettingRow, ...]], list[str]] = {}
    for env in findings.envs:
        agents = tuple(agent for agent in findings.agents if (env, agent) in specs)
        if agents:
            rows = _rows(findings, env, agents)
            envs_by_content.setdefault((agents, rows), []).append(env)
    return [
        SettingsTable(join_labels(findings, envs), list(map(findings.label, agents)), rows)
        for (agents, rows), envs in envs_by_content.items()
    ]


def _of_all_seeds(findings: Findings, specs: list[RunSpec]) -> dict[str, str]:
    texts_by_key: dict[str, list[str]] = {}
    for spec in specs:
        with findings.provenance.reading_code_of(spec):
            settings = spec.settings() | spec.minor_settings()
        for key, value in settings.items():
            texts_by_key.setdefault(key, []).append(setting_text(value))
    return {key: " / ".join(dict.fromkeys(texts)) for key, texts in texts_by_key.items()}


def _rows(findings: Findings, env: str, names: tuple[str, ...]) -> tuple[SettingRow, ...]:
    specs_by_agent = [findings.provenance.specs[env, name] for name in names]
    agents = [_of_all_seeds(findings, specs) for specs in specs_by_agent]
    if commits := findings.envs[env].commits:
        for name, settings in zip(names, agents, strict=True):
            settings["code"] = str(commits.get(name, "present"))
    minor = {key for specs in specs_by_agent for key in specs[0].minor_settings()}
    rows = []
    for key in dict.fromkeys(key for settings in agents for key in settings):
        algos = {settings["algo"] for settings in agents if key in settings}
        # That SAC has no `clip_range` is no difference. That one agent of the user's own algorithm leaves it out is.
        compared = {settings.get(key, "") for settings in agents if settings["algo"] in algos}
        differs = len(compared) > 1
        if differs or (compared != {NOT_SET} and key not in minor):
            rows.append(SettingRow(key, tuple(settings.get(key, "") for settings in agents), differs))
    return tuple(sorted(rows, key=lambda row: not row.differs))
