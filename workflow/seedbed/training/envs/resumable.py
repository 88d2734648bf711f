"""Saves and restores one env: by pickling where that is faithful, else by replaying the current episode."""

import io
from functools import partial, update_wrapper
from typing import Any

import gymnasium as gym
import numpy as np

from seedbed.training.checkpoint import pickling
from seedbed.training.envs.monitor import EpisodeMonitor
from seedbed.training.randomness import generator_states, set_generator_states
from seedbed.training.recording.stats import Entry, collect_stats, ignoring_stats

CUT_EPISODE = "seedbed/cut_episode"
STATS = "seedbed/stats"
MAX_REPLAYED_STEPS = 200_000
_SCALARS = {bool, int, float, str, type(None)}
_REBUILT = {"env", "step", "reset", "spec", "_cached_spec", "_saved_kwargs"}


def _is_plain(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype != object
    if type(value) in (list, tuple, set, dict):
        return all(map(_is_plain, value.items() if isinstance(value, dict) else value))
    return type(value) in _SCALARS or isinstance(value, np.generic | np.random.Generator | np.random.RandomState)


def _equal(first: Any, second: Any) -> bool:
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_equal(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_equal, first, second))
    if isinstance(first, np.random.Generator) and isinstance(second, np.random.Generator):
        return _equal(first.bit_generator.state, second.bit_generator.state)
    return bool(np.array_equal(first, second, equal_nan=np.asarray(first).dtype.kind == "f"))


class EpisodeLog:
    """Notes what reaches the innermost env since its last reset.

    It replaces the env's two methods, where a wrapper would hide the env's attributes from the next one out.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self.env, self._step, self._reset = env, env.step, env.reset
        self.start: dict[str, Any] = {}
        self.actions: list[Any] = []
        self.observation: Any = None
        # Gymnasium's checker reads the signature of reset.
        vars(env).update(step=self.step, reset=update_wrapper(partial(self.reset), env.reset, updated=()))

    def reset(self, **arguments: Any) -> Any:
        generator = self.env._np_random
        start = {
            "arguments": arguments,
            "generator": None if generator is None else generator.bit_generator.state,
            # A curriculum's level, or a count of episodes, outlives the episode.
            "scalars": {name: value for name, value in vars(self.env).items() if type(value) in _SCALARS},
        }
        result = self._reset(**arguments)
        self.start, self.actions, self.observation = start, [], result[0]
        return result

    def step(self, action: Any) -> Any:
        if len(self.actions) < MAX_REPLAYED_STEPS:
            self.actions.append(action.copy() if type(action) is np.ndarray else action)
        result = self._step(action)
        self.observation = result[0]
        return result

    def replay(self, start: dict[str, Any], actions: list[Any]) -> None:
        own = vars(self.env)
        own.update({name: value for name, value in start["scalars"].items() if type(own.get(name)) in _SCALARS})
        if start["generator"] is not None:
            self.env.np_random.bit_generator.state = start["generator"]
        self.reset(**start["arguments"])
        for action in actions:
            self.step(action)


class Resumable(gym.Wrapper[Any, Any, Any, Any]):
    """The outermost wrapper of every env. The trainer reaches its methods through the vector env."""

    def __init__(self, env: gym.Env[Any, Any], monitor: EpisodeMonitor, own_process: bool) -> None:
        super().__init__(env)
        self._monitor = monitor
        self._log = EpisodeLog(env.unwrapped)
        self._own_process = own_process
        self._stats: list[Entry] = []
        if own_process:
            collect_stats(self._stats)
        self._layers = [env]
        while isinstance(self._layers[-1], gym.Wrapper):
            self._layers.append(self._layers[-1].env)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**arguments)
        cut, self._monitor.cut_episode = self._monitor.cut_episode, None
        return observation, info if cut is None else info | {CUT_EPISODE: cut}

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        if self._stats:
            result = (*result[:4], result[4] | {STATS: self._stats.copy()})
            self._stats.clear()
        return result

    def _spaces(self) -> list[Any]:
        return [space for layer in self._layers for space in (layer.action_space, layer.observation_space)]

    def seedbed_save(self) -> bytes:
        *wrappers, base = self._layers
        live, log = [*self._layers, *self._spaces()], self._log
        states = [pickling.attributes(layer, _REBUILT) for layer in wrappers]
        lost = [text for pair in zip(wrappers, states, strict=True) for text in pickling.drop_unpicklable(*pair, live)]
        base_state = pickling.attributes(base, _REBUILT)
        pickles = not pickling.chooses_its_state(base) and pickling.can_pickle(base_state, live, faithful_only=True)
        saved = {
            "wrappers": states,
            "spaces": [vars(space) for space in self._spaces()],
            "base": base_state if pickles else {name: value for name, value in base_state.items() if _is_plain(value)},
            "replay": not pickles,
            "episode": (log.start, log.actions, log.observation),
            "generators": generator_states() if self._own_process else None,
            "stats": self._stats,
            "lost": lost,
        }
        file = io.BytesIO()
        pickling.dump(saved, file, live)
        return file.getvalue()

    def seedbed_restore(self, data: bytes) -> tuple[bool, list[str]]:
        """Whether the episode can go on, and what did not come back."""
        *wrappers, base = self._layers
        spaces = self._spaces()
        saved = pickling.load(io.BytesIO(data), [*self._layers, *spaces])
        start, actions, observation = saved["episode"]
        goes_on = self._replay(saved) if saved["replay"] else True
        if not saved["replay"]:
            vars(base).update(saved["base"])
            self._log.start, self._log.actions, self._log.observation = start, actions, observation
        for each, state in zip([*wrappers, *spaces], [*saved["wrappers"], *saved["spaces"]], strict=True):
            vars(each).update(state)
        if saved["generators"]:
            set_generator_states(saved["generators"])
        self._stats[:] = saved["stats"]
        failure = f"{type(base).__name__} does not pickle faithfully, and a replay did not bring its episode back"
        return goes_on, saved["lost"] + ([] if goes_on else [f"{failure}, so the envs were reset"])

    def _replay(self, saved: dict[str, Any]) -> bool:
        start, actions, observation = saved["episode"]
        own = vars(self._layers[-1])
        with ignoring_stats():
            try:
                self._log.replay(start, actions)
                matches = len(actions) < MAX_REPLAYED_STEPS and _equal(self._log.observation, observation)
            except Exception:  # An env that took another course may refuse the recorded actions.
                matches = False
        # What the replay already got right stays, since an array may be a view of the simulator's memory.
        for name, value in saved["base"].items():
            if value is not None and _is_plain(own.get(name)) and not _equal(own.get(name), value):
                own[name] = value
        return matches
