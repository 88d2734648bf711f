"""Writes each env's `sweep` out as ordinary entries of `envs`, before anything else reads the config."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from seedbed.config.layers import Layer, merge
from seedbed.config.schema.envs import Env
from seedbed.config.schema.experiment import Config
from seedbed.config.secrets import Masker
from seedbed.config.sweeps import as_shown, combinations, nest, swept_name
from seedbed.config.validation import ConfigError, validate


@dataclass(frozen=True)
class SweptEnv:
    """Where an env lies in a sweep."""

    # The entry of `envs` that has the sweep.
    entry: str
    values: dict[str, Any]
    # The same without secrets, for names and tables.
    shown: dict[str, Any]


def swept_envs(config: Config, masker: Masker) -> dict[str, SweptEnv]:
    """The envs that sweeps make, by name."""
    found: dict[str, SweptEnv] = {}
    for entry, env in config.envs.items():
        if not env.sweep:
            continue
        place = f"envs.{entry}.sweep"
        for values, shown in zip(combinations(env.sweep), combinations(as_shown(env.sweep, masker)), strict=True):
            name = swept_name(entry, shown)
            if name in found or name in config.envs:
                raise ConfigError(f"{place}: makes {name} twice. Remove the repeated value or name.")
            found[name] = SweptEnv(entry, values, shown)
    return found


def expand_env_sweeps(raw: dict[str, Any], config: Config, swept: dict[str, SweptEnv]) -> dict[str, Any]:
    """The config as if the user had listed the `swept` envs, wherever it names their entries."""
    members: dict[str, list[str]] = {}
    for name, point in swept.items():
        members.setdefault(point.entry, []).append(name)
    envs: dict[str, Any] = {}
    for entry, keys in raw["envs"].items():
        if entry in members:
            envs |= {name: _env_keys(keys, swept[name]) for name in members[entry]}
        else:
            envs[entry] = keys
    analysis = dict(raw.get("analysis") or {})
    analysis["order"] = _with_members(config.analysis.order, members, also=list(config.agents))
    analysis["labels"] = _labels(config, swept) | analysis.get("labels", {})
    result = raw | {"envs": envs, "analysis": analysis}
    if isinstance(raw.get("agents"), dict):
        result["agents"] = {
            name: _agent_keys(keys or {}, config.agents[name].only, members) for name, keys in raw["agents"].items()
        }
    return result


def _env_keys(of_entry: dict[str, Any], point: SweptEnv) -> dict[str, Any]:
    keys = merge(of_entry, nest(point.values), null_removes=False)
    del keys["sweep"]
    if not any(map(keys.get, ("id", "entry_point", "team"))):
        keys["id"] = point.entry
    validate(Env, keys, f"envs.{point.entry}.sweep")
    return keys


def _with_members(names: list[str], members: dict[str, list[str]], also: list[str]) -> list[str]:
    """Each entry gives way to those of its envs that the list does not name. The names in `also` stay beside them."""
    named = set(names)
    result = []
    for name in dict.fromkeys(names):
        if name not in members or name in also:
            result.append(name)
        result += [member for member in members.get(name, []) if member not in named]
    return result


def _labels(config: Config, swept: dict[str, SweptEnv]) -> dict[str, dict[str, str]]:
    """An entry's label starts those of its envs."""
    labels = {}
    for name, point in swept.items():
        label = config.analysis.labels.get(point.entry)
        if label is not None:
            forms = label.model_dump(exclude_none=True)
            labels[name] = {form: swept_name(text, point.shown, separator=", ") for form, text in forms.items()}
    return labels


def _agent_keys(keys: dict[str, Any], only: list[str] | None, members: dict[str, list[str]]) -> dict[str, Any]:
    given = keys.get("per_env") or {}
    per_env = {name: settings for name, settings in given.items() if name not in members}
    for entry, names in members.items():
        if entry in given:
            per_env |= {name: merge(given[entry], given.get(name, {}), null_removes=False) for name in names}
    if only is not None:
        only = _with_members(only, members, also=[])
    return keys | {"only": only, "per_env": per_env}


def pooling_warnings(config: Config, swept: dict[str, SweptEnv]) -> Iterator[str]:
    """Warns where variants of one task outweigh the other tasks in the results across envs."""
    pooled = [name for name, env in config.envs.items() if env.score_range]
    weights = Counter(swept[name].entry if name in swept else name for name in pooled)
    for entry, weight in weights.items():
        if weight > min(weights.values()):
            yield (
                f"envs.{entry}.sweep: each of its envs counts as a task, so {entry} is {weight} of the {len(pooled)} "
                "envs in the results across envs. To leave it out of them, remove its score_range."
            )


def refuse_overridden_sweeps(point: SweptEnv, agents_layers: list[Layer]) -> None:
    """If an agent's own key took the place of a swept one, the env's name would misstate its runs."""
    for key in point.values:
        first, *rest = key.split(".")
        path = ["env_kwargs" if first == "kwargs" else first, *rest]
        # An agent's wrappers and code come on top of the env's, and its `team` is another setting.
        if first in ("wrappers", "code_version", "depends_on", "team"):
            continue
        for layer in agents_layers:
            if _sets(layer.settings, path):
                raise ConfigError(
                    f"{layer.place}.{'.'.join(path)}: replaces what envs.{point.entry}.sweep gives {key}, so these "
                    "runs would not have the value in their env's name. Remove one of the two."
                )


def _sets(settings: Any, path: list[str]) -> bool:
    for key in path:
        if not isinstance(settings, dict) or key not in settings:
            return False
        settings = settings[key]
    return True
