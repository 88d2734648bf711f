"""Builds, saves and loads the SB3 model of a run."""

import hashlib
import inspect
import io
import math
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from seedbed.config.algorithms import ALGORITHMS, display_name
from seedbed.config.defaults import moved_defaults
from seedbed.config.spec import RunSpec
from seedbed.engines import registry
from seedbed.errors import UserError
from seedbed.store.fingerprint import normalisation_file
from seedbed.training.envs.building import copy_statistics
from seedbed.training.importing import call_checked, import_object, materialise

_CONTINUOUS, _DISCRETE = "ppo, sac or td3", "ppo, a2c or dqn"
_ACTS_IN = dict.fromkeys(["sac", "td3", "ddpg", "tqc", "crossq"], (spaces.Box,)) | {
    "dqn": (spaces.Discrete,),
    "qrdqn": (spaces.Discrete,),
    "maskable_ppo": (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary),
}


def prepare_torch(spec: RunSpec) -> None:
    torch.set_num_threads(spec.torch_threads)
    # The checks cost up to a third of PPO's time and change no result; the trainer watches for NaN itself.
    torch.distributions.Distribution.set_default_validate_args(False)


def require_device(device: str) -> None:
    """SB3 would fall back to the CPU without a word, and the run would be stored as a GPU run."""
    if device.startswith("cuda") and not torch.cuda.is_available():
        raise UserError("device: cuda, but torch finds no GPU here. Ask for one in `resources`, or use cpu.")


def plain_class(algo: str) -> Any:
    found = import_object(ALGORITHMS.get(algo, algo))
    if not (isinstance(found, type) and issubclass(found, BaseAlgorithm) and hasattr(found, "collect_rollouts")):
        raise UserError(f"algo: {algo} must be a subclass of an on-policy or off-policy SB3 algorithm.")
    return found


def algorithm_class(spec: RunSpec) -> Any:
    if spec.engine == registry.SB3:
        return plain_class(spec.algo)
    return import_object(registry.class_path(spec.engine, spec.algo))


def build_model(spec: RunSpec, env: VecEnv, algorithm: Any) -> Any:
    name, actions = display_name(spec.algo), env.action_space
    if not isinstance(actions, _ACTS_IN.get(spec.algo, object)):
        others = _CONTINUOUS if isinstance(actions, spaces.Box) else _DISCRETE
        raise UserError(
            f"{name} cannot act in this env, whose actions are {type(actions).__name__}. "
            f"Use {others}, or keep the agent off this env with `only:`."
        )
    params = moved_defaults(spec.algo, inspect.signature(algorithm)) | materialise(spec.params)
    for key, value in params.items():
        if isinstance(value, str) and value.startswith("lin_"):
            params[key] = LinearSchedule(float(value.removeprefix("lin_")), 0.0, 1.0)
        elif key == "train_freq" and isinstance(value, list):
            params[key] = tuple(value)
    if spec.noise:
        params["action_noise"] = _noise(spec.noise, actions, algorithm, name)
    policy = import_object(spec.policy) if "." in spec.policy else spec.policy
    if isinstance(policy, str) and policy not in algorithm.policy_aliases:
        raise UserError(f"policy: {name} has no {policy}. Choose from: {', '.join(algorithm.policy_aliases)}.")
    model = call_checked(name, algorithm, policy, env, seed=spec.seed, device=spec.device, **params)
    if uses_masks(model) and not env.has_attr("action_masks"):
        raise UserError(f"{name} needs an env with a method action_masks(). Add one, or use ppo.")
    if spec.init_from:
        _start_from(model, Path((spec.init_from.get("model") or spec.init_from["member"])["path"]))
    return model


def _noise(noise: dict[str, Any], actions: spaces.Space[Any], algorithm: Any, name: str) -> ActionNoise:
    accepted = inspect.signature(algorithm).parameters
    if not isinstance(actions, spaces.Box) or not {"action_noise", "kwargs"} & set(accepted):
        raise UserError(f"noise: {name} takes no action noise. Remove the key, or use td3, ddpg or sac.")
    kind = NormalActionNoise if noise["type"] == "normal" else OrnsteinUhlenbeckActionNoise
    return kind(mean=np.zeros(actions.shape), sigma=noise["std"] * np.ones(actions.shape))


def _start_from(model: Any, path: Path) -> None:
    """Takes a saved model's weights and normalisation. The optimiser and any buffer start empty."""
    try:
        _, parameters, variables = load_from_zip_file(path, device=model.device, load_data=False)
        model.policy.load_state_dict(parameters["policy"])
    except (ValueError, KeyError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:300]
        raise UserError(f"{path} does not fit this agent's networks and spaces: {cause}") from None
    if "log_ent_coef" in (variables or {}) and getattr(model, "log_ent_coef", None) is not None:
        model.log_ent_coef.data.copy_(variables["log_ent_coef"].data)  # type: ignore[index]
    statistics, normalizer = load_statistics(path), model.get_vec_normalize_env()
    if statistics is not None:
        if normalizer is None:
            raise UserError(f"{path} was trained on normalised observations. Add `normalize: true` to this agent.")
        copy_statistics(statistics, normalizer)


def uses_masks(model: Any) -> bool:
    return "action_masks" in inspect.signature(model.predict).parameters


@torch.no_grad()
def weights_are_finite(model: Any) -> bool:
    # A finite sum settles it at a third of the cost.
    return all(math.isfinite(each.sum().real) or bool(each.isfinite().all()) for each in model.policy.parameters())


def saved_weights_sha256(path: Path) -> str:
    parameters: Any = load_from_zip_file(path, device="cpu", load_data=False)[1]
    return weights_sha256(parameters["policy"])


def weights_sha256(state: Mapping[str, torch.Tensor]) -> str:
    found = hashlib.sha256()
    for name, tensor in sorted(state.items()):
        found.update(name.encode() + tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().tobytes())
    return found.hexdigest()


def model_files(model: Any, stem: str) -> dict[str, bytes]:
    """A plain SB3 zip, and the VecNormalize that goes with it, by file name."""
    archive = io.BytesIO()
    model.save(archive)
    normalizer = model.get_vec_normalize_env()
    statistics = {} if normalizer is None else {f"{stem}.vecnormalize.pkl": pickle.dumps(normalizer)}
    return {f"{stem}.zip": archive.getvalue(), **statistics}


def load_statistics(model_file: Path) -> VecNormalize | None:
    path = normalisation_file(model_file)
    return pickle.loads(path.read_bytes()) if path.exists() else None


@dataclass(frozen=True)
class Trained:
    """A model, with the normalisation that it was trained under."""

    model: Any
    statistics: VecNormalize | None


def load_trained(algorithm: Any, path: Path) -> Trained:
    """Loads for playing, on the CPU and with no room set aside for a replay buffer."""
    no_buffer: dict[str, Any] = {"buffer_size": 1, "replay_buffer_class": None, "replay_buffer_kwargs": {}}
    no_buffer["optimize_memory_usage"] = False
    return Trained(algorithm.load(path, device="cpu", custom_objects=no_buffer), load_statistics(path))


def default_log_interval(model: Any) -> int:
    signatures = (inspect.signature(vars(base)["learn"]) for base in type(model).__mro__ if "learn" in vars(base))
    return (
        next(each.parameters["log_interval"].default for each in signatures if "log_interval" in each.parameters) or 1
    )
