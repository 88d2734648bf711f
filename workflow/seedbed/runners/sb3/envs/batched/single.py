"""A batch of one as an ordinary env, for what looks at one copy: videos, the precheck and a script's loader."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from seedbed.runners.sb3.envs.batched.adapters import ACTION_MASKS, BatchAdapter
from seedbed.runners.sb3.envs.batched.arrays import FINAL_INFO, FINAL_OBS, info_of, rows


class BatchOfOne(gym.Env[Any, Any]):
    """:param make: gives a batch of one copy for a seed."""

    def __init__(self, make: Callable[[int], BatchAdapter]) -> None:
        self.make = make
        self.batch = batch = make(0)
        self.observation_space = batch.observation_space
        self.action_space = batch.action_space
        self.metadata = dict(getattr(batch.env, "metadata", {}))
        self.render_mode = getattr(batch.env, "render_mode", None)
        # The first observations of the episode that the batch has begun by itself.
        self._next_first: Any = None
        if batch.has_attr(ACTION_MASKS):
            self.action_masks = lambda: self.batch.call(ACTION_MASKS, [0])[0]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        super().reset(seed=seed)
        observations, self._next_first = self._next_first, None
        if seed is not None and self.batch.made_with_seed is not None:
            self.close()
            self.batch = self.make(seed)
        if seed is not None or observations is None:
            observations, _ = self.batch.reset(seed)
        return rows(observations, 0), {}

    def step(self, action: Any) -> Any:
        observations, rewards, terminated, truncated, infos = self.batch.step(np.array([action]))
        self._next_first = observations if FINAL_OBS in infos else None
        info = info_of(infos.get(FINAL_INFO, infos), 0, 1)
        info.pop(FINAL_OBS, None)
        return rows(infos.get(FINAL_OBS, observations), 0), rewards.item(), terminated.item(), truncated.item(), info

    def render(self) -> Any:
        pictures = self.batch.pictures() if self.render_mode else None
        return None if pictures is None else pictures[0]

    def close(self) -> None:
        self.batch.env.close()
