"""Notes an env's current episode, so that it can be played again."""

from functools import partial, update_wrapper
from typing import Any, TypedDict

import gymnasium as gym
import numpy as np

MAX_REPLAYED_STEPS = 200_000
SCALAR_TYPES = {bool, int, float, str, type(None)}


class EpisodeStart(TypedDict):
    """An env's reset: its arguments, and the env's state just before it."""

    arguments: dict[str, Any]
    generator: Any
    # A curriculum's level, or a count of episodes, outlives the episode.
    scalars: dict[str, Any]


class EpisodeLog:
    """Notes what reaches the innermost env since its last reset.

    It replaces the env's two methods, where a wrapper would hide the env's attributes from the next one out.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.env = env
        self._step = env.step
        self._reset = env.reset
        self.start = EpisodeStart(arguments={}, generator=None, scalars={})
        self.actions: list[Any] = []
        self.observation: Any = None
        # Gymnasium's checker reads the signature of reset.
        reset = update_wrapper(partial(self.reset), env.reset, updated=())
        vars(env).update(step=self.step, reset=reset)

    def reset(self, **arguments: Any) -> Any:
        generator = self.env._np_random
        start = EpisodeStart(
            arguments=arguments,
            generator=None if generator is None else generator.bit_generator.state,
            scalars={name: value for name, value in vars(self.env).items() if type(value) in SCALAR_TYPES},
        )
        result = self._reset(**arguments)
        self.start = start
        self.actions = []
        self.observation = result[0]
        return result

    def step(self, action: Any) -> Any:
        if len(self.actions) < MAX_REPLAYED_STEPS:
            self.actions.append(action.copy() if type(action) is np.ndarray else action)
        result = self._step(action)
        self.observation = result[0]
        return result

    def replay(self, start: EpisodeStart, actions: list[Any]) -> None:
        """Resets the env as it was reset then, and takes the same actions."""
        attributes = vars(self.env)
        for name, value in start["scalars"].items():
            if type(attributes.get(name)) in SCALAR_TYPES:
                attributes[name] = value
        if start["generator"] is not None:
            self.env.np_random.bit_generator.state = start["generator"]
        self.reset(**start["arguments"])
        for action in actions:
            self.step(action)
