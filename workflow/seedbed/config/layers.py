"""Resolves an agent's settings on one env from every level that sets them."""

from dataclasses import replace
from typing import Any, NamedTuple

from seedbed.config import fixed, presets
from seedbed.config.algorithms.defaults import effective_params, without_defaults
from seedbed.config.algorithms.signatures import canonical_algo, check_param
from seedbed.config.atari.protocol import refuse_skipping_twice
from seedbed.config.engines import why_not_covered
from seedbed.config.schema.agents import AgentSettings
from seedbed.config.schema.common import DEFAULT_SEEDS
from seedbed.config.schema.envs import Env
from seedbed.config.spec import FIXED, RunSpec, is_from_env, is_import
from seedbed.config.validation import ConfigError, validate
from seedbed.config.zoo.entries import ZooEntry, zoo_entry

# VecNormalize's own, which specs leave out.
_NORMALIZE_GAMMA = 0.99


class Layer(NamedTuple):
    """The settings that one level of the config gives, as the user wrote them."""

    place: str
    settings: dict[str, Any]


class Resolved(NamedTuple):
    settings: AgentSettings
    # The preset that has given them defaults.
    preset: presets.Preset | None


def merge(base: dict[str, Any], over: dict[str, Any], null_removes: bool = True) -> dict[str, Any]:
    """Lays `over` on `base`, merging mappings key by key at any depth. With `null_removes`, a null unsets its key."""
    merged = dict(base)
    for key, value in over.items():
        if value is None and null_removes:
            merged.pop(key, None)
        elif _are_parts_of_one_call(merged.get(key), value):
            merged[key] = merge(merged[key], value, null_removes)
        elif _is_mergeable(value):
            inherited = merged[key] if _is_mergeable(merged.get(key)) else {}
            merged[key] = merge(inherited, value, null_removes)
        else:
            merged[key] = value
    return merged


def _are_parts_of_one_call(base: Any, over: Any) -> bool:
    """Whether one names an object and the other has only a `with`, as a sweep over one argument does."""
    if is_import(base):
        return isinstance(over, dict) and set(over) == {"with"}
    return is_import(over) and isinstance(base, dict) and set(base) == {"with"}


def _is_mergeable(value: Any) -> bool:
    """`{import: path}` and `{from_env: NAME}` stand for one object, so they are replaced as a whole."""
    return isinstance(value, dict) and "import" not in value and not is_from_env(value)


def resolve(layers: list[Layer], name: str, place: str, env: Env, warnings: list[str]) -> Resolved:
    """Merges `layers`, the least specific first, over the Zoo's entry and the env's preset. Adds to `warnings`."""
    own = _merged_settings(layers, place)
    algo = canonical_algo(own.algo or name, f"{place}.algo")
    if algo == FIXED:
        _check_fixed(layers, place)
    elif own.zoo:
        layers = [_zoo_layer(zoo_entry(own, algo, env, place, warnings), env), *layers]
    elif own.zoo_entry:
        raise ConfigError(f"{place}.zoo_entry: has no effect without `zoo: true`. Add that, or remove it.")
    settings = _merged_settings(layers, place)
    from_zoo = [wrapper for wrapper in settings.wrappers if wrapper not in own.wrappers]
    preset = presets.preset_for(env, settings, from_zoo, place)
    if preset:
        layers = [Layer(place, presets.agent_defaults(preset, settings, algo, env)), *layers]
        settings = _merged_settings(layers, place)

    settings.seeds = settings.seeds or DEFAULT_SEEDS
    if algo == FIXED:
        fixed.settle(settings, own.policy, place)
    else:
        _settle_training(settings, own, algo, layers)
    settings.algo = algo
    presets.add_wrappers(preset, settings, env, place)
    return Resolved(settings, preset)


def _check_fixed(layers: list[Layer], place: str) -> None:
    if place.startswith("games."):
        raise ConfigError(f"{place}.algo: a role that trains nothing has `fixed: true`, and its members in `initial`.")
    # The top level and the env may give a budget, which is meant for the other agents.
    agents_own = [layer for layer in layers if layer.place.startswith(place)]
    fixed.refuse_training_keys(_merged_settings(agents_own, place), place)


def _settle_training(settings: AgentSettings, own: AgentSettings, algo: str, layers: list[Layer]) -> None:
    """:param own: the settings without the Zoo's entry and the preset."""
    settings.params = {
        key: check_param(algo, key, value, _place_of_param(key, layers)) for key, value in settings.params.items()
    }
    default_policy = "MlpLstmPolicy" if algo == "recurrent_ppo" else "MlpPolicy"
    settings.policy = (settings.policy or default_policy).replace(":", ".")
    # As in the Zoo, the algorithm's gamma takes the place of one in the entry's `normalize`.
    if settings.normalize and settings.normalize.norm_reward and "gamma" in settings.params:
        settings.normalize.gamma = own.normalize.gamma if own.normalize else None
    # The Zoo's settings are now written out.
    settings.zoo = False
    settings.zoo_entry = None


