"""Resolves an agent's settings on one env from every level that sets them."""

from typing import Any, NamedTuple

from seedbed.config import presets
from seedbed.config.algorithms.ancestry import source_as_of
from seedbed.config.algorithms.defaults import effective_params
from seedbed.config.algorithms.signatures import canonical_algo
from seedbed.config.atari.protocol import refuse_skipping_twice
from seedbed.config.batched import check_batched
from seedbed.config.schema.agents import AgentSettings, EarlierCode
from seedbed.config.schema.common import DEFAULT_SEEDS
from seedbed.config.schema.envs import Env
from seedbed.config.spec import RunSpec, called_paths, is_from_env, is_import
from seedbed.config.teams import check_team
from seedbed.config.validation import ConfigError, validate
from seedbed.config.zoo.entries import ZooEntry, zoo_entry
from seedbed.errors import UserError
from seedbed.runners.interface import Runner
from seedbed.runners.registry import named_runners, runner_for
from seedbed.usercode.commits import Commit, read_commit

# VecNormalize's own, which specs leave out.
NORMALIZE_GAMMA = 0.99


class Layer(NamedTuple):
    """The settings that one level of the config gives, as the user wrote them."""

    place: str
    settings: dict[str, Any]


class Resolved(NamedTuple):
    settings: AgentSettings
    # The preset that has given them defaults.
    preset: presets.Preset | None
    commit: Commit | None = None


def merge(base: dict[str, Any], over: dict[str, Any], null_removes: bool = True) -> dict[str, Any]:
    """Merges two mappings key by key, at any depth, into a new one.

    :param over: wins where both have a key.
    :param null_removes: whether a null in `over` removes its key, rather than being its value.
    """
    merged = dict(base)
    for key, value in over.items():
        if value is None and null_removes:
            merged.pop(key, None)
        elif _are_parts_of_one_call(merged.get(key), value):
            merged[key] = merge(merged[key], value, null_removes)
        elif is_mergeable(value):
            inherited = merged[key] if is_mergeable(merged.get(key)) else {}
            merged[key] = merge(inherited, value, null_removes)
        else:
            merged[key] = value
    return merged


def _are_parts_of_one_call(base: Any, over: Any) -> bool:
    """Whether one names an object and the other has only a `with`, as a sweep over one argument does."""
    if is_import(base):
        return isinstance(over, dict) and set(over) == {"with"}
    return is_import(over) and isinstance(base, dict) and set(base) == {"with"}


def is_mergeable(value: Any) -> bool:
    """`{import: path}` and `{from_env: NAME}` stand for one object, so they are replaced as a whole."""
    return isinstance(value, dict) and "import" not in value and not is_from_env(value)


def resolve(layers: list[Layer], name: str, place: str, env: Env, warnings: list[str]) -> Resolved:
    """Merges an agent's layers over the Zoo's entry and the env's preset.

    :param layers: the least specific first.
    :param name: the agent's, which is its algorithm unless a layer names one.
    :param place: the agent's place in the config, for messages.
    :param warnings: gets one if the Zoo has no entry for the env itself.
    """
    own = _merged_settings(layers, place)
    if own.code is None:
        return _resolve(own, layers, name, place, env, warnings)
    if place.startswith("games."):
        raise ConfigError(f"{place}.code: both roles play in one process, so they have the same code. Remove it.")
    try:
        commit = read_commit(own.code.git)
    except UserError as error:
        raise ConfigError(f"{place}.code.git: {error}") from None
    with source_as_of(commit.id, but=called_paths(env.wrappers)):
        resolved = _resolve(own, layers, name, place, env, warnings)
    resolved.settings.code = EarlierCode(git=commit.id)  # A branch moves.
    return resolved._replace(commit=commit)


def _resolve(own: AgentSettings, layers: list[Layer], name: str, place: str, env: Env, warnings: list[str]) -> Resolved:
    # A key with the name of a runner chooses it.
    chosen = [key for key in own.runner_keys if key in named_runners()]
    algo = canonical_algo(own.algo or next(iter(chosen), name), f"{place}.algo", named_runners())
    runner = runner_for(algo)
    _check_keys(own, layers, algo, place)
    if own.zoo:
        layers = [_zoo_layer(zoo_entry(own, algo, env, place, warnings), env), *layers]
    elif own.zoo_entry:
        raise ConfigError(f"{place}.zoo_entry: has no effect without `zoo: true`. Add that, or remove it.")
    settings = _merged_settings(layers, place)
    from_zoo = [wrapper for wrapper in settings.wrappers if wrapper not in own.wrappers]
    preset = presets.preset_for(env, settings, from_zoo, place) if runner.takes("wrappers") else None
    if preset:
        layers = [Layer(place, presets.agent_defaults(preset, settings, algo, env)), *layers]
        settings = _merged_settings(layers, place)

    settings.seeds = settings.seeds or DEFAULT_SEEDS
    settings.algo = algo
    defaults = AgentSettings()
    for key in _unused_keys(runner):
        setattr(settings, key, getattr(defaults, key))
    if env.batched and runner.takes("env_seeds"):
        if settings.env_seeds == "sb3":
            raise ConfigError(
                f"{place}.env_seeds: a batched env takes one seed for all its copies, so with `sb3` neighbouring runs "
                "would share episodes. Remove it."
            )
        settings.env_seeds = "independent"
    runner.resolve(settings, own, layers, place)
    if runner.takes("wrappers"):
        presets.add_wrappers(preset, settings, env, place)
    return Resolved(settings, preset)


def _unused_keys(runner: Runner[Any]) -> list[str]:
    return [key for key in AgentSettings.model_fields if not runner.takes(key)]


