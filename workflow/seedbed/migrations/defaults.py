"""Finds the runs that a release's corrected defaults would replace, and the lines that keep them.

`config.resolved.yaml` has the settings of the stored runs, with the defaults of their time. Each key that differs from
the plan's, and that the config does not set, is tried with its old value. It counts if that brings stored runs back.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

import seedbed
from seedbed.config.experiment import Pairing, expand, merge_configs
from seedbed.config.resolved import as_yaml, load_resolved
from seedbed.config.sweeps import nest, swept_text
from seedbed.errors import DamagedFileError, UserError, some
from seedbed.plan.decisions import known_rounds
from seedbed.plan.plan import Plan, plan_experiment
from seedbed.results.folder import read_format

Key = tuple[str, ...]
# These say where settings apply, and are none themselves.
_STRUCTURE = {"only", "per_env", "sweep", "tune", "roles"}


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

    def describe(self) -> str:
        lines = [
            f"  {'.'.join(each.entry + each.key)}: {swept_text(each.old)} -> {swept_text(each.new)}"
            for each in self.changes
        ]
        return "\n".join(
            [
                f"{self.source}: Seedbed {seedbed.__version__} has other defaults than the stored runs had:",
                *lines,
                f"So {some(self.replaced, 3)} would train again. To keep them, add these keys to the config:\n",
                as_yaml(_as_config(self.changes)),
            ]
        )


def changed_defaults(plan: Plan) -> ChangedDefaults | None:
    """None if the experiment has run with this release, or if no stored run is at stake."""
    noted, file = read_format(plan.layout), plan.layout.resolved_config
    if (noted and noted.seedbed == seedbed.__version__) or not file.exists():
        return None
    try:
        old = load_resolved(file.read_bytes())
        changes = list(_differences(plan, old, load_resolved(plan.resolved_config)))
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise DamagedFileError(file, " ".join(str(error).split())) from None
    keys = list(dict.fromkeys(change.key for change in changes))
    planned = _begun(plan) if keys else set()

    def kept_by(chosen: list[Key]) -> set[tuple[str, str]] | None:
        """None if the config does not take these lines."""
        lines = _as_config([change for change in changes if change.key in chosen])
        try:
            experiment = expand(merge_configs([plan.experiment.raw, lines]), plan.experiment.source)
            return _begun(plan_experiment(experiment)) - planned
        except UserError:
            return None

    keys = [key for key in keys if kept_by([key]) is not None]
    kept = kept_by(keys) if keys else None
    if not kept:
        return None
    for key in list(keys):
        if kept_by([other for other in keys if other != key]) == kept:
            keys.remove(key)
    needed = [change for change in changes if change.key in keys]
    return ChangedDefaults(plan.experiment.source, needed, sorted(name for name, _ in kept))


def _begun(plan: Plan) -> set[tuple[str, str]]:
    """The name and the identity of each run, search and game of a plan that has stored work."""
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


def _differences(plan: Plan, old: dict[str, Any], new: dict[str, Any]) -> Iterator[ChangedDefault]:
    experiment, raw = plan.experiment, plan.experiment.raw

    def as_written(env: str) -> str:
        return experiment.swept_envs[env].entry if env in experiment.swept_envs else env

    # Each is an entry of the resolved config, and the same of the config as it was written.
    entries: list[tuple[Key, Key]] = [(("envs", name), ("envs", as_written(name))) for name in new["envs"]]
    entries += [(("games", name),) * 2 for name in new["games"]]
    entries += [(("games", role.env_name, "roles", role.agent_name),) * 2 for role in experiment.roles]
    found: dict[tuple[Key, Key], ChangedDefault] = {}
    for resolved, entry in entries:
        layers = [_at(raw, entry), raw, _at(raw, entry[:2])] if "roles" in entry else [_at(raw, entry)]
        for key, before, now in _changed_keys(_at(old, resolved), _at(new, resolved), layers):
            found[entry, key] = ChangedDefault(entry, key, before, now)

    tuned = {search.agent: nest(dict.fromkeys(search.design.space)) for search in plan.searches}
    by_entry: dict[tuple[str, Key], list[tuple[Pairing, Any, Any]]] = {}
    for pairing in experiment.pairings:
        env, agent = as_written(pairing.env_name), ("agents", pairing.entry)
        layers = [raw, _at(raw, ("envs", env)), _at(raw, agent), _at(raw, (*agent, "per_env", env))]
        layers += [nest(pairing.swept), tuned.get(pairing.agent_name)]
        for key, before, now in _changed_keys(_settings(old, pairing), _settings(new, pairing), layers):
            by_entry.setdefault((pairing.entry, key), []).append((pairing, before, now))
    for (name, key), changes in by_entry.items():
        count = sum(pairing.entry == name for pairing in experiment.pairings)
        is_uniform = len(changes) == count and all(before == changes[0][1] for _, before, _ in changes)
        for pairing, before, now in changes:
            entry = ("agents", name) if is_uniform else ("agents", name, "per_env", as_written(pairing.env_name))
            found[entry, key] = ChangedDefault(entry, key, before, now)
    yield from found.values()


def _settings(resolved: dict[str, Any], pairing: Pairing) -> dict[str, Any] | None:
    entry = _at(resolved, ("agents", pairing.agent_name))
    if not entry or pairing.env_name not in entry["only"]:
        return None
    return entry | entry["per_env"].get(pairing.env_name, {})


def _changed_keys(old: Any, new: Any, layers: list[Any], within: Key = ()) -> Iterator[tuple[Key, Any, Any]]:
    """Each key that has another value now and that no layer of the config sets, with both values."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return
    for name, value in new.items():
        key = (*within, name)
        if isinstance(value, dict) and isinstance(old.get(name), dict) and key[0] not in _STRUCTURE:
            yield from _changed_keys(old[name], value, layers, key)
        elif old.get(name) != value and key[0] not in _STRUCTURE and not any(_sets(layer, key) for layer in layers):
            yield key, old.get(name), value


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
