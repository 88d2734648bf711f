"""Puts VecNormalize and the frame stack around a vector env, in the order that its algorithm's buffer needs."""

from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space, is_image_space_channels_first
from stable_baselines3.common.vec_env import (
    VecEnv,
    VecFrameStack,
    VecNormalize,
    VecTransposeImage,
    is_vecenv_wrapped,
)

from seedbed.config.algorithms.signatures import ALGORITHMS
from seedbed.runners.sb3.envs.core import core_of
from seedbed.runners.sb3.envs.integer_actions import is_integer_box
from seedbed.runners.sb3.envs.teams.vec_env import TurnFrameStack
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.usercode.importing import import_object


def copy_statistics(source: VecNormalize, target: VecNormalize) -> None:
    """Copies the running means and variances of one VecNormalize to another."""
    for name in ("obs_rms", "ret_rms"):
        if name in vars(source):
            setattr(target, name, deepcopy(getattr(source, name)))


def shapes_of(space: spaces.Space[Any]) -> dict[str | None, Any]:
    return {key: part.shape for key, part in parts_of(space).items()}


def normalises_last(statistics: VecNormalize, space: spaces.Space[Any]) -> bool:
    """Whether a saved VecNormalize took observations of this space after they were stacked and transposed."""
    return shapes_of(statistics.observation_space) != shapes_of(space)


def parts_of(value: Any) -> dict[Any, Any]:
    """A space or an observation by its keys. One that is no dict has the key None."""
    return dict(value.items()) if isinstance(value, dict | spaces.Dict) else {None: value}


def normalize_arguments(spec: Sb3Spec, vec_env: VecEnv) -> dict[str, Any] | None:
    """SB3's CNN scales an image itself, and refuses one that is normalised."""
    if spec.normalize is None:
        return None
    options = spec.params.get("policy_kwargs") or {}
    is_sb3s_cnn = spec.policy.startswith("Cnn") and "features_extractor_class" not in options
    if is_sb3s_cnn and options.get("normalize_images", True) and is_image_space(vec_env.observation_space):
        return spec.normalize | {"norm_obs": False}
    return spec.normalize


def normalised_and_stacked(spec: Sb3Spec, vec_env: VecEnv, arguments: dict[str, Any] | None) -> VecEnv:
    if arguments is not None:
        vec_env = VecNormalize(vec_env, **arguments)
        declare_floats(vec_env)
    if spec.frame_stack == 1:
        return vec_env
    if core_of(vec_env).may_wait:
        return TurnFrameStack(vec_env, spec.frame_stack)
    return VecFrameStack(vec_env, spec.frame_stack)


def declare_floats(normalizer: VecNormalize) -> None:
    """VecNormalize keeps a space of integers, to which SB3's rollout buffer and frame stack would cut its output."""
    for key, part in normalised_integers(normalizer).items():
        floats = spaces.Box(-normalizer.clip_obs, normalizer.clip_obs, part.shape, np.float32)
        if key is None:
            normalizer.observation_space = floats
        else:
            whole: Any = deepcopy(normalizer.observation_space)
            whole[key] = floats
            normalizer.observation_space = whole


def normalised_integers(normalizer: VecNormalize) -> dict[str | None, spaces.Space[Any]]:
    """The parts of its input that it turns from integers into fractions. SB3 itself takes care of images."""
    return {
        key: part
        for key, part in parts_of(normalizer.venv.observation_space).items()
        if _is_normalised(key, vars(normalizer)) and is_integer_box(part) and not is_image_space(part)
    }


def needs_raw_frames(spec: Sb3Spec, vec_env: VecEnv, arguments: dict[str, Any]) -> bool:
    """Whether a replay buffer would hold wrong observations if VecNormalize came first, as it does on-policy.

    The buffer takes what goes into VecNormalize. For a terminal observation, SB3 undoes the normalisation in the
    observation's own dtype.
    """
    normalised = [part for key, part in parts_of(vec_env.observation_space).items() if _is_normalised(key, arguments)]
    has_integers = any(np.dtype(part.dtype).kind != "f" for part in normalised)
    if not (spec.frame_stack > 1 or has_integers or _needs_transposing(vec_env, arguments)):
        return False
    return issubclass(import_object(ALGORITHMS.get(spec.algo, spec.algo)), OffPolicyAlgorithm)


def as_stored(spec: Sb3Spec, vec_env: VecEnv, arguments: dict[str, Any]) -> VecEnv:
    """The env with the observations that a replay buffer holds: as the policy gets them, but not normalised."""
    vec_env = normalised_and_stacked(spec, vec_env, None)
    if _needs_transposing(vec_env, arguments):
        return VecTransposeImage(vec_env)
    return vec_env


def _is_normalised(key: str | None, arguments: dict[str, Any]) -> bool:
    return arguments.get("norm_obs", True) and key in (arguments.get("norm_obs_keys") or [key])


def _needs_transposing(vec_env: VecEnv, arguments: dict[str, Any]) -> bool:
    """Whether SB3 would transpose what comes out of VecNormalize. What that normalises is no image any more."""
    untouched = [
        part for key, part in parts_of(vec_env.observation_space).items() if not _is_normalised(key, arguments)
    ]
    images: list[Any] = [part for part in untouched if is_image_space(part)]
    return not is_vecenv_wrapped(vec_env, VecTransposeImage) and not all(map(is_image_space_channels_first, images))
