"""Makes an off-policy algorithm's replay buffer hold and give what its settings say, where SB3's would not."""

from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import DictReplayBuffer
from stable_baselines3.common.type_aliases import DictReplayBufferSamples
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize, is_vecenv_wrapped

from seedbed.config.algorithms.signatures import ALGORITHMS
from seedbed.errors import UserError
from seedbed.runners.sb3.envs.building import RAW_TERMINAL_OBSERVATION
from seedbed.runners.sb3.envs.normalising import shapes_of
from seedbed.runners.sb3.spec import Sb3Spec


def with_complete_replay(algorithm: Any) -> Any:
    """A subclass of an off-policy algorithm with n-step returns for dict observations and HER.

    It also waits for HER's first episode, and stores terminal observations as the env gave them.
    """

    class Replaying(algorithm):
        replay_buffer_class: Any
        n_steps: int
        _last_original_obs: Any

        def _setup_model(self) -> None:
            if self.replay_buffer_class is None and isinstance(self.observation_space, spaces.Dict):
                self.replay_buffer_class = DictReplayBuffer
            n_steps = self.n_steps
            if n_steps == 1 or self.replay_buffer_class not in _WITH_N_STEPS:
                super()._setup_model()
                return
            # A saved model keeps SB3's class, so that plain SB3 loads it.
            sb3s_class = self.replay_buffer_class
            self.replay_buffer_class, self.n_steps = _WITH_N_STEPS[sb3s_class], 1
            super()._setup_model()
            self.replay_buffer_class, self.n_steps = sb3s_class, n_steps
            self.replay_buffer.n_steps, self.replay_buffer.gamma = n_steps, self.gamma

        def train(self, *args: Any, **kwargs: Any) -> None:
            if not isinstance(self.replay_buffer, HerReplayBuffer) or self.replay_buffer.ep_length.any():
                super().train(*args, **kwargs)
            elif self.replay_buffer.full:
                raise UserError(
                    f"params.buffer_size: HER samples whole episodes, and {self.buffer_size:,} steps hold none. "
                    "Make room for two episodes of each copy of the env."
                )

        def _store_transition(
            self, replay_buffer: Any, buffer_action: Any, new_obs: Any, reward: Any, dones: Any, infos: Any
        ) -> None:
            normalizer = self.get_vec_normalize_env()
            if normalizer is None or not any(RAW_TERMINAL_OBSERVATION in info for info in infos):
                super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
                return
            # SB3 would undo the normalisation, which has clipped and rounded. So it gets the step as without one.
            for info in infos:
                if RAW_TERMINAL_OBSERVATION in info:
                    info["terminal_observation"] = info.pop(RAW_TERMINAL_OBSERVATION)
            raw_obs, raw_reward = normalizer.get_original_obs(), normalizer.get_original_reward()
            self._vec_normalize_env, self._last_obs = None, self._last_original_obs
            super()._store_transition(replay_buffer, buffer_action, raw_obs, raw_reward, dones, infos)
            self._vec_normalize_env, self._last_obs, self._last_original_obs = normalizer, new_obs, raw_obs

    Replaying.__name__ = algorithm.__name__
    return Replaying


def require_fitting_buffer(spec: Sb3Spec, model: Any) -> None:
    """Refuses an off-policy model whose buffer would give other samples than its settings say."""
    buffer, normalizer = model.replay_buffer, model.get_vec_normalize_env()
    if spec.algo in ALGORITHMS and model.n_steps not in (1, getattr(buffer, "n_steps", 1)):
        raise UserError(
            f"params.n_steps: SB3 does not pass it on to {type(buffer).__name__}. Remove it, or give that buffer its "
            "`n_steps` and `gamma` in params.replay_buffer_kwargs."
        )
    if isinstance(buffer, HerReplayBuffer) and is_vecenv_wrapped(model.env, VecFrameStack):
        raise UserError(
            "frame_stack: would also stack the goals, from which HER computes its rewards. Remove it, and stack "
            "only `observation` in a wrapper."
        )
    if normalizer is not None and shapes_of(normalizer.observation_space) != shapes_of(model.observation_space):
        raise UserError(
            "vec_wrappers: the replay buffer holds what goes into VecNormalize, so nothing may reshape observations "
            "after it. Remove it from the list, and use the key `normalize`."
        )


