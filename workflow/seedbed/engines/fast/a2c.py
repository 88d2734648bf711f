"""A2C's update for MLP policies, in NumPy."""

from stable_baselines3 import A2C

from seedbed.engines.fast.distributions import evaluate_actions
from seedbed.engines.fast.on_policy import FastOnPolicy


class FastA2C(FastOnPolicy, A2C):  # type: ignore[misc]
    """SB3's A2C, with NumPy in place of torch for collecting and updating."""

    def train(self) -> None:
        """Takes one gradient step on the whole rollout."""
        self._update_learning_rate(self.policy.optimizer)
        networks = self.networks()
        batch = self._rollout_batch()
        size = batch.size
        advantages = batch.normalised_advantages() if self.normalize_advantage else batch.advantages
        distribution = evaluate_actions(networks, batch.features, batch.actions)
        networks.actor.backward(distribution.backward(advantages / -size, self.ent_coef))
        errors = networks.critic.forward(batch.features)[0] - batch.returns
        networks.critic.backward(errors[None] * (2 * self.vf_coef / size))
        networks.step(self.max_grad_norm)
        self._n_updates += 1
        metrics = {
            "policy_loss": -float(advantages.dot(distribution.log_prob)) / size,
            "value_loss": float(errors.dot(errors)) / size,
            "entropy_loss": -distribution.entropy,
        }
        self._record_update(networks, batch, metrics)
