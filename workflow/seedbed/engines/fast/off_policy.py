"""DQN, SAC and TD3 with what is cheap on torch: fused optimisers, and no gradients that nobody uses."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from stable_baselines3 import DQN, SAC, TD3

from seedbed.engines.fast.acting import is_plain_batch, sac_actions
from seedbed.engines.fast.sac_update import SacUpdate, is_covered
from seedbed.errors import UserError


def _fuse(*optimizers: torch.optim.Optimizer | None) -> None:
    """Switches the optimisers that exist to torch's fused step."""
    for optimizer in optimizers:
        if optimizer is None:
            continue
        if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW):
            raise UserError(f"engine: fast fuses Adam and AdamW, not {type(optimizer).__name__}. Use `engine: sb3`.")
        for group in optimizer.param_groups:
            group.update(fused=True, foreach=False)


def _parameters_of(*optimizers: torch.optim.Optimizer) -> list[torch.Tensor]:
    return [parameter for optimizer in optimizers for group in optimizer.param_groups for parameter in group["params"]]


@contextmanager
def _critic_frozen_for_the_actor(model: Any) -> Iterator[None]:
    """Spares the critic's own gradients from the actor's loss, which passes through it. SB3 throws them away."""
    if not any(parameter.requires_grad for parameter in _parameters_of(model.actor.optimizer)):
        yield  # Torch refuses a loss that reaches no parameter.
        return
    # A shared features extractor belongs to the actor, and must keep its gradients. What the user froze stays so.
    parameters = [parameter for parameter in _parameters_of(model.critic.optimizer) if parameter.requires_grad]

    def set_requires_grad(required: bool) -> None:
        for parameter in parameters:
            parameter.requires_grad = required

    # Each gradient step begins with the target critic, and turns to the actor after the critic's own step.
    hooks = [
        model.critic_target.register_forward_pre_hook(lambda *_: set_requires_grad(True)),
        model.critic.optimizer.register_step_post_hook(lambda *_: set_requires_grad(False)),
    ]
    try:
        yield
    finally:
        set_requires_grad(True)
        for hook in hooks:
            hook.remove()


class FastDQN(DQN):
    """SB3's DQN with a fused optimiser."""

    def _setup_model(self) -> None:
        super()._setup_model()
        _fuse(self.policy.optimizer)


class FastSAC(SAC):
    """SB3's SAC with fused optimisers, and its update in NumPy where `is_covered` allows and no layer is frozen."""

    # A slot is not in __dict__, so neither `save` nor a checkpoint takes it along.
    __slots__ = ("_update",)

    def _setup_model(self) -> None:
        super()._setup_model()
        _fuse(self.actor.optimizer, self.critic.optimizer, self.ent_coef_optimizer)
        self._update: SacUpdate | None = None

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> Any:
        """Gives the same as SB3's `predict`, and sooner on a plain batch."""
        if is_plain_batch(observation, self.observation_space) and is_covered(self):
            return sac_actions(self.policy, observation, deterministic), state
        return super().predict(observation, state, episode_start, deterministic)

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        """Takes the gradient steps, and logs their means under SB3's tags."""
        optimizers: list[torch.optim.Optimizer] = [self.actor.optimizer, self.critic.optimizer]
        if self.ent_coef_optimizer is not None:
            optimizers.append(self.ent_coef_optimizer)
        if not is_covered(self) or not all(parameter.requires_grad for parameter in _parameters_of(*optimizers)):
            with _critic_frozen_for_the_actor(self):
                super().train(gradient_steps, batch_size)
            return
        self._update_learning_rate(optimizers)
        if self._update is None or not self._update.is_view_of(self.policy):
            self._update = SacUpdate(self)
        metrics_by_step = [
            self._update.step(self, batch_size, update_targets=step % self.target_update_interval == 0)
            for step in range(gradient_steps)
        ]
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        for name in metrics_by_step[0]:
            total = sum(metrics[name] for metrics in metrics_by_step)
            self.logger.record(f"train/{name}", total / gradient_steps)


class FastTD3(TD3):
    """SB3's TD3 with fused optimisers."""

    def _setup_model(self) -> None:
        super()._setup_model()
        _fuse(self.actor.optimizer, self.critic.optimizer)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        """Takes SB3's gradient steps, without the critic's gradients from the actor's loss."""
        with _critic_frozen_for_the_actor(self):
            super().train(gradient_steps, batch_size)
