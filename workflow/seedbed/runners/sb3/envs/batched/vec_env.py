"""The core vector env over a batched env."""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from numpy import ndarray

from seedbed.runners.sb3.checkpoint.batched_envs import BatchCheckpoints
from seedbed.runners.sb3.envs.batched.adapters import ACTION_MASKS, BatchAdapter, BatchStep
from seedbed.runners.sb3.envs.batched.arrays import FINAL_INFO, FINAL_OBS, Infos, info_of, rows
from seedbed.runners.sb3.envs.batched.making import describe
from seedbed.runners.sb3.envs.batched.monitor import BatchMonitor
from seedbed.runners.sb3.envs.core import CoreVecEnv, EnvCheckpoints
from seedbed.runners.sb3.envs.events import EnvEvents
from seedbed.runners.sb3.envs.faults import LARGEST_REWARD, EnvFault, is_finite, observation_check, reward_fault
from seedbed.runners.sb3.envs.integer_actions import as_floats, is_integer_box, rounded
from seedbed.runners.sb3.envs.vector import env_seed
from seedbed.runners.sb3.envs.wrapper_stats import WrapperStats
from seedbed.runners.sb3.envs.zero_based import start_of, zero_based, zero_based_space
from seedbed.watchdog import Activity, ping

# An enum's members are slow to look up.
_STEPPING_ENVS, _OTHER = Activity.STEPPING_ENVS, Activity.OTHER


@dataclass(slots=True)
class AgentStep:
    """A step of all copies as the agent meets it."""

    observations: Any
    # The observations before any reset in this step.
    last_observations: Any
    rewards: ndarray
    terminated: ndarray
    # The copies whose episodes have ended. None of them is idle.
    ended: ndarray
    idle: ndarray | None
    infos: Infos
    # What goes in `info["episode"]`, by copy.
    summaries: dict[int, dict[str, Any]]
    has_reset_all: bool = False