def with_derived(settings: AgentSettings, place: str) -> AgentSettings:
    """Resolved settings with the defaults that follow other keys. A search varies those keys, so this comes last."""
    settings = settings.model_copy(deep=True)
    if settings.env_seeds is None:
        settings.env_seeds = "independent" if settings.n_envs > 1 else "sb3"
    if settings.normalize and settings.normalize.gamma is None:
        settings.normalize.gamma = (
            _agents_gamma(settings, place) if settings.normalize.norm_reward else _NORMALIZE_GAMMA
        )
    return settings


def _agents_gamma(settings: AgentSettings, place: str) -> float:
    assert settings.algo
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


def _place_of_param(key: str, layers: list[Layer]) -> str:
    """Where the most specific layer that sets a param has it."""
    setting_it = [layer for layer in layers if key in (layer.settings.get("params") or {})]
    return f"{setting_it[-1].place}.params.{key}"


def make_spec(settings: AgentSettings, env: Env, place: str) -> RunSpec:
    """Makes the spec for seed 0, before the store adds the hashes of files and code."""
    settings = with_derived(settings, place)
    assert settings.algo and settings.policy and settings.env_seeds
    evaluation = settings.evaluation
    stop = settings.stop
    spec = RunSpec(
        algo=settings.algo,
        steps=settings.steps,
        env_id=env.id,
        entry_point=env.entry_point,
        env_kwargs=env.kwargs | settings.env_kwargs,
        env_wrappers=env.wrappers,
        info=dict(env.info),
        own_process=env.own_process,
        env_seeds=settings.env_seeds,
        policy=settings.policy,
        params=without_defaults(settings.algo, settings.params),
        n_envs=settings.n_envs,
        vec_env=settings.vec_env,
        normalize=_normalize_arguments(settings),
        wrappers=settings.wrappers,
        vec_wrappers=settings.vec_wrappers,
        frame_stack=settings.frame_stack,
        noise=settings.noise.model_dump() if settings.noise else None,
        callbacks=settings.callbacks,
        log_interval=settings.log_interval,
        engine=settings.engine,
        device=settings.device,
        torch_threads=settings.torch_threads,
        eval_every=evaluation.every,
        eval_episodes=evaluation.episodes,
        eval_deterministic=evaluation.deterministic,
        eval_n_envs=evaluation.n_envs,
        eval_max_episode_steps=evaluation.max_episode_steps,
        stop_threshold=_stop_threshold(env, place) if stop.at_threshold else None,
        max_seconds=stop.max_seconds,
        code_version=[label for label in (env.code_version, settings.code_version) if label],
    )
    refuse_skipping_twice(spec, env, place)
    if spec.is_fixed:
        return replace(spec, steps=0, policy=fixed.policy_in_spec(settings))
    _check_budget(spec, place)
    if reason := why_not_covered(spec.engine, spec.algo):
        raise ConfigError(f"{place}.engine: {reason}")
    return spec


def _normalize_arguments(settings: AgentSettings) -> dict[str, Any] | None:
    if settings.normalize is None:
        return None
    arguments = settings.normalize.model_dump(exclude_defaults=True)
    if arguments["gamma"] == _NORMALIZE_GAMMA:
        del arguments["gamma"]
    return arguments


def _stop_threshold(env: Env, place: str) -> dict[str, Any]:
    name = env.id or env.entry_point
    if env.threshold is None:
        raise ConfigError(f"{place}: stop.at_threshold needs a threshold on {name}. Add `threshold: NUMBER` there.")
    if not env.threshold.tag.startswith("eval/"):
        raise ConfigError(
            f"{place}: stop.at_threshold is decided by evaluations, so the threshold of {name} needs a tag "
            f"under eval/, not {env.threshold.tag}."
        )
    return env.threshold.model_dump()


def _check_budget(spec: RunSpec, place: str) -> None:
    if spec.steps is not None:
        return
    if spec.max_seconds is None:
        raise ConfigError(f"{place}: has no budget. Add `steps: 1e5` at the top level, or `stop.max_seconds`.")
    if spec.algo in ("dqn", "qrdqn") or any(str(value).startswith("lin_") for value in spec.params.values()):
        raise ConfigError(f"{place}: needs `steps` beside max_seconds, because {spec.why_budget_matters()}.")
