"""A2C's update."""

from stable_baselines3 import A2C

from seedbed.runners.sb3.fast.kernels.compiling import NO_VECTOR
from seedbed.runners.sb3.fast.kernels.losses import squared_error
from seedbed.runners.sb3.fast.kernels.statistics import standardise
from seedbed.runners.sb3.fast.on_policy import ActorCritic, FastOnPolicy


class FastA2C(FastOnPolicy, A2C):  # type: ignore[misc]
    """SB3's A2C on the fast engine."""

    def _update_reads_log_probs(self) -> bool:
        return False

    def _update(self, networks: ActorCritic) -> None:
        """Takes one gradient step on the whole rollout."""
        rollout = self._rollout()

        advantages = rollout.advantages.copy()
        if self.normalize_advantage:
            standardise(advantages)
        log_probs, entropy = networks.evaluate_actions(rollout.features, rollout.actions, rollout.masks)
        log_prob_grad = advantages / -len(advantages)
        networks.actor.backward(log_prob_grad, self.ent_coef)

        values = networks.critic.forward(rollout.features)
        value_loss = squared_error(values, rollout.returns, self.vf_coef, NO_VECTOR, 0.0)
        networks.critic.backward(values)

        networks.parameters.step(self.max_grad_norm)
        self._n_updates += 1
        self._record_update(
            policy_loss=float(log_prob_grad.dot(log_probs)),
            value_loss=value_loss,
            entropy_loss=-entropy,
            **self._shared_metrics(networks, rollout),
        )