class BatchedVecEnv(CoreVecEnv):
    """Gives SB3 a batched env, and measures its episodes.

    One copy cannot always be reset alone. So once `max_steps` has cut an episode, each copy idles from the end of its
    own, and the last end resets them all.
    """

    # The attributes that change from step to step, beside those of the batch and the monitor.
    CHANGING: tuple[str, ...] = ("resetting", "will_idle", "got_nan_action")

    def __init__(self, batch: BatchAdapter, rules: Mapping[str, str], is_training: bool, max_steps: int | None) -> None:
        """:param rules: for the keys of `info`.
        :param max_steps: cuts longer episodes.
        """
        self.batch = batch
        # Takes each call that changes the batch. In training it is the journal.
        self.stepper: Any = batch
        action_space = as_floats(zero_based_space(batch.action_space))
        super().__init__(batch.num_envs, zero_based_space(batch.observation_space), action_space)
        self.monitor = BatchMonitor(self.num_envs, rules)
        self.is_training = is_training
        self.max_steps = max_steps
        self.may_idle = batch.resets_late or (max_steps is not None and self.num_envs > 1)
        # The copies that spend the next step on their reset.
        self.resetting: ndarray | None = None
        # The copies that wait for the reset after a cut.
        self.waiting: ndarray | None = None
        # What an env gives back for the NaN of a diverged agent is not its fault, also in later episodes.
        self.got_nan_action = False
        self.actions: Any = None
        self._check_observation = observation_check(batch.observation_space)
        self._action_start = start_of(batch.action_space)
        self._observation_start = start_of(batch.observation_space)
        self._integer_actions = batch.action_space if is_integer_box(batch.action_space) else None
        self._action_shape = (self.num_envs, *(action_space.shape or ()))

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        """A batch takes one seed, and may give its copies those that follow. So those of runs lie far apart."""
        return super().seed(None if seed is None else env_seed(seed, 0, independent=self.is_training))

    def reset(self) -> Any:
        seed = self._seeds[0]
        self._reset_seeds()
        self.idle = None
        ping(_STEPPING_ENVS)
        observations = self._reset_all(seed)
        ping(_OTHER)
        return self._for_agent(observations)

    def _reset_all(self, seed: int | None) -> Any:
        self.monitor.clear()
        self.resetting = self.waiting = self.will_idle = None
        observations, _ = self.stepper.reset(seed=seed)
        self._check(observations, "reset")
        return observations

    def step_async(self, actions: ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> Any:
        if self.before_step is not None:
            self.before_step()
        ping(_STEPPING_ENVS)
        step = self._step(self._for_env(self.actions))
        ping(_OTHER)
        self.idle = step.idle
        dones = step.ended.copy() if step.idle is None else step.ended | step.idle
        infos = self._infos(step, dones)
        return self._for_agent(step.observations), step.rewards.astype(np.float32), dones, infos

    def _step(self, actions: ndarray) -> AgentStep:
        result = self.stepper.step(actions)
        observations, rewards, terminated, truncated, infos = result
        last_observations = infos.get(FINAL_OBS, observations)
        ended = terminated | truncated
        idle = self.resetting if self.waiting is None else self.waiting
        if self.batch.resets_late:
            self.resetting = ended if np.count_nonzero(ended) and FINAL_OBS not in infos else None
        if idle is not None and idle is self.waiting:
            ended, rewards = ended & ~idle, np.where(idle, 0.0, rewards)
            result = BatchStep(observations, rewards, terminated, truncated, infos)
        self._measure(result, ended, idle)

        was_cut = None
        if self.max_steps is not None and self.monitor.lengths.max() >= self.max_steps:
            was_cut = (self.monitor.lengths >= self.max_steps) & ~ended
            ended = ended | was_cut
        summaries = self._end_episodes(ended, was_cut)
        step = AgentStep(observations, last_observations, rewards, terminated, ended, idle, infos, summaries)
        self.will_idle = self.resetting
        if self.waiting is not None or (was_cut is not None and was_cut.any()):
            self.waiting = self.will_idle = ended if self.waiting is None else self.waiting | ended
            if self.waiting.all():
                step.infos = deepcopy(infos)
                step.observations, step.has_reset_all = self._reset_all(None), True
        return step

    def _measure(self, step: BatchStep, ended: ndarray, idle: ndarray | None) -> None:
        """Checks a step, and adds it to the episodes of the copies that are not idle."""
        observations, rewards, _, _, infos = step
        is_playing = True if idle is None else ~idle
        monitor = self.monitor
        monitor.returns += rewards
        monitor.lengths += self._durations(infos, is_playing)
        if infos:
            if FINAL_INFO in infos:
                monitor.add_infos(infos[FINAL_INFO], ended)
                is_playing = is_playing & ~ended
            monitor.add_infos(infos, is_playing)
            if FINAL_OBS in infos:
                self._check(infos[FINAL_OBS], "step")
        self._check(observations, "step")
        # A NaN fails this comparison.
        if not math.sqrt(np.vdot(rewards, rewards)) <= LARGEST_REWARD:
            for index in (~(np.abs(rewards) <= LARGEST_REWARD)).nonzero()[0]:
                self._report(reward_fault(rewards[index]), "step", index)

    def _durations(self, infos: Infos, is_playing: Any) -> Any:
        """What a step adds to each episode's length."""
        return is_playing

    def _end_episodes(self, ended: ndarray, was_cut: ndarray | None) -> dict[int, dict[str, Any]]:
        episodes, summaries = [], {}
        for index in ended.nonzero()[0].tolist():
            episode, summaries[index] = self.monitor.end(index, was_cut is not None and bool(was_cut[index]))
            episodes.append(episode)
        if episodes:
            self.pending_events.append(EnvEvents(episodes))
        return summaries

    def _infos(self, step: AgentStep, dones: ndarray) -> list[dict[str, Any]]:
        """One `info` for each copy, as SB3 has them."""
        infos: list[dict[str, Any]] = [{}] * self.num_envs
        if self.builds_infos:
            infos = [self._info_of(step, index) | {"TimeLimit.truncated": False} for index in range(self.num_envs)]
        done = dones.nonzero()[0]
        if not len(done):
            return infos
        last_observations = self._for_agent(rows(step.last_observations, done))
        for row, index in enumerate(done.tolist()):
            has_ended = step.ended.item(index)
            info = infos[index] = self._info_of(step, index)
            info["TimeLimit.truncated"] = has_ended and not step.terminated.item(index)
            info["terminal_observation"] = rows(last_observations, row)
            if has_ended and index in step.summaries:
                info["episode"] = step.summaries[index]
        return infos

    def _info_of(self, step: AgentStep, index: int) -> dict[str, Any]:
        infos = step.infos
        if not infos or (step.idle is not None and step.idle[index]):
            return {}
        if FINAL_INFO in infos and step.ended[index]:
            infos = infos[FINAL_INFO]
        # SB3 takes whatever stands under "episode" for a monitor's summary.
        own = {key: value for key, value in infos.items() if key not in (FINAL_OBS, FINAL_INFO, "episode", "_episode")}
        return info_of(own, index, self.num_envs)

    def _for_env(self, actions: Any) -> ndarray:
        if self._integer_actions is not None:
            return rounded(np.reshape(actions, self._action_shape), self._integer_actions)
        actions = np.array(actions, self.batch.action_space.dtype).reshape(self._action_shape)
        return actions if self._action_start is None else actions + self._action_start

    def _for_agent(self, observations: Any) -> Any:
        if self._observation_start is not None:
            observations = zero_based(observations, self._observation_start)
        space: Any = self.observation_space
        if type(observations) is dict:
            return {key: np.asarray(observations[key], part.dtype) for key, part in space.items()}
        return np.asarray(observations, space.dtype)

    def _check(self, observations: Any, method: str) -> None:
        if self._check_observation(observations):
            for index in range(self.num_envs):
                if fault := self._check_observation(rows(observations, index)):
                    self._report(fault, method, index)

    def _report(self, fault: EnvFault, method: str, index: int) -> None:
        self.got_nan_action = self.got_nan_action or not is_finite(self.actions)
        if not self.got_nan_action:
            moment = f" for copy {index}"
            if method == "step":
                moment += f" at step {self.monitor.lengths[index]:,} of an episode"
            hint = "Correct the env." if "`wrappers`" in fault.hint else fault.hint
            source = f"{self.batch.name}.{method} returned"
            self._checked(EnvEvents(fault=fault._replace(source=source, moment=moment, hint=hint)))

    def start_checkpoints(self, objects: Mapping[str, Any], has_outside_code: bool) -> EnvCheckpoints:
        return BatchCheckpoints(self, objects, has_outside_code)

    def wrapper_stats(self) -> WrapperStats:
        return {}  # Wrappers that gather statistics are refused.

    def freeze_wrappers(self, stats: WrapperStats) -> None:
        pass

    def integer_action_space(self) -> spaces.Space[Any] | None:
        return self._integer_actions

    def close(self) -> None:
        self.batch.env.close()

    def get_images(self) -> Sequence[ndarray | None]:
        return list(self.batch.pictures())

    def has_attr(self, attr_name: str) -> bool:
        return self.batch.has_attr(attr_name)

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        chosen = list(self._get_indices(indices))
        if attr_name == "render_mode":
            return [getattr(self.batch.env, attr_name, None)] * len(chosen)
        return self.batch.get_attr(attr_name, chosen)

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        self.stepper.set_attr(attr_name, value, list(self._get_indices(indices)))

    def env_method(self, method_name: str, *arguments: Any, indices: Any = None, **keywords: Any) -> list[Any]:
        chosen = list(self._get_indices(indices))
        if method_name == "__str__":
            return [describe(self.batch)] * len(chosen)
        # Masks are read at each step and change nothing, so a replay can do without them.
        callee = self.batch if method_name == ACTION_MASKS else self.stepper
        results = callee.call(method_name, chosen, *arguments, **keywords)
        if method_name == ACTION_MASKS and self.resetting is not None:
            # After its last step a copy may have no legal action, and the next step ignores the one that it gets.
            return [np.ones_like(mask) if self.resetting[i] else mask for i, mask in zip(chosen, results, strict=True)]
        return results

    def env_is_wrapped(self, wrapper_class: type, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
