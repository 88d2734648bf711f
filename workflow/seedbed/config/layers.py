"""Resolves an agent's settings on one env from every level that sets them."""

from typing import Any, NamedTuple

from seedbed.config.algorithms import canonical_algo, check_params
from seedbed.config.defaults import without_defaults
from seedbed.config.models import AgentSettings, Env
from seedbed.config.spec import RunSpec
from seedbed.config.validation import ConfigError, validate
from seedbed.config.zoo import zoo_file, zoo_settings
from seedbed.engines.registry import why_not_covered

DEFAULT_SEEDS = [0, 1, 2, 3, 4]


class Layer(NamedTuple):
    """The settings that one level of the config gives, as the user wrote them."""

    place: str
    settings: dict[str, Any]


def merge(base: dict[str, Any], over: dict[str, Any], null_removes: bool = True) -> dict[str, Any]:
    result = dict(base)
    for key, value in over.items():
        if value is None and null_removes:
            result.pop(key, None)
        elif isinstance(value, dict) and "import" not in value:
            inherited = result.get(key)
            mergeable = isinstance(inherited, dict) and "import" not in inherited
            result[key] = merge(inherited if mergeable else {}, value, null_removes)  # type: ignore[arg-type]
        else:
            result[key] = value
    return result


def _merge_all(layers: list[Layer]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for _, layer in layers:
        merged = merge(merged, layer)
    return merged


def resolve(layers: list[Layer], name: str, place: str, env: Env, warnings: list[str]) -> AgentSettings:
    """Merges `layers`, the least specific first, over the Zoo's entry if they ask for one."""
    own = validate(AgentSettings, _merge_all(layers), place)
    algo = canonical_algo(own.algo or name, f"{place}.algo")
    if own.zoo:
        path = zoo_file(own.zoo, algo, place)
        tuned, warning = zoo_settings(path, env.id or env.entry_point or "", own.zoo_entry, place)
        validate(AgentSettings, tuned, f"{place}.zoo: {path}")
        tuned["env_kwargs"] = {k: v for k, v in tuned.get("env_kwargs", {}).items() if k not in env.kwargs}
        layers = [Layer(f"{place}.zoo: {path}", tuned), *layers]
        warnings += [warning] if warning else []
    elif own.zoo_entry:
        raise ConfigError(f"{place}.zoo_entry: has no effect without `zoo: true`. Add that, or remove it.")

    settings = validate(AgentSettings, _merge_all(layers), place)
    params: dict[str, Any] = {}
    for key, value in settings.params.items():
        origin = next(where for where, layer in reversed(layers) if key in (layer.get("params") or {}))
        params |= check_params(algo, {key: value}, f"{origin}.params")
    settings.algo, settings.params = algo, params
    settings.policy = (settings.policy or ("MlpLstmPolicy" if algo == "recurrent_ppo" else "MlpPolicy")).replace(
        ":", "."
    )
    settings.seeds = settings.seeds or DEFAULT_SEEDS
    settings.zoo, settings.zoo_entry = False, None
    return settings


def make_spec(settings: AgentSettings, env: Env, place: str) -> RunSpec:
    """The spec for seed 0, before the store adds the hashes of files and code."""
    assert settings.algo and settings.policy
    evaluation, stop = settings.evaluation, settings.stop
    spec = RunSpec(
        algo=settings.algo,
        steps=settings.steps,
        env_id=env.id,
        entry_point=env.entry_point,
        env_kwargs=env.kwargs | settings.env_kwargs,
        env_wrappers=env.wrappers,
        info=dict(env.info),
        policy=settings.policy,
        params=without_defaults(settings.algo, settings.params),
        n_envs=settings.n_envs,
        vec_env=settings.vec_env,
        normalize=settings.normalize.model_dump(exclude_defaults=True) if settings.normalize else None,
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
    _check_budget(spec, place)
    if reason := why_not_covered(spec.engine, spec.algo):
        raise ConfigError(f"{place}.engine: {reason}")
    return spec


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
