"""What Seedbed asks of the vector env within all vector wrappers, whatever lies behind that."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from stable_baselines3.common.vec_env import VecEnv

from seedbed.runners.sb3.envs.events import EnvEvents
from seedbed.runners.sb3.envs.faults import EnvFault, is_finite
from seedbed.runners.sb3.envs.wrapper_stats import WrapperStats


@dataclass(frozen=True)
class RestoredEnv:
    """How an env's restore went."""

    episode_goes_on: bool
    why_not_exact: list[str]
    # Why the restore needs other evidence, though it may well be exact.
    why_unchecked: list[str]


class Moves(NamedTuple):
    """What one step was to each copy's move, which is a real step and the waiting that follows it."""

    # The copy acted.
    made: np.ndarray
    # It acted or was waiting, so the step's reward and end are its move's.
    ongoing: np.ndarray
    # The step gave the move's next observation or its end.
    completed: np.ndarray
    still_open: np.ndarray


class EnvCheckpoints(ABC):
    """Saves and restores all of a run's envs.

    The envs and the rest of the run may refer to each other's objects, so each passes the other its own by name.
    """

    @abstractmethod
    def checksums(self) -> list[int]:
        """Sums up what the envs have returned, so that a resumed run can be compared with the interrupted one.

        :return: checksums of all observations and rewards since training started.
        """

    @abstractmethod
    def save(self, objects: Mapping[str, Any]) -> tuple[list[bytes], dict[str, Any]]:
        """Saves the envs' states.

        :param objects: those of the rest of the run, by name.
        :return: the states, and the objects within the envs by name.
        """

    @abstractmethod
    def restore(
        self, saved: list[bytes], objects: Mapping[str, Any], most_seconds: float | None, say: Callable[[str], None]
    ) -> tuple[list[RestoredEnv], dict[str, Any]]:
        """Puts the envs back as they were saved, by a replay of their actions where that is needed.

        :param saved: the states that `save` returned.
        :param objects: those of the rest of the run, by name.
        :param most_seconds: how long a replay may take. None forbids it.
        :param say: tells the user of a long replay.
        :return: how each state's restore went, and the objects within the envs by name.
        """


class CoreVecEnv(VecEnv):
    """Its `reset` and `step` raise EnvFaultError for a value that no agent can learn from.

    Whoever steps it takes its events.

    A copy is idle in a step that ignores its action. In no step are all copies idle: the env takes such a step at once,
    and returns its observations for the one before.

    - Between two episodes, each idle step has no reward and is done without a time limit. The step that ends the first
      episode returns its last observation, and the last idle step returns the second episode's first.
    - Within an episode, an idle copy waits for its turn. Its rewards and its end are returned as they come. They belong
      to its last move, which stays open until the copy is done or about to act again; see `follow_moves`.
    """

    # What an error says after the name of a setting that cannot be fitted to idle steps.
    IDLE_REFUSAL = (
        "cannot leave out the steps in which this vector env only resets a copy. Use one that resets in "
        "the same step (Gymnasium's autoreset_mode SameStep, or an SB3 VecEnv), or remove `batched`."
    )

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.pending_events: list[EnvEvents] = []
        self.before_step: Callable[[], None] | None = None
        # False where only Seedbed reads `infos`. The copies that are not done may then share one empty dict.
        self.builds_infos = True
        # The config's vector wrappers may replace a NaN in an observation, so that fault then waits for `check_seen`.
        self.has_vec_wrappers = False
        self.waiting_fault: EnvFault | None = None
        # Whether copies can be idle, and whether also within an episode. Both are fixed when the env is made.
        self.may_idle = False
        self.may_wait = False
        # Whether only its steps will show if any copy idles, as with players that may all stay to the end.
        self.may_never_idle = False
        # For each copy, whether its last step was no step, such as a next-step env's reset. None if no copy's was.
        self.idle: np.ndarray | None = None
        # What `idle` will be after the next step. No agent acts on those copies' observations.
        self.will_idle: np.ndarray | None = None

    @abstractmethod
    def start_checkpoints(self, objects: Mapping[str, Any], has_outside_code: bool) -> EnvCheckpoints:
        """Starts to record what a restore will replay. Call it as training starts.

        :param objects: those of the rest of the run, by name.
        :param has_outside_code: whether code of the user's may change the envs between their steps.
        :return: what saves and restores the envs.
        """

    @abstractmethod
    def wrapper_stats(self) -> WrapperStats:
        """Reads the statistics that the env's wrappers have gathered in training.

        :return: the values by wrapper. Where each copy has its own, the first one's.
        """

    @abstractmethod
    def freeze_wrappers(self, stats: WrapperStats) -> None:
        """Sets the statistics of the env's wrappers, and keeps them from changing.

        :param stats: what `wrapper_stats` returned in training.
        """

    @abstractmethod
    def integer_action_space(self) -> Space[Any] | None:
        """Says whether actions are rounded to integers.

        :return: the env's own Box of integers if they are, and else None.
        """

    def steps_taken(self) -> int:
        """Counts the last step as a run's budget does.

        :return: how many steps of the env it was.
        """
        return self.num_envs if self.idle is None else self.num_envs - int(np.count_nonzero(self.idle))

    def follow_moves(self, was_open: np.ndarray | None, dones: np.ndarray) -> Moves:
        """Says what the last step was to each copy's move.

        :param was_open: `still_open` of the step before, or None after a reset.
        :param dones: of the last step.
        :return: a flag for each copy, in each field.
        """
        made = np.ones(self.num_envs, bool) if self.idle is None else ~self.idle
        ongoing = made if was_open is None else made | was_open
        if self.may_wait and self.will_idle is not None:
            still_open = ongoing & self.will_idle & ~dones
            return Moves(made, ongoing, ongoing & ~still_open, still_open)
        return Moves(made, ongoing, ongoing, np.zeros(self.num_envs, bool))

    def retire(self, index: int) -> None:
        """Says that nobody will read this copy's steps again. It may then stand still, if that changes no other."""

    def take_events(self) -> list[EnvEvents]:
        """Empties the queue of what the envs have reported, such as ended episodes.

        :return: the events since the last call.
        """
        events, self.pending_events = self.pending_events, []
        return events

    def check_seen(self, observations: Any, infos: Sequence[dict[str, Any]] = ()) -> None:
        """Raises the waiting fault, unless the vector wrappers have replaced its value.

        :param observations: as they came out of all vector wrappers.
        :param infos: of the same step, for their terminal observations.
        """
        fault, self.waiting_fault = self.waiting_fault, None
        if fault is not None:
            seen = [observations, *(info.get("terminal_observation") for info in infos)]
            if not all(map(is_finite, seen)):
                raise fault.error()

    def _checked(self, events: EnvEvents) -> EnvEvents:
        if events.fault is not None:
            if not (events.fault.is_replaceable and self.has_vec_wrappers):
                raise events.fault.error()
            self.waiting_fault = events.fault
        return events


def layers(vec_env: VecEnv) -> list[Any]:
    """The layers of a vector env, from the outermost wrapper to the core."""
    found = [vec_env]
    while "venv" in vars(vec_env):
        vec_env = vars(vec_env)["venv"]
        found.append(vec_env)
    return found


def core_of(vec_env: VecEnv) -> CoreVecEnv:
    return layers(vec_env)[-1]
