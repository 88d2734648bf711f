"""Plays an Atari game in ale-py's vector env, as SB3's `AtariWrapper` does in single ones.

ale-py only skips frames, shrinks the screen and starts games with no-ops. Rewards are clipped and lives are told apart
here, after the game's score is taken.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from numpy import ndarray

from seedbed.config.atari.batched import wrapper_arguments
from seedbed.library_warnings import quiet_ale
from seedbed.runners.sb3.envs.base import import_registering_code, registered_env
from seedbed.runners.sb3.envs.batched.adapters import BatchStep, MaskedResetBatch
from seedbed.runners.sb3.envs.batched.arrays import Infos
from seedbed.runners.sb3.envs.batched.vec_env import AgentStep, BatchedVecEnv
from seedbed.runners.sb3.spec import Sb3Spec

# The actions that `AtariWrapper` takes by itself: a no-op after a lost life, and two that start a game that has FIRE.
_NOOP = [0]
_FIRE = [1, 2]


class AtariVecEnv(BatchedVecEnv):
    """No copy can step alone, so one that takes the wrapper's own actions is idle meanwhile. Lengths count frames."""

    CHANGING = (*BatchedVecEnv.CHANGING, "lives", "actions_left")

    def __init__(self, spec: Sb3Spec, count: int, is_training: bool, max_steps: int | None) -> None:
        self.options = wrapper_arguments(spec)
        env = _vector_env(spec, count, self.options)
        batch = MaskedResetBatch(env)
        size = self.options["screen_size"]
        batch.observation_space = spaces.Box(0, 255, (size, size, 1), np.uint8)
        super().__init__(batch, {"env_id": "ignore"} | spec.info, is_training, max_steps)
        self.may_idle = count > 1
        has_fire = any(action.name == "FIRE" for action in env.ale.get_action_set())
        self.opening = _FIRE if has_fire else []
        self.own_actions = np.array(_NOOP + self.opening)
        self.lives = np.zeros(count, np.int64)
        # How many of `own_actions` each copy has yet to take.
        self.actions_left = np.zeros(count, np.int64)

    def _reset_all(self, seed: int | None) -> Any:
        observations = super()._reset_all(seed)
        self.lives[:] = self.actions_left[:] = 0
        for action in self.opening:
            step = BatchStep(*self.stepper.step(np.full(self.num_envs, action)))
            self._measure(step, step.terminated | step.truncated, None)
            observations = step.observations
        return observations

    def _step(self, actions: ndarray) -> AgentStep:
        step = self._one_step(actions)
        while self.will_idle is not None and self.will_idle.all():
            step.observations = self._one_step(actions).observations
        return step

    def _one_step(self, actions: ndarray) -> AgentStep:
        is_forced = self.actions_left > 0
        actions = np.where(is_forced, self.own_actions[-self.actions_left], actions)
        self.actions_left -= is_forced
        step = super()._step(actions)
        idle = is_forced if step.idle is None else is_forced | step.idle
        game_over = step.ended
        lives = np.where(game_over, 0, step.infos["lives"])
        lost_life = (lives > 0) & (lives < self.lives) & ~idle & self.options["terminal_on_life_loss"]
        if not step.has_reset_all:
            self.lives = lives
            self.actions_left[game_over] = len(self.opening)
            self.actions_left[lost_life] = len(self.own_actions)

        rewards = np.sign(step.rewards) if self.options["clip_reward"] else step.rewards
        step.rewards = np.where(idle, 0.0, rewards)
        step.terminated = step.terminated | lost_life
        step.ended = (game_over | lost_life) & ~idle
        step.idle = idle if idle.any() else None
        will_be_forced = self.actions_left > 0
        if will_be_forced.any():
            self.will_idle = will_be_forced if self.will_idle is None else will_be_forced | self.will_idle
            step.observations[will_be_forced] = step.last_observations[will_be_forced]
        return step

    def _durations(self, infos: Infos, is_playing: Any) -> Any:
        return (infos["episode_frame_number"] - self.monitor.lengths) * is_playing


def _vector_env(spec: Sb3Spec, count: int, options: dict[str, Any]) -> Any:
    assert spec.env_id
    import_registering_code(spec.env_id)
    quiet_ale()
    from ale_py.vector_env import AtariVectorEnv

    of_game = registered_env(gym.spec, spec.env_id.rpartition(":")[2]).kwargs | spec.env_kwargs
    return AtariVectorEnv(
        of_game["game"],
        count,
        num_threads=spec.torch_threads,
        max_num_frames_per_episode=of_game["max_num_frames_per_episode"],
        repeat_action_probability=of_game["repeat_action_probability"],
        full_action_space=of_game["full_action_space"],
        frameskip=options["frame_skip"],
        maxpool=options["frame_skip"] > 1,
        noop_max=options["noop_max"] + 1,  # It draws a number below this one.
        img_height=options["screen_size"],
        img_width=options["screen_size"],
        stack_num=1,
        reward_clipping=False,
        use_fire_reset=False,
    )
