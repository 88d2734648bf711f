"""The vector env for envs in the trainer's own process."""

from copy import deepcopy
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv

_IMMUTABLE = {bool, int, float, str, np.bool_, np.int64, np.float32, np.float64}


class InProcessVecEnv(DummyVecEnv):
    """Gives what DummyVecEnv gives, without deep copies of what cannot change."""

    def step_wait(self) -> Any:
        infos = []
        for index, env in enumerate(self.envs):
            observation, reward, terminated, truncated, info = env.step(self.actions[index])
            done = terminated or truncated
            self.buf_rews[index] = reward
            self.buf_dones[index] = done
            info["TimeLimit.truncated"] = truncated and not terminated
            if done:
                info["terminal_observation"] = observation
                observation, self.reset_infos[index] = env.reset()
            self._save_obs(index, observation)
            if _IMMUTABLE.issuperset(map(type, info.values())):
                infos.append(info.copy())
            else:
                infos.append(deepcopy(info))
        # SB3 keeps observations that are one array under the key None.
        observations = self.buf_obs[None].copy() if None in self.buf_obs else self._obs_from_buf()  # type: ignore[index]
        return observations, self.buf_rews.copy(), self.buf_dones.copy(), infos
