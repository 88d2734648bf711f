"""Unfolds envs of several players into a vector env with a copy for each player, so that all share one policy."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import Space
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices

from seedbed.info_keys import PLAYER_STEPS
from seedbed.runners.sb3.checkpoint.team_envs import TeamCheckpoints
from seedbed.runners.sb3.envs.batched.arrays import rows
from seedbed.runners.sb3.envs.core import CoreVecEnv, core_of
from seedbed.runners.sb3.envs.integer_actions import as_floats, is_integer_box
from seedbed.runners.sb3.envs.resumable import copied
from seedbed.runners.sb3.envs.teams.players import PLAYERS_KEY, PlayerStep, TeamLayout
from seedbed.runners.sb3.envs.wrapper_stats import WrapperStats
from seedbed.runners.sb3.envs.zero_based import zero_based_space


class TeamVecEnv(CoreVecEnv):
    """Has all players of the first view, then those of the second, and so on. Steps and events are the views'.

    A player's episode lasts from its first move to its end. Outside of it, the player is idle between two episodes.
    While it waits for its turn, it is idle and gets its rewards and its end as they come.

    :param views: a vector env of envs with this layout.
    """

    IDLE_REFUSAL = (
        "cannot leave out the steps in which a player is absent or waits for its turn. Use ppo, a2c or maskable_ppo, "
        "or an off-policy algorithm with its default replay buffer."
    )

    def __init__(self, views: CoreVecEnv, layout: TeamLayout) -> None:
        self.views = views
        self.layout = layout
        self.size = len(layout.players)
        # A copy, since a model explores with the space's generator.
        action_space = deepcopy(zero_based_space(as_floats(layout.action_space)))
        super().__init__(views.num_envs * self.size, zero_based_space(layout.observation_space), action_space)
        self.may_idle = True
        self.may_wait = layout.takes_turns
        self.may_never_idle = not layout.takes_turns
        self.between_episodes = np.ones(self.num_envs, bool)
        # Of the views, in this process.
        self.ended_episodes = 0

    def reset(self) -> Any:
        self.views.has_vec_wrappers = self.has_vec_wrappers
        observations = self.views.reset()
        self.idle = None
        self._await_moves([info[PLAYERS_KEY] for info in self.views.reset_infos], np.ones(self.num_envs, bool))
        return self._unfolded(observations)

    def step_async(self, actions: np.ndarray) -> None:
        self.views.step_async(np.reshape(actions, (-1, self.size, *(self.action_space.shape or ()))))

    def step_wait(self) -> Any:
        if self.before_step is not None:
            self.before_step()
        by_view, _, view_dones, view_infos = self.views.step_wait()
        if self.views.pending_events:
            self.pending_events += self.views.take_events()
        steps: list[PlayerStep] = [info[PLAYERS_KEY] for info in view_infos]
        rewards = np.array([step.rewards for step in steps], np.float32).ravel()
        dones = self.between_episodes.copy()
        self.idle = self.will_idle
        if self.idle is not None:
            rewards[dones] = 0
        infos: list[dict[str, Any]] = [{}] * self.num_envs
        for view, info in enumerate(view_infos):
            if self.builds_infos or self.idle is not None or steps[view].ends or view_dones[view]:
                last = info["terminal_observation"] if view_dones[view] else rows(by_view, view)
                self._describe(view, info, last, dones, infos)
            if view_dones[view]:
                self._end_episode(view, info, infos)
                steps[view] = self.views.reset_infos[view][PLAYERS_KEY]
        self._await_moves(steps, dones)
        return self._unfolded(by_view), rewards, dones, infos

    def _describe(
        self, view: int, view_info: dict[str, Any], last: Any, dones: np.ndarray, infos: list[dict[str, Any]]
    ) -> None:
        """Fills in the `dones` and `infos` of a view's players.

        :param last: the view's observation after the step, and before any reset.
        """
        ends = view_info[PLAYERS_KEY].ends
        if "terminal_observation" in view_info:
            ends = dict.fromkeys(range(self.size), not view_info["TimeLimit.truncated"]) | ends
        own = view_info.get(PLAYER_STEPS, {})
        for row, player in enumerate(self.layout.players):
            index = view * self.size + row
            info = infos[index] = dict(own[player][1]) if player in own else {}
            info.pop("episode", None)  # SB3 takes whatever stands there for a monitor's summary.
            info["TimeLimit.truncated"] = row in ends and not (ends[row] or dones[index])
            if row in ends or dones[index]:
                dones[index] = True
                info["terminal_observation"] = copied(rows(last, row))

    def _end_episode(self, view: int, view_info: dict[str, Any], infos: list[dict[str, Any]]) -> None:
        """Gives the team's summary to one player that moved, so that SB3 counts it once."""
        self.ended_episodes += 1
        index = view * self.size
        while self.idle is not None and self.idle[index]:
            index += 1
        infos[index]["episode"] = view_info["episode"]

    def _await_moves(self, steps: list[PlayerStep], dones: np.ndarray) -> None:
        waits = ~np.array([step.to_move for step in steps], bool).ravel()
        self.between_episodes = dones & waits
        self.will_idle = waits if np.count_nonzero(waits) else None

    def _unfolded(self, by_view: Any) -> Any:
        if isinstance(by_view, dict):
            return {key: self._unfolded(part) for key, part in by_view.items()}
        return by_view.reshape(self.num_envs, *by_view.shape[2:])

    def steps_taken(self) -> int:
        return self.views.num_envs

    def start_checkpoints(self, objects: Mapping[str, Any], has_outside_code: bool) -> TeamCheckpoints:
        return TeamCheckpoints(self, self.views.start_checkpoints(objects, has_outside_code))

    def wrapper_stats(self) -> WrapperStats:
        return self.views.wrapper_stats()

    def freeze_wrappers(self, stats: WrapperStats) -> None:
        self.views.freeze_wrappers(stats)

    def integer_action_space(self) -> Space[Any] | None:
        return self.layout.action_space if is_integer_box(self.layout.action_space) else None

    def check_seen(self, observations: Any, infos: Sequence[dict[str, Any]] = ()) -> None:
        self.views.check_seen(observations, infos)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        return self.views.seed(seed)

    def get_images(self) -> Sequence[np.ndarray | None]:
        return self.views.get_images()

    def close(self) -> None:
        self.views.close()

    def has_attr(self, attr_name: str) -> bool:
        return self.views.has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self.views.get_attr(attr_name, self._views_of(indices))

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self.views.set_attr(attr_name, value, self._views_of(indices))

    def env_is_wrapped(self, wrapper_class: Any, indices: VecEnvIndices = None) -> list[bool]:
        return self.views.env_is_wrapped(wrapper_class, self._views_of(indices))

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        """Calls each view once. Its players share the result, except that each has its own row of the masks."""
        views = list(dict.fromkeys(self._views_of(indices)))
        results = dict(zip(views, self.views.env_method(method_name, *args, indices=views, **kwargs), strict=True))
        if method_name == "action_masks":
            return [results[index // self.size][index % self.size] for index in self._get_indices(indices)]
        return [results[view] for view in self._views_of(indices)]

    def _views_of(self, indices: VecEnvIndices) -> list[int]:
        return [index // self.size for index in self._get_indices(indices)]


def whole_envs(vec_env: VecEnv) -> CoreVecEnv:
    """The core vector env that has one copy for each env, however many players that has."""
    core = core_of(vec_env)
    return core.views if isinstance(core, TeamVecEnv) else core


class TurnFrameStack(VecFrameStack):
    """Stacks what a player saw at its own moves, and nothing from while it waits."""

    def step_wait(self) -> Any:
        stacks = getattr(self.stacked_obs, "sub_stacked_observations", {None: self.stacked_obs}).values()
        before = [stack.stacked_obs for stack in stacks]
        observations, rewards, dones, infos = super().step_wait()
        if (will_idle := core_of(self).will_idle) is not None:
            waits = will_idle & ~dones
            for stack, frames in zip(stacks, before, strict=True):
                stack.stacked_obs[waits] = frames[waits]
        return observations, rewards, dones, infos