def _check_keys(own: AgentSettings, layers: list[Layer], algo: str, place: str) -> None:
    """Holds an agent's keys against those that its runner takes."""
    runner = runner_for(algo)
    if place.startswith("games.") and not runner.trains_roles:
        raise ConfigError(
            f"{place}.algo: {algo} cannot train a role. One that trains nothing has `fixed: true`, and its members "
            "in `initial`."
        )
    refused = [key for key in own.runner_keys if key not in runner.own_keys.model_fields]
    if unused := _unused_keys(runner):
        # The top level and the env may give keys that are meant for other agents.
        given = _merged_settings([layer for layer in layers if layer.place.startswith(place)], place)
        # For a runner without keys of its own, `config.resolved.yaml` lists every key at its default, and `env_seeds`
        # as it was derived.
        defaults = AgentSettings(env_seeds=None if runner.own_keys.model_fields else given.env_seeds)
        refused += [key for key in unused if getattr(given, key) != getattr(defaults, key)]
    if refused:
        raise ConfigError(f"{place}.{refused[0]}: {runner.why_refused(refused[0], algo)}")
    validate(runner.own_keys, own.runner_keys, place)


def with_derived(settings: AgentSettings, place: str) -> AgentSettings:
    """Fills in the defaults that follow from other keys. A search varies those keys, so this comes last.

    :param place: its key path in the config, which starts an error's message.
    """
    settings = settings.model_copy(deep=True)
    if settings.env_seeds is None:
        settings.env_seeds = "independent" if settings.n_envs > 1 else "sb3"
    if settings.normalize and settings.normalize.gamma is None:
        settings.normalize.gamma = _agents_gamma(settings, place) if settings.normalize.norm_reward else NORMALIZE_GAMMA
    return settings


def _agents_gamma(settings: AgentSettings, place: str) -> float:
    assert settings.algo
    with source_as_of(settings.code.git if settings.code else None):
        gamma = effective_params(settings.algo, settings.params).get("gamma")
    if not isinstance(gamma, int | float):
        raise ConfigError(
            f"{place}.normalize: needs the agent's gamma, which neither the config nor the source of {settings.algo} "
            "shows as a number. Add `normalize: {gamma: NUMBER}`."
        )
    return float(gamma)


def _merged_settings(layers: list[Layer], place: str) -> AgentSettings:
    merged: dict[str, Any] = {}
    for layer in layers:
        merged = merge(merged, layer.settings)
    return validate(AgentSettings, merged, place)


def _zoo_layer(entry: ZooEntry, env: Env) -> Layer:
    tuned = dict(entry.settings)
    validate(AgentSettings, tuned, entry.place)
    # An agent's arguments for the env replace the env's own, but the Zoo's must not.
    arguments = tuned.get("env_kwargs") or {}
    tuned["env_kwargs"] = {key: value for key, value in arguments.items() if key not in env.kwargs}
    return Layer(entry.place, tuned)


def make_spec(settings: AgentSettings, env: Env, place: str) -> RunSpec:
    """Makes the spec for seed 0, before the store adds the hashes of files and code."""
    settings = with_derived(settings, place)
    assert settings.algo
    runner = runner_for(settings.algo)
    evaluation = settings.evaluation
    stop = settings.stop
    spec = runner.spec_class(
        algo=settings.algo,
        steps=settings.steps,
        **env_fields(settings, env),
        wrappers=settings.wrappers,
        device=settings.device,
        torch_threads=settings.torch_threads,
        eval_every=evaluation.every,
        eval_episodes=evaluation.episodes,
        eval_deterministic=evaluation.deterministic,
        stop_threshold=_stop_threshold(env, place) if stop.at_threshold else None,
        max_seconds=stop.max_seconds,
        code_version=[label for label in (env.code_version, settings.code_version) if label],
    )
    with source_as_of(settings.code.git if settings.code else None, but=called_paths(env.wrappers)):
        spec = runner.complete_spec(spec, settings, place)
        refuse_skipping_twice(spec, env, place)
    if env.batched and settings.vec_env == "subprocess":
        raise ConfigError(f"{place}.vec_env: a batched env steps its copies by itself. Remove `vec_env: subprocess`.")
    check_batched(spec, place)
    check_team(settings, env, place)
    if spec.steps is None and spec.max_seconds is None:
        raise ConfigError(f"{place}: has no budget. Add `steps: 1e5` at the top level, or `stop.max_seconds`.")
    return spec


def env_fields(settings: AgentSettings, env: Env) -> dict[str, Any]:
    """The fields of a spec that decide which episodes a final evaluation plays."""
    fields = {
        "env_id": env.id,
        "entry_point": env.entry_point,
        "env_kwargs": env.kwargs | settings.env_kwargs,
        "env_wrappers": env.wrappers,
        "info": dict(env.info),
        "own_process": env.own_process,
        "eval_n_envs": settings.evaluation.n_envs,
        "eval_max_episode_steps": settings.evaluation.max_episode_steps,
    }
    # These fields name the stored evaluations of a script's policy, so a new one stays out at its default.
    if env.batched:
        fields["batched"] = True
    if env.team:
        fields |= {"team": env.team, "team_return": env.team_return}
    if settings.team.ids:
        fields["team_ids"] = True
    return fields


def _stop_threshold(env: Env, place: str) -> dict[str, Any]:
    name = env.source
    if env.threshold is None:
        raise ConfigError(f"{place}: stop.at_threshold needs a threshold on {name}. Add `threshold: NUMBER` there.")
    if not env.threshold.tag.startswith("eval/"):
        raise ConfigError(
            f"{place}: stop.at_threshold is decided by evaluations, so the threshold of {name} needs a tag "
            f"under eval/, not {env.threshold.tag}."
        )
    return env.threshold.model_dump()