class _Windows(NamedTuple):
    """The steps from each sampled one on. The arrays have the shape (samples, n_steps)."""

    rows: np.ndarray
    envs: np.ndarray
    # False after the end of the episode, or of what is stored of it.
    counts: np.ndarray


class NStepDictReplayBuffer(DictReplayBuffer):
    """Returns the discounted rewards of up to `n_steps` steps, and the observation after them."""

    n_steps: int
    gamma: float

    def _get_samples(self, batch_inds: np.ndarray, env: VecNormalize | None = None) -> Any:
        windows = self._windows(batch_inds, np.random.randint(0, self.n_envs, size=len(batch_inds)))
        return self._samples(windows, self.rewards[windows.rows, windows.envs], None, env)

    def _windows(self, rows: np.ndarray, envs: np.ndarray) -> _Windows:
        rows = (rows[:, None] + np.arange(self.n_steps)) % self.buffer_size
        envs = np.broadcast_to(envs[:, None], rows.shape)
        is_last = (self.dones[rows, envs] > 0) | (rows == (self.pos - 1) % self.buffer_size)
        return _Windows(rows, envs, counts=is_last.cumsum(axis=1) - is_last == 0)

    def _samples(
        self, windows: _Windows, rewards: np.ndarray, new_goals: np.ndarray | None, env: VecNormalize | None
    ) -> DictReplayBufferSamples:
        """`rewards` has one for each step of the windows, and `new_goals` one for each of the first samples."""
        lengths = windows.counts.sum(axis=1)
        first = windows.rows[:, 0], windows.envs[:, 0]
        last = windows.rows[np.arange(len(lengths)), lengths - 1], windows.envs[:, 0]
        weights = windows.counts * self.gamma ** np.arange(self.n_steps)

        def observed(arrays: dict[str, np.ndarray], place: tuple[np.ndarray, np.ndarray]) -> dict[str, Any]:
            raw = {key: array[place] for key, array in arrays.items()}
            if new_goals is not None:
                raw["desired_goal"][: len(new_goals)] = new_goals
            normalised: Any = self._normalize_obs(raw, env)
            return {key: self.to_torch(array) for key, array in normalised.items()}

        def column(values: np.ndarray) -> Any:
            return self.to_torch(values.astype(np.float32).reshape(-1, 1))

        return DictReplayBufferSamples(
            observations=observed(self.observations, first),
            actions=self.to_torch(self.actions[first]),
            next_observations=observed(self.next_observations, last),
            dones=column(self.dones[last] * (1 - self.timeouts[last])),
            rewards=column((weights * self._normalize_reward(rewards, env)).sum(axis=1)),
            discounts=column(self.gamma**lengths),
        )


class NStepHerReplayBuffer(HerReplayBuffer, NStepDictReplayBuffer):
    """A relabelled sample has one new goal, for which the rewards of all its steps are computed again."""

    def sample(self, batch_size: int, env: VecNormalize | None = None) -> DictReplayBufferSamples:  # type: ignore[override]
        assert self.env is not None
        drawn = np.random.choice(np.flatnonzero(self.ep_length), size=batch_size)
        rows, envs = np.unravel_index(drawn, self.ep_length.shape)
        windows = self._windows(rows, envs)
        rewards = self.rewards[windows.rows, windows.envs]
        goals = self.observations["desired_goal"][rows, envs]
        if count := int(self.her_ratio * batch_size):
            goals[:count] = self._sample_goals(rows[:count], envs[:count])
            samples, steps = np.nonzero(windows.counts[:count])
            place = windows.rows[samples, steps], windows.envs[samples, steps]
            achieved, infos = self.next_observations["achieved_goal"][place], deepcopy(self.infos[place])
            [rewards[samples, steps]] = self.env.env_method(
                "compute_reward", achieved, goals[samples], infos, indices=[0]
            )
        return self._samples(windows, rewards, goals[:count], env)


_WITH_N_STEPS = {DictReplayBuffer: NStepDictReplayBuffer, HerReplayBuffer: NStepHerReplayBuffer}
