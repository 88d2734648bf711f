"""Finds the runs that a release's corrected defaults would replace, and the lines that keep them.

`config.resolved.yaml` has the settings of the stored runs, with the defaults of their time. Each key that differs from
the plan's, and that the config does not set, is tried with its old value. It counts if that brings stored runs back.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

import seedbed
from seedbed.config.experiment import Pairing, expand, merge_configs
from seedbed.config.layers import merge
from seedbed.config.presets import preset_of_id
from seedbed.config.resolved import as_yaml, load_resolved
from seedbed.config.schema.common import BudgetKeys
from seedbed.config.sweeps import nest, swept_text
from seedbed.errors import DamagedFileError, UserError, truncated_list
from seedbed.plan.decisions import known_rounds
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.results.folder import read_format

Key = tuple[str, ...]
# The name and the identity of each run, search and game that has stored work.
Work = set[tuple[str, str]]
# These say where settings apply, and are none themselves.
_STRUCTURE = {"only", "per_env", "sweep", "ablate", "tune", "roles"}


@dataclass(frozen=True)
class ChangedDefault:
    # The entry of the config that takes the line, and the key within it.
    entry: Key
    key: Key
    old: Any
    new: Any


@dataclass(frozen=True)
class ChangedDefaults:
    source: str
    changes: list[ChangedDefault]
    # The runs, searches and games that would start again.
    replaced: list[str]
    # Those of them that the lines do not keep.
    not_kept: list[str]

    def describe(self) -> str:
        text = [f"{self.source}: Seedbed {seedbed.__version__} has other defaults than the stored runs had:"]
        for each in self.changes:
            text.append(f"  {'.'.join(each.entry + each.key)}: {_shown(each.old)} -> {_shown(each.new)}")
        text.append(
            f"So {truncated_list(self.replaced, 3)} would train again. To keep them, add these keys to the config:\n"
        )
        text.append(as_yaml(_as_config(self.changes)))
        if self.not_kept:
            text.append(
                f"For {truncated_list(self.not_kept, 3)}, put them into the `sweep`, whose values override them."
            )
        return "\n".join(text)


class _Subject(NamedTuple):
    """An env, a game, a role or an agent on an env, with its settings then and now."""

    # The entries of the config that could take a line for it, the widest first.
    entries: list[Key]
    # Its own entry in the resolved config.
    resolved: Key
    old: dict[str, Any] | None
    changed: dict[Key, tuple[Any, Any]]


def changed_defaults(plan: Plan) -> ChangedDefaults | None:
    """None if the experiment has run with this release, or if no stored run is at stake."""
    recorded, file = read_format(plan.layout), plan.layout.resolved_config
    if (recorded and recorded.seedbed == seedbed.__version__) or not file.exists():
        return None
    resolved = load_resolved(plan.resolved_config)
    try:
        subjects = list(_subjects(plan, _as_meant(load_resolved(file.read_bytes())), resolved))
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise DamagedFileError(file, " ".join(str(error).split())) from None
    changes = _widest_lines(subjects)
    if not changes:
        return None
    planned = _begun(plan)

    def regained(config: dict[str, Any]) -> Work | None:
        """None if the config is refused."""
        try:
            return _begun(plan_experiment(expand(config, plan.experiment.source))) - planned
        except UserError:
            return None

    def kept_by(keys: list[Key]) -> Work | None:
        lines = _as_config([change for change in changes if change.key in keys])
        return regained(merge_configs([plan.experiment.raw, lines]))

    def effect_of(keys: list[Key]) -> tuple[Work, Work]:
        """What their lines keep, and what their old values would if no sweep overrode them."""
        kept = kept_by(keys) or set()
        return kept, kept | (regained(_with_old_values(resolved, subjects, keys)) or set())

    keys = [key for key in dict.fromkeys(change.key for change in changes) if kept_by([key]) is not None]
    kept, at_stake = effect_of(keys)
    if not at_stake:
        return None
    # An env's keys come first and go last, since one of them may stand for several of each agent.
    for key in keys[::-1]:
        others = [other for other in keys if other != key]
        if effect_of(others) == (kept, at_stake):
            keys = others
    needed = [change for change in changes if change.key in keys]
    return ChangedDefaults(plan.experiment.source, needed, _names(at_stake), _names(at_stake - kept))


def _as_meant(old: dict[str, Any]) -> dict[str, Any]:
    """Writes out what the releases of 0.1.0 had no word for."""
    roles = [role for game in old["games"].values() for role in game["roles"].values()]
    for settings in [*old["agents"].values(), *roles]:
        settings.setdefault("env_seeds", "sb3")
    for env in old["envs"].values():
        if preset_of_id(env["id"]):
            env["preset"] = env.get("preset") or "none"
    return old


def _names(work: Work) -> list[str]:
    return sorted({name for name, _ in work})


def _shown(value: Any) -> str:
    return "default" if value is None else swept_text(value)


def _begun(plan: Plan) -> Work:
    found = set()
    for run in plan.trained_so_far():
        if not plan.needs_training(run) or run.stored.checkpoint_step():
            found.add((run.name.key, run.stored.fingerprint))
    for search in plan.searches:
        if known_rounds(search, plan.layout.folder):
            found.add((search.title, search.settings_digest()))
    for game in plan.games:
        slots = [slot for each in known_rounds(game, plan.layout.folder) for slot in each.filled.values()]
        if game.published_record(plan.layout) or any(slot.run.segments.exists() for slot in slots):
            found.add((game.key, game.settings_digest()))
    return found


def _subjects(plan: Plan, old: dict[str, Any], new: dict[str, Any]) -> Iterator[_Subject]:
    experiment, raw = plan.experiment, plan.experiment.raw

    def as_written(env: str) -> Key:
        return ("envs", experiment.swept_envs[env].entry if env in experiment.swept_envs else env)

    def subject(entries: list[Key], resolved: Key, also_set_in: list[Key]) -> _Subject:
        layers = [_at(raw, entry) for entry in [*entries, *also_set_in]]
        before = _at(old, resolved)
        return _Subject(entries, resolved, before, dict(_changed_keys(before, _at(new, resolved), layers)))

    for name in new["envs"]:
        yield subject([as_written(name)], ("envs", name), [])
    for name in new["games"]:
        yield subject([("games", name)], ("games", name), [])
    for role in experiment.roles:
        entry = ("games", role.env_name, "roles", role.agent_name)
        yield subject([(), entry], entry, [entry[:2]])

    searches = {(each.template.options.env, search.agent): search for search in plan.searches for each in search.envs}
    for pairing in experiment.pairings:
        env, agent = as_written(pairing.env_name), ("agents", pairing.entry)
        entries = [(), agent, (*agent, "per_env", env[1])]
        layers = [*(_at(raw, entry) for entry in [*entries, env]), nest(pairing.swept)]
        layers.append(nest(pairing.ablation.changes if pairing.ablation else {}))
        before = _settings(old, pairing)
        if search := searches.get((pairing.env_name, pairing.agent_name)):
            layers.append(nest(dict.fromkeys(search.design.space)))
        changed = dict(_changed_keys(before, _settings(new, pairing), layers))
        # The old settings may be the winner's. A search that is still found needs no line from them.
        if search and known_rounds(search, plan.layout.folder):
            changed = {}
        yield _Subject(entries, ("agents", pairing.agent_name, "per_env", pairing.env_name), before, changed)


def _widest_lines(subjects: list[_Subject]) -> list[ChangedDefault]:
    """Puts each line in the widest entry whose subjects all had that value."""
    had: dict[tuple[Key, Key], list[Any]] = {}
    found: dict[tuple[Key, Key], ChangedDefault] = {}
    for subject in subjects:
        for key, (before, now) in subject.changed.items():
            for entry in subject.entries:
                if entry == () and key[0] not in BudgetKeys.model_fields:
                    continue
                if (entry, key) not in had:
                    had[entry, key] = [_at(other.old, key) for other in subjects if entry in other.entries]
                if entry == subject.entries[-1] or all(value == before for value in had[entry, key]):
                    found.setdefault((entry, key), ChangedDefault(entry, key, before, now))
                    break
    return list(found.values())


def _with_old_values(resolved: dict[str, Any], subjects: list[_Subject], keys: list[Key]) -> dict[str, Any]:
    changes = [
        ChangedDefault(subject.resolved, key, *values)
        for subject in subjects
        for key, values in subject.changed.items()
        if key in keys
    ]
    return merge(resolved, _as_config(changes), null_removes=False)


def _settings(resolved: dict[str, Any], pairing: Pairing) -> dict[str, Any] | None:
    entry = _at(resolved, ("agents", pairing.agent_name))
    if not entry or pairing.env_name not in entry["only"]:
        return None
    return entry | entry["per_env"].get(pairing.env_name, {})


def _changed_keys(old: Any, new: Any, layers: list[Any], within: Key = ()) -> Iterator[tuple[Key, tuple[Any, Any]]]:
    """Each key that has another value now and that no layer of the config sets, with both values."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return
    for name, value in new.items():
        key = (*within, name)
        if isinstance(value, dict) and isinstance(old.get(name), dict) and key[0] not in _STRUCTURE:
            yield from _changed_keys(old[name], value, layers, key)
        elif old.get(name) != value and key[0] not in _STRUCTURE and not any(_sets(layer, key) for layer in layers):
            yield key, (old.get(name), value)


def _at(config: Any, key: Key) -> Any:
    for name in key:
        config = config.get(name) if isinstance(config, dict) else None
    return config


def _sets(layer: Any, key: Key) -> bool:
    holder = _at(layer, key[:-1])
    return isinstance(holder, dict) and key[-1] in holder


def _as_config(changes: list[ChangedDefault]) -> dict[str, Any]:
    config: dict[str, Any] = {}
    for change in changes:
        holder = config
        for name in change.entry + change.key[:-1]:
            holder = holder.setdefault(name, {})
        holder[change.key[-1]] = change.old
    return config
