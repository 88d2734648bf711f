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
    for optimizer in filter(None, optimizers):
        if type(optimizer) not in (torch.optim.Adam, torch.optim.AdamW):
            raise UserError(f"engine: fast fuses Adam and AdamW, not {type(optimizer).__name__}. Use `engine: sb3`.")
        for group in optimizer.param_groups:
            group.update(fused=True, foreach=False)


@contextmanager
def _critic_frozen_for_the_actor(model: Any) -> Iterator[None]:
    """The actor's loss passes through the critic, whose own gradients from it are thrown away."""
    # A shared features extractor belongs to the actor, and must keep its gradients.
    weights = [each for group in model.critic.optimizer.param_groups for each in group["params"]]

    def learning(wanted: bool) -> None:
        for each in weights:
            each.requires_grad = wanted

    # Each gradient step begins with the target critic, and turns to the actor after the critic's own step.
    hooks = [
        model.critic_target.register_forward_pre_hook(lambda *_: learning(True)),
        model.critic.optimizer.register_step_post_hook(lambda *_: learning(False)),
    ]
    try:
        yield
    finally:
        learning(True)
        for hook in hooks:
            hook.remove()


class FastDQN(DQN):
    def _setup_model(self) -> None:
        super()._setup_model()
        _fuse(self.policy.optimizer)


class FastSAC(SAC):
    # A slot is not in __dict__, so neither `save` nor a checkpoint takes it along.
    __slots__ = ("_update",)

    def _setup_model(self) -> None:
        super()._setup_model()
        _fuse(self.actor.optimizer, self.critic.optimizer, self.ent_coef_optimizer)
        self._update: SacUpdate | None = None

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False
    ) -> Any:
        if is_plain_batch(observation, self.observation_space) and is_covered(self):
            return sac_actions(self.policy, observation, deterministic), state
        return super().predict(observation, state, episode_start, deterministic)

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        if not is_covered(self):
            with _critic_frozen_for_the_actor(self):
                return super().train(gradient_steps, batch_size)
        optimizers = [self.actor.optimizer, self.critic.optimizer, self.ent_coef_optimizer]
        self._update_learning_rate([each for each in optimizers if each is not None])
        if self._update is None or not self._update.serves(self.policy):
            self._update = SacUpdate(self)
        losses = [
            self._update.step(self, batch_size, step % self.target_update_interval == 0)
            for step in range(gradient_steps)
        ]
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        for name in losses[0]:
            self.logger.record(f"train/{name}", sum(each[name] for each in losses) / gradient_steps)


class FastTD3(TD3):
    def _setup_model(self) -> None:
        super()._setup_model()
        _fuse(self.actor.optimizer, self.critic.optimizer)

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        with _critic_frozen_for_the_actor(self):
            super().train(gradient_steps, batch_size)
