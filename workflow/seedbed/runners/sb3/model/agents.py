"""Builds, saves and loads the SB3 model of a run."""

import hashlib
import inspect
import io
import math
import pickle
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv, VecNormalize

from seedbed.config import engines
from seedbed.config.algorithms.defaults import moved_defaults
from seedbed.config.algorithms.signatures import ALGORITHMS, display_name
from seedbed.errors import TransientError, UserError
from seedbed.runners.sb3.envs.core import core_of
from seedbed.runners.sb3.envs.teams.vec_env import TeamVecEnv
from seedbed.runners.sb3.envs.wrapper_stats import WrapperStats, load_wrapper_stats
from seedbed.runners.sb3.fast.coverage import require_gain
from seedbed.runners.sb3.files import normalisation_file, starting_model, wrapper_stats_file
from seedbed.runners.sb3.model.idle_steps import prepare_for_idle_steps, without_idle_steps
from seedbed.runners.sb3.model.replay_buffers import require_fitting_buffer, with_complete_replay
from seedbed.runners.sb3.model.saving import with_faithful_saving, without_replay_buffer
from seedbed.runners.sb3.model.secrets import without_secrets
from seedbed.runners.sb3.model.state_critic import state_critic_policy
from seedbed.runners.sb3.model.team_steps import counting_by_env
from seedbed.runners.sb3.model.warm_start import start_from
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.usercode.importing import call_checked, import_object, materialise
from seedbed.variables import variables_finder

# The kinds of action space that an algorithm takes, where it does not take all.
_ACTION_SPACES: dict[str, tuple[type, ...]] = {
    "sac": (spaces.Box,),
    "td3": (spaces.Box,),
    "ddpg": (spaces.Box,),
    "tqc": (spaces.Box,),
    "crossq": (spaces.Box,),
    "dqn": (spaces.Discrete,),
    "qrdqn": (spaces.Discrete,),
    "maskable_ppo": (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary),
}


def prepare_torch(spec: Sb3Spec) -> None:
    """Sets torch up for a run, in the whole process."""
    torch.set_num_threads(spec.torch_threads)
    # The checks cost up to a third of PPO's time and change no result; the trainer watches for NaN itself.
    torch.distributions.Distribution.set_default_validate_args(False)


def require_device(device: str) -> None:
    """Refuses an accelerator that is not there.

    SB3 would fall back to the CPU without a word, and the run would be stored as a GPU run.
    """
    kind, _, index = device.partition(":")
    backend = torch.get_device_module(kind)
    if not backend.is_available():
        raise TransientError(
            f"device: {device}, but torch finds no such GPU here. Ask for one in `resources`, or use cpu."
        )
    if index and int(index) >= (count := backend.device_count()):
        raise TransientError(
            f"device: {device}, but the last GPU here is {kind}:{count - 1}. Use that, or plain {kind}."
        )


def plain_class(algo: str) -> Any:
    """The algorithm of this name or import path, on no engine but SB3's."""
    if algo == "fixed":
        return import_object("seedbed.runners.fixed.agent.FixedAgent")
    found = import_object(ALGORITHMS.get(algo, algo))
    if not (isinstance(found, type) and issubclass(found, BaseAlgorithm) and hasattr(found, "collect_rollouts")):
        raise UserError(f"algo: {algo} must be a subclass of an on-policy or off-policy SB3 algorithm.")
    return found


def algorithm_class(spec: Sb3Spec) -> Any:
    """The class that trains a run, on the run's engine."""
    if spec.engine == engines.SB3:
        return plain_class(spec.algo)
    return import_object(engines.class_path(spec.engine, spec.algo))


def build_model(spec: Sb3Spec, env: VecEnv, algorithm: Any) -> Any:
    """The run's model before training. Raises UserError for settings that do not fit the env or the algorithm."""
    if not spec.capabilities.trains:
        return algorithm.for_run(spec, env)
    name = display_name(spec.algo)
    _require_action_space(spec.algo, env.action_space)
    params = _params(spec, algorithm)
    if spec.noise:
        params["action_noise"] = _noise(spec.noise, env.action_space, algorithm, name)
    policy = import_object(spec.policy) if "." in spec.policy else spec.policy
    if isinstance(policy, str) and policy not in algorithm.policy_aliases:
        raise UserError(f"policy: {name} has no {policy}. Choose from: {', '.join(algorithm.policy_aliases)}.")
    if spec.team_critic == "state":
        policy = state_critic_policy(algorithm, spec.policy, params.get("policy_kwargs") or {}, env.observation_space)
    is_off_policy = issubclass(algorithm, OffPolicyAlgorithm)
    if is_off_policy:
        algorithm = with_complete_replay(algorithm)
        if isinstance(core := core_of(env), TeamVecEnv):
            algorithm = counting_by_env(algorithm, core)
    algorithm = with_faithful_saving(algorithm)
    may_idle = core_of(env).may_idle
    if may_idle:
        algorithm = without_idle_steps(algorithm)
    model = call_checked(name, algorithm, policy, env, seed=spec.seed, device=spec.device, **params)
    if may_idle:
        prepare_for_idle_steps(model)
    if spec.engine == engines.FAST:
        require_gain(model)
    if uses_masks(model) and not env.has_attr("action_masks"):
        raise UserError(f"{name} needs an env with a method action_masks(). Add one, or use ppo.")
    if is_off_policy:
        require_fitting_buffer(spec, model)
    if path := starting_model(spec):
        model.taken_changes = start_from(model, path, load_statistics(path))
    if spec.algo in ALGORITHMS and model.device.type == "cpu":
        _use_foreach_adam(model.policy)
    return model


