"""From an agent's settings to the fields of an SB3 spec."""

from dataclasses import replace
from typing import Any

from seedbed.config.algorithms.ancestry import library_classes
from seedbed.config.algorithms.defaults import without_defaults
from seedbed.config.algorithms.signatures import check_param
from seedbed.config.engines import why_not_covered
from seedbed.config.layers import NORMALIZE_GAMMA, Layer
from seedbed.config.normalising import normalisation_mismatch
from seedbed.config.schema.agents import AgentSettings
from seedbed.config.spec import RunSpec, split_call
from seedbed.config.validation import ConfigError
from seedbed.runners.sb3.spec import Sb3Spec


def resolve_training(settings: AgentSettings, given: AgentSettings, layers: list[Layer]) -> None:
    algo = settings.algo
    assert algo
    settings.params = {
        key: check_param(algo, key, value, _place_of_param(key, layers)) for key, value in settings.params.items()
    }
    default_policy = "MlpLstmPolicy" if algo == "recurrent_ppo" else "MlpPolicy"
    settings.policy = (settings.policy or default_policy).replace(":", ".")
    # As in the Zoo, the algorithm's gamma takes the place of one in the entry's `normalize`.
    if settings.normalize and settings.normalize.norm_reward and "gamma" in settings.params:
        settings.normalize.gamma = given.normalize.gamma if given.normalize else None
    # The Zoo's settings are now written out.
    settings.zoo = False
    settings.zoo_entry = None


def _place_of_param(key: str, layers: list[Layer]) -> str:
    """Where the most specific layer that sets a param has it."""
    setting_it = [layer for layer in layers if key in (layer.settings.get("params") or {})]
    return f"{setting_it[-1].place}.params.{key}"


def with_sb3_fields(spec: Sb3Spec, settings: AgentSettings, place: str) -> Sb3Spec:
    assert settings.policy and settings.env_seeds
    spec = replace(
        spec,
        env_seeds=settings.env_seeds,
        policy=settings.policy,
        params=without_defaults(spec.algo, settings.params),
        n_envs=settings.n_envs,
        vec_env=settings.vec_env,
        normalize=_normalize_arguments(settings),
        vec_wrappers=settings.vec_wrappers,
        frame_stack=settings.frame_stack,
        noise=settings.noise.model_dump() if settings.noise else None,
        callbacks=settings.callbacks,
        log_interval=settings.log_interval,
        engine=settings.engine,
        team_critic=settings.team.critic,
        team_reward=settings.team.reward,
    )
    has_schedule = spec.algo in ("dqn", "qrdqn") or any(str(value).startswith("lin_") for value in spec.params.values())
    if has_schedule and spec.steps is None and spec.max_seconds is not None:
        raise ConfigError(f"{place}: needs `steps` beside max_seconds, because {spec.why_budget_matters()}.")
    if reason := why_not_covered(spec.engine, spec.algo):
        raise ConfigError(f"{place}.engine: {reason}")
    return spec


def _normalize_arguments(settings: AgentSettings) -> dict[str, Any] | None:
    if settings.normalize is None:
        return None
    arguments = settings.normalize.model_dump(exclude_defaults=True)
    if arguments["gamma"] == NORMALIZE_GAMMA:
        del arguments["gamma"]
    return arguments


def why_unfit_stage(earlier: Sb3Spec, own: Sb3Spec) -> str | None:
    """What the specs alone show of why a stage cannot act as the earlier agent. The rest is found as it starts."""
    # A vector wrapper may normalise too, and a CNN's images are not normalised.
    keys_tell = not (earlier.vec_wrappers or own.vec_wrappers or own.policy.startswith("Cnn"))
    if keys_tell and (reason := normalisation_mismatch(earlier.normalize, own.normalize)):
        return reason
    if earlier.frame_stack != own.frame_stack:
        return f"sees another number of frames. Set `frame_stack: {earlier.frame_stack}` here too."
    if earlier.team_ids != own.team_ids:
        return f"has other observations. Set `team.ids: {str(earlier.team_ids).lower()}` here too."
    if earlier.team_critic != own.team_critic:
        return f"has another critic. Set `team.critic: {earlier.team_critic}` here too."
    if (needed := _whitening_wrappers(earlier)) and not _whitening_wrappers(own):
        return f"sees through the statistics of {needed[0]}. Add it to `wrappers` here too."
    return None


def _whitening_wrappers(spec: RunSpec) -> list[str]:
    paths = [split_call(call)[0] for call in [*spec.env_wrappers, *spec.wrappers]]
    return [path for path in paths if "NormalizeObservation" in library_classes(path)]
