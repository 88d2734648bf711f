"""Builds a run's envs, in the order: env, its wrappers, monitor, the agent's wrappers, vector wrappers."""

import multiprocessing
import os
import signal
import warnings
from collections.abc import Iterator
from copy import deepcopy
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv, VecFrameStack, VecNormalize

from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.store.user_code import use_working_directory
from seedbed.training.envs.monitor import EpisodeMonitor
from seedbed.training.envs.resumable import CUT_EPISODE, Resumable
from seedbed.training.importing import call_checked, import_object, instantiate, materialise
from seedbed.training.randomness import seed_generators

_IMMUTABLE = {bool, int, float, str, np.bool_, np.int64, np.float32, np.float64}


class InProcessVecEnv(DummyVecEnv):
    """Gives what DummyVecEnv gives, without deep copies of what cannot change."""

    def step_wait(self) -> Any:
        infos = []
        for index, env in enumerate(self.envs):
            observation, self.buf_rews[index], terminated, truncated, info = env.step(self.actions[index])
            done = self.buf_dones[index] = terminated or truncated
            info["TimeLimit.truncated"] = truncated and not terminated
            if done:
                info["terminal_observation"] = observation
                observation, self.reset_infos[index] = env.reset()
            self._save_obs(index, observation)
            infos.append(info.copy() if _IMMUTABLE.issuperset(map(type, info.values())) else deepcopy(info))
        observations = self.buf_obs[None].copy() if None in self.buf_obs else self._obs_from_buf()  # type: ignore[index]
        return observations, self.buf_rews.copy(), self.buf_dones.copy(), infos


def _base_env(spec: RunSpec, for_video: bool) -> gym.Env[Any, Any]:
    use_working_directory()
    kwargs = materialise(spec.env_kwargs)
    if spec.entry_point:
        make = partial(call_checked, spec.entry_point, import_object(spec.entry_point))
    else:
        make = partial(_registered_env, spec.env_id or "")
    # SB3's make_vec_env also asks registered envs for frames, which wrappers for pixels rely on.
    if for_video or not spec.entry_point:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", message=".*render_mode.*")
                return make(
                    **(kwargs | {"render_mode": "rgb_array"} if for_video else {"render_mode": "rgb_array"} | kwargs)
                )
        except (TypeError, UserError):
            pass
    env = make(**kwargs)
    if not isinstance(env, gym.Env):
        raise UserError(f"{spec.entry_point} gave a {type(env).__name__}. It must give a gymnasium.Env.")
    return env


def _registered_env(env_id: str, /, **kwargs: Any) -> gym.Env[Any, Any]:
    if ":" in env_id:
        import_object(env_id.partition(":")[0])
    elif env_id.startswith("ALE/") or "NoFrameskip" in env_id:
        import_object("ale_py")
    try:
        return gym.make(env_id, **kwargs)
    except gym.error.UnregisteredEnv as error:
        raise UserError(f"{error} For an env of your own, give `entry_point: my_code.MyEnv`.") from None
    except gym.error.Error as error:
        raise UserError(f"{env_id}: {error}") from None
    except TypeError as error:
        if "unexpected keyword argument" not in str(error):
            raise
        raise UserError(f"{env_id}: {str(error).partition(' was raised')[0]}. Correct `kwargs`.") from None


def make_env(spec: RunSpec, seed: int, trainer_pid: int | None = None, for_video: bool = False) -> gym.Env[Any, Any]:
    """One env, for training if `trainer_pid` is given and else for playing."""
    own_process = trainer_pid not in (None, os.getpid())
    if own_process:
        seed_generators(seed)
        # Ctrl-C reaches the whole process group, and the trainer needs its envs for a last checkpoint.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
    env = _base_env(spec, for_video)
    env.observation_space.seed(seed)
    env.action_space.seed(seed)
    for wrapper in spec.env_wrappers:
        env = instantiate(wrapper, env)
    if trainer_pid is None:
        env = gym.wrappers.TimeLimit(env, spec.eval_max_episode_steps)
    env = monitor = EpisodeMonitor(env, spec.info)
    for wrapper in spec.wrappers:
        env = instantiate(wrapper, env)
    return Resumable(env, monitor, own_process)


def _wrapped(spec: RunSpec, vec_env: VecEnv, seed: int) -> VecEnv:
    vec_env.seed(seed)
    for wrapper in spec.vec_wrappers:
        vec_env = instantiate(wrapper, vec_env)
    if spec.normalize is not None:
        vec_env = VecNormalize(vec_env, **spec.normalize)
    return VecFrameStack(vec_env, spec.frame_stack) if spec.frame_stack > 1 else vec_env


def training_envs(spec: RunSpec) -> VecEnv:
    # Workers then share one import of torch, where each would take seconds over its own.
    multiprocessing.set_forkserver_preload([__name__])
    makers: list[Any] = [partial(make_env, spec, spec.seed + rank, os.getpid()) for rank in range(spec.n_envs)]
    return _wrapped(spec, (SubprocVecEnv if spec.vec_env == "subprocess" else InProcessVecEnv)(makers), spec.seed)


def playing_envs(spec: RunSpec, count: int, seed: int, statistics: Any, for_video: bool = False) -> VecEnv:
    """Envs that see as in training, through the frozen `statistics` of a VecNormalize, and give raw rewards."""
    makers: list[Any] = [partial(make_env, spec, seed + rank, for_video=for_video) for rank in range(count)]
    vec_env = _wrapped(spec, InProcessVecEnv(makers), seed)
    if statistics is not None:
        normalizer = next(layer for layer in layers(vec_env) if isinstance(layer, VecNormalize))
        copy_statistics(statistics, normalizer)
        normalizer.training = normalizer.norm_reward = False
    return vec_env


def copy_statistics(source: VecNormalize, target: VecNormalize) -> None:
    vars(target).update({name: deepcopy(vars(source)[name]) for name in ("obs_rms", "ret_rms") if name in vars(source)})


def layers(vec_env: VecEnv) -> list[Any]:
    """From the outermost wrapper to the vector env itself."""
    return [vec_env, *layers(vars(vec_env)["venv"])] if "venv" in vars(vec_env) else [vec_env]


def ended_episodes(core: VecEnv, infos: Any, dones: Any) -> Iterator[tuple[int, dict[str, Any]]]:
    """The episodes that a step ended, as rows of `episodes.csv`, each with its env's index."""
    for index, info in enumerate(infos):
        episode = info.get("episode") or (dones[index] and core.reset_infos[index].get(CUT_EPISODE))
        if episode:
            columns = {f"info/{key}": value for key, value in episode.get("info", {}).items()}
            yield index, {"return": float(episode["r"]), "length": int(episode["l"]), **columns}
