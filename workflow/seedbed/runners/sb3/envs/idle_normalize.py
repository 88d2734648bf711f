"""VecNormalize for an env whose copies may be idle."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecNormalize

from seedbed.runners.sb3.envs.core import core_of


class IdleAwareNormalize(VecNormalize):
    """Gathers the statistics of an env that resets in the same step. It is saved as SB3's own class.

    Those are of the observations that an agent acts on, and of the returns at real steps.
    """

    def __reduce__(self) -> Any:
        return object.__new__, (VecNormalize,), self.__getstate__()

    def step_wait(self) -> Any:
        observations: Any
        observations, rewards, dones, infos = self.venv.step_wait()
        self.old_obs, self.old_reward = observations, rewards
        if self.training:
            self._update_statistics(observations, rewards)
        for index in np.flatnonzero(dones):
            if "terminal_observation" in infos[index]:
                infos[index]["terminal_observation"] = self.normalize_obs(infos[index]["terminal_observation"])
        self.returns[dones] = 0
        return self.normalize_obs(observations), self.normalize_reward(rewards), dones, infos

    def _update_statistics(self, observations: Any, rewards: np.ndarray) -> None:
        core = core_of(self)
        acted_on = slice(None) if core.will_idle is None else ~core.will_idle
        if self.norm_obs and isinstance(self.obs_rms, dict):
            for key, moments in self.obs_rms.items():
                moments.update(observations[key][acted_on])
        elif self.norm_obs:
            self.obs_rms.update(observations[acted_on])  # type: ignore[union-attr]
        self.returns = self.returns * self.gamma + rewards
        self.ret_rms.update(self.returns if core.idle is None else self.returns[~core.idle])


# Wrappers' statistics go by their classes' names, and an evaluation has SB3's class in this one's place.
IdleAwareNormalize.__name__ = VecNormalize.__name__
