"""The places where an SB3 algorithm's own `learn` calls the trainer."""

from typing import Any, Protocol

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.type_aliases import RolloutReturn

from seedbed.runners.sb3.model.saving import require_saveable
from seedbed.runners.sb3.model.warm_start import deduplicate_changes


class TrainingListener(Protocol):
    """What hears from `learn`. The two methods that return a bool end training with False."""

    def begin(self) -> None: ...

    def between_updates(self) -> bool: ...

    def after_step(self, infos: Any, dones: Any) -> bool: ...

    def after_rollout(self, complete: bool) -> None: ...


def with_rollout_hooks(algorithm: Any, listener: TrainingListener) -> Any:
    """A subclass of the algorithm that calls the listener before and after each rollout.

    Attributes on the model would not do, because `model.save` pickles those.
    """

    class Hooked(algorithm):
        def collect_rollouts(self, *args: Any, **kwargs: Any) -> Any:
            # A callback's on_rollout_start would be too late: gSDE has drawn its noise by then.
            if listener.between_updates():
                result = super().collect_rollouts(*args, **kwargs)
                listener.after_rollout(getattr(result, "continue_training", result))
                return result
            if isinstance(self, OffPolicyAlgorithm):
                return RolloutReturn(episode_timesteps=0, n_episodes=0, continue_training=False)
            return False

    Hooked.__name__ = algorithm.__name__
    return Hooked


class StepHook(BaseCallback):
    """Calls the listener as training starts and after each step.

    It must come last among the callbacks, so that a restore overwrites what their start set up.
    """

    # The fast engine then calls `after_step` in place of `on_step`, and does not watch the model for changes.
    reads_only_outcomes = True

    def __init__(self, listener: TrainingListener) -> None:
        super().__init__()
        self.listener = listener
        self.after_step = listener.after_step

    def _on_training_start(self) -> None:
        if taken := getattr(self.model, "taken_changes", None):
            deduplicate_changes(self.model, taken)
        # A policy that the other callbacks' start has made unfit to save is refused now, not after its training.
        require_saveable(self.model)
        self.listener.begin()

    def _on_step(self) -> bool:
        return self.after_step(self.locals["infos"], self.locals["dones"])