def _use_foreach_adam(policy: torch.nn.Module) -> None:
    """On the CPU, it does the same operations as torch's default, to the bit, in a fifth to a third less time."""
    for module in policy.modules():
        optimizer: Any = getattr(module, "optimizer", None)
        if type(optimizer) is torch.optim.Adam:
            for group in optimizer.param_groups:
                if group["foreach"] is None and group["fused"] is None:
                    group["foreach"] = True


def _require_action_space(algo: str, action_space: spaces.Space[Any]) -> None:
    if algo not in _ACTION_SPACES or isinstance(action_space, _ACTION_SPACES[algo]):
        return
    others = "ppo, sac or td3" if isinstance(action_space, spaces.Box) else "ppo, a2c or dqn"
    raise UserError(
        f"{display_name(algo)} cannot act in this env, whose actions are {type(action_space).__name__}. "
        f"Use {others}, or keep the agent off this env with `only:`."
    )


def _params(spec: Sb3Spec, algorithm: Any) -> dict[str, Any]:
    """The spec's `params` as the objects that SB3 takes."""
    params = moved_defaults(spec.algo, inspect.signature(algorithm)) | materialise(spec.params)
    for key, value in params.items():
        if isinstance(value, str) and value.startswith("lin_"):
            params[key] = LinearSchedule(start=float(value.removeprefix("lin_")), end=0.0, end_fraction=1.0)
        elif key == "train_freq" and isinstance(value, list):
            params[key] = tuple(value)
    return params


def _noise(noise: dict[str, Any], action_space: spaces.Space[Any], algorithm: Any, name: str) -> ActionNoise:
    accepted = inspect.signature(algorithm).parameters
    takes_noise = "action_noise" in accepted or "kwargs" in accepted
    if not isinstance(action_space, spaces.Box) or not takes_noise:
        raise UserError(f"noise: {name} takes no action noise. Remove the key, or use td3, ddpg or sac.")
    noise_class = NormalActionNoise if noise["type"] == "normal" else OrnsteinUhlenbeckActionNoise
    return noise_class(mean=np.zeros(action_space.shape), sigma=noise["std"] * np.ones(action_space.shape))


def uses_masks(model: Any) -> bool:
    """Whether a model, a policy or a class of them predicts with action masks."""
    if hasattr(model, "takes_action_masks"):  # A fixed policy, whose `predict` always has the parameter.
        return model.takes_action_masks
    return "action_masks" in inspect.signature(model.predict).parameters


def weights_are_finite(model: Any) -> bool:
    """Whether the policy has no weight that is NaN or infinite."""
    return are_finite(model.policy.parameters())


@torch.no_grad()
def are_finite(tensors: Iterable[torch.Tensor]) -> bool:
    # A finite sum settles it at a third of the cost.
    return all(math.isfinite(tensor.sum().item().real) or tensor.isfinite().all() for tensor in tensors)


def saved_weights_sha256(path: Path) -> str:
    """The hash of the policy's weights in an SB3 zip."""
    parameters: Any
    _, parameters, _ = load_from_zip_file(path, device="cpu", load_data=False)
    return weights_sha256(parameters["policy"])


def weights_sha256(state_dict: Mapping[str, torch.Tensor]) -> str:
    """A hash of the tensors' names and bits."""
    found = hashlib.sha256()
    for name, tensor in sorted(state_dict.items()):
        as_bytes = tensor.cpu().contiguous().reshape(-1).view(torch.uint8)
        found.update(name.encode() + as_bytes.numpy().tobytes())
    return found.hexdigest()


@dataclass(frozen=True)
class TrainedModel:
    """A model, with the normalisation that it was trained under and its wrappers' statistics."""

    model: Any
    statistics: VecNormalize | None
    wrapper_stats: WrapperStats


def model_files(trained: TrainedModel, stem: str) -> dict[str, bytes]:
    """A zip that plain SB3 loads, and the files that go with it, by name."""
    archive = io.BytesIO()
    trained.model.save(archive)
    path = Path(f"{stem}.zip")
    files = {path.name: archive.getvalue()}
    if trained.statistics is not None:
        files[normalisation_file(path).name] = pickle.dumps(trained.statistics)
    if trained.wrapper_stats:
        files[wrapper_stats_file(path).name] = cloudpickle.dumps(trained.wrapper_stats)
    return {name: without_secrets(name, content, variables_finder()) for name, content in files.items()}


def load_statistics(model_file: Path) -> VecNormalize | None:
    """The VecNormalize that lies beside a model's file, if there is one."""
    path = normalisation_file(model_file)
    if not path.exists():
        return None
    return pickle.loads(path.read_bytes())


def load_trained(algorithm: Any, path: Path) -> TrainedModel:
    """Loads a model for playing, on the CPU and with no room set aside for a replay buffer."""
    model = algorithm.load(path, device="cpu", custom_objects=without_replay_buffer(algorithm))
    return TrainedModel(model, load_statistics(path), load_wrapper_stats(path))


def default_log_interval(model: Any) -> int:
    """The default of `log_interval` in the nearest `learn` that names it."""
    for base in type(model).__mro__:
        if "learn" in vars(base):
            parameters = inspect.signature(vars(base)["learn"]).parameters
            if "log_interval" in parameters:
                return parameters["log_interval"].default or 1
    return 1
