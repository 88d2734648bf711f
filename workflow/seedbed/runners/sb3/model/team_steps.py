"""Has an off-policy algorithm count a team's envs and episodes where SB3 would count its players'."""

import warnings
from typing import Any

from stable_baselines3.common.type_aliases import TrainFrequencyUnit

from seedbed.errors import UserError
from seedbed.runners.sb3.envs.teams.vec_env import TeamVecEnv


def counting_by_env(algorithm: Any, team: TeamVecEnv) -> Any:
    """A subclass of an off-policy algorithm for this vector env."""

    class Counting(algorithm):
        def _setup_model(self) -> None:
            with warnings.catch_warnings():
                if team.views.num_envs <= getattr(self, "target_update_interval", 0):
                    warnings.filterwarnings("ignore", "The number of environments used is greater than the target")
                super()._setup_model()
            if self.train_freq.unit == TrainFrequencyUnit.EPISODE and team.num_envs > 1:
                raise UserError("params.train_freq: SB3 can count episodes only for one player. Give it in steps.")

        def _on_step(self) -> None:
            # DQN divides target_update_interval by it.
            self.n_envs = team.views.num_envs
            super()._on_step()
            self.n_envs = team.num_envs

        def collect_rollouts(self, *args: Any, log_interval: int | None = None, **kwargs: Any) -> Any:
            before, ended_before = self._episode_num, team.ended_episodes  # type: ignore[has-type]
            result = super().collect_rollouts(*args, **kwargs)
            self._episode_num = before + team.ended_episodes - ended_before
            if log_interval and self._episode_num // log_interval > before // log_interval:
                self.dump_logs()
            return result

    Counting.__name__ = algorithm.__name__
    return Counting
