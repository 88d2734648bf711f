"""PPO's update, with and without action masks."""

from statistics import fmean
from typing import Any, NamedTuple

from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO

from seedbed.runners.sb3.fast.batch import Batch, Minibatches
from seedbed.runners.sb3.fast.kernels.compiling import NO_VECTOR
from seedbed.runners.sb3.fast.kernels.losses import clipped_surrogate, squared_error
from seedbed.runners.sb3.fast.kernels.statistics import standardise
from seedbed.runners.sb3.fast.on_policy import ActorCritic, FastOnPolicy


class _Losses(NamedTuple):
    """What one minibatch measured."""

    policy_gradient_loss: float
    value_loss: float
    entropy_loss: float
    clip_fraction: float
    approx_kl: float


class _ProximalUpdate(FastOnPolicy):
    # Set by SB3's class.
    batch_size: int
    n_epochs: int
    clip_range: Any
    clip_range_vf: Any
    normalize_advantage: bool
    target_kl: float | None

    def _update(self, networks: ActorCritic) -> None:
        """Runs the epochs of minibatch steps on the rollout. It stops early if the KL passes 1.5 × `target_kl`."""
        rollout = self._rollout()
        minibatches = Minibatches(rollout, self.rollout_buffer.n_envs, self.batch_size or len(rollout.returns))
        clip_ranges = {"clip_range": self.clip_range(self._current_progress_remaining)}
        if self.clip_range_vf is not None:
            clip_ranges["clip_range_vf"] = self.clip_range_vf(self._current_progress_remaining)

        losses: list[_Losses] = []
        has_stopped = False
        for _ in range(self.n_epochs):
            epoch_start = len(losses)
            for batch in minibatches.shuffled():
                losses.append(self._backward(networks, batch, **clip_ranges))
                has_stopped = self.target_kl is not None and losses[-1].approx_kl > 1.5 * self.target_kl
                if has_stopped:
                    break
                networks.parameters.step(self.max_grad_norm)
            self._n_updates += 1
            if has_stopped:
                break

        # As in SB3, these are means over all minibatches, but the KL is the last epoch's and the loss the last one.
        metrics = dict(zip(_Losses._fields, map(fmean, zip(*losses, strict=True)), strict=True))
        metrics["approx_kl"] = fmean(each.approx_kl for each in losses[epoch_start:])
        last = losses[-1]
        metrics["loss"] = last.policy_gradient_loss + self.vf_coef * last.value_loss + self.ent_coef * last.entropy_loss
        self._record_update(**metrics, **clip_ranges, **self._shared_metrics(networks, rollout))

    def _backward(
        self, networks: ActorCritic, batch: Batch, clip_range: float, clip_range_vf: float | None = None
    ) -> _Losses:
        """Fills the networks' gradients with those of PPO's loss on a minibatch.

        Each loss turns its first argument into the gradient at it.
        """
        if self.normalize_advantage and len(batch.advantages) > 1:
            standardise(batch.advantages)
        log_probs, entropy = networks.evaluate_actions(batch.features, batch.actions, batch.masks)
        policy_loss, clip_fraction, approx_kl = clipped_surrogate(
            log_probs, batch.log_probs, batch.advantages, clip_range
        )
        networks.actor.backward(log_probs, self.ent_coef)

        values = networks.critic.forward(batch.features)
        old_values = NO_VECTOR if clip_range_vf is None else batch.values
        value_loss = squared_error(values, batch.returns, self.vf_coef, old_values, clip_range_vf or 0.0)
        networks.critic.backward(values)
        return _Losses(policy_loss, value_loss, -entropy, clip_fraction, approx_kl)


class FastPPO(_ProximalUpdate, PPO):  # type: ignore[misc]
    """SB3's PPO on the fast engine."""


class FastMaskablePPO(_ProximalUpdate, MaskablePPO):  # type: ignore[misc]
    """sb3-contrib's MaskablePPO on the fast engine."""

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> Any:
        """As SB3's, and sooner for a batch."""
        count = self.actor_features.count(observation)
        networks = self.networks() if count else None
        if not count or networks is None:
            return MaskablePPO.predict(self, observation, state, episode_start, deterministic, action_masks)
        return self._predict_batch(networks, observation, count, action_masks, deterministic), state
