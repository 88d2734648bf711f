"""PPO's update for MLP policies, in NumPy."""

from typing import NamedTuple

import numpy as np
from stable_baselines3 import PPO

from seedbed.engines.fast.batch import Batch
from seedbed.engines.fast.distributions import evaluate_actions
from seedbed.engines.fast.networks import Networks
from seedbed.engines.fast.on_policy import FastOnPolicy


class _Losses(NamedTuple):
    """What one minibatch measured."""

    policy_gradient_loss: float
    value_loss: float
    entropy_loss: float
    clip_fraction: float
    approx_kl: float


class FastPPO(FastOnPolicy, PPO):  # type: ignore[misc]
    """SB3's PPO, with NumPy in place of torch for collecting and updating."""

    def train(self) -> None:
        """Runs the epochs of minibatch steps on the rollout. It stops early if the KL passes 1.5 × `target_kl`."""
        self._update_learning_rate(self.policy.optimizer)
        networks = self.networks()
        rollout = self._rollout_batch()
        clip_range = self.clip_range(self._current_progress_remaining)  # type: ignore[operator]
        clip_range_vf = None
        if self.clip_range_vf is not None:
            clip_range_vf = self.clip_range_vf(self._current_progress_remaining)  # type: ignore[operator]

        losses_by_epoch = []
        for _ in range(self.n_epochs):
            epoch_losses, stopped = self._train_epoch(networks, rollout.shuffled(), clip_range, clip_range_vf)
            losses_by_epoch.append(epoch_losses)
            self._n_updates += 1
            if stopped:
                break

        metrics = self._metrics(losses_by_epoch)
        metrics["clip_range"] = clip_range
        if clip_range_vf is not None:
            metrics["clip_range_vf"] = clip_range_vf
        self._record_update(networks, rollout, metrics)

    def _train_epoch(
        self, networks: Networks, rollout: Batch, clip_range: float, clip_range_vf: float | None
    ) -> tuple[list[_Losses], bool]:
        """Takes a step on each minibatch. Gives their losses, and whether `target_kl` stopped the epoch."""
        epoch_losses = []
        for start in range(0, rollout.size, self.batch_size):
            losses = self._backward(networks, rollout.minibatch(start, self.batch_size), clip_range, clip_range_vf)
            epoch_losses.append(losses)
            if self.target_kl is not None and losses.approx_kl > 1.5 * self.target_kl:
                return epoch_losses, True
            networks.step(self.max_grad_norm)
        return epoch_losses, False

    def _backward(self, networks: Networks, batch: Batch, clip_range: float, clip_range_vf: float | None) -> _Losses:
        """Fills the networks' gradients with those of PPO's loss on a minibatch."""
        size = batch.size
        advantages = batch.advantages
        if self.normalize_advantage and size > 1:
            advantages = batch.normalised_advantages()
        distribution = evaluate_actions(networks, batch.features, batch.actions)
        log_ratio = distribution.log_prob - batch.log_probs
        ratio = np.exp(log_ratio)
        clipped_ratio = np.minimum(np.maximum(ratio, 1 - clip_range), 1 + clip_range)
        surrogate = advantages * ratio
        clipped_surrogate = advantages * clipped_ratio
        # The loss takes the smaller surrogate, and the clipped one has no gradient.
        has_gradient = surrogate <= clipped_surrogate
        log_prob_grad = surrogate * has_gradient / -size
        networks.actor.backward(distribution.backward(log_prob_grad, self.ent_coef))

        values = networks.critic.forward(batch.features)[0]
        if clip_range_vf is None:
            errors = values - batch.returns
            unclipped_errors = errors
        else:
            change = values - batch.values
            errors = batch.values + change.clip(-clip_range_vf, clip_range_vf) - batch.returns
            unclipped_errors = errors * (np.abs(change) <= clip_range_vf)
        networks.critic.backward(unclipped_errors[None] * (2 * self.vf_coef / size))

        return _Losses(
            policy_gradient_loss=-float(np.add.reduce(np.minimum(surrogate, clipped_surrogate))) / size,
            value_loss=float(errors.dot(errors)) / size,
            entropy_loss=-distribution.entropy,
            clip_fraction=np.count_nonzero(ratio != clipped_ratio) / size,
            approx_kl=float(np.add.reduce(ratio - 1 - log_ratio)) / size,
        )

    def _metrics(self, losses_by_epoch: list[list[_Losses]]) -> dict[str, float]:
        """As in SB3, these are means over all minibatches, but the KL is the last epoch's and the loss the last one."""
        all_losses = [losses for epoch in losses_by_epoch for losses in epoch]
        last = all_losses[-1]
        last_terms = [last.policy_gradient_loss, last.value_loss, last.entropy_loss]
        metrics = _Losses(*np.mean(all_losses, axis=0))._asdict()
        metrics["approx_kl"] = np.mean([losses.approx_kl for losses in losses_by_epoch[-1]])
        metrics["loss"] = np.dot(last_terms, [1, self.vf_coef, self.ent_coef])
        return metrics
