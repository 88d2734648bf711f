"""VecNormalize for an env whose copies may be idle."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecNormalize

from seedbed.runners.sb3.envs.core import Moves, core_of


class IdleAwareNormalize(VecNormalize):
    """Gathers the statistics of an env that resets in the same step. It is saved as SB3's own class.

    Those are of the observations that an agent acts on, and of the returns of whole moves, discounted once a move.
    """

    _is_open: np.ndarray | None = None

    def __reduce__(self) -> Any:
        state = self.__getstate__()
        state.pop("_is_open", None)
        return object.__new__, (VecNormalize,), state

    def reset(self) -> Any:
        observations: Any = self.venv.reset()
        self.old_obs, self.returns = observations, np.zeros(self.num_envs)
        vars(self).pop("_is_open", None)
        if self.training:
            self._update_observations(observations)
        return self.normalize_obs(observations)

    def step_wait(self) -> Any:
        return self.normalised(*self.venv.step_wait())

    def normalised(self, observations: Any, rewards: np.ndarray, dones: np.ndarray, infos: list[dict[str, Any]]) -> Any:
        """Makes this wrapper's step from that of the env within."""
        self.old_obs, self.old_reward = observations, rewards
        core = core_of(self)
        moves = core.follow_moves(self._is_open, dones)
        if core.may_wait:
            self._is_open = moves.still_open
        if self.training:
            self._update_observations(observations)
            self._update_returns(rewards, moves)
        for index in np.flatnonzero(dones):
            if "terminal_observation" in infos[index]:
                infos[index]["terminal_observation"] = self.normalize_obs(infos[index]["terminal_observation"])
        self.returns[dones] = 0
        return self.normalize_obs(observations), self.normalize_reward(rewards), dones, infos

    def _update_observations(self, observations: Any) -> None:
        will_idle = core_of(self).will_idle
        acted_on = slice(None) if will_idle is None else ~will_idle
        if self.norm_obs and isinstance(self.obs_rms, dict):
            for key, moments in self.obs_rms.items():
                moments.update(observations[key][acted_on])
        elif self.norm_obs:
            self.obs_rms.update(observations[acted_on])  # type: ignore[union-attr]

    def _update_returns(self, rewards: np.ndarray, moves: Moves) -> None:
        self.returns = np.where(moves.made, self.returns * self.gamma, self.returns) + rewards * moves.ongoing
        if moves.completed.any():
            self.ret_rms.update(self.returns[moves.completed])


# Wrappers' statistics go by their classes' names, and an evaluation has SB3's class in this one's place.
IdleAwareNormalize.__name__ = VecNormalize.__name__
