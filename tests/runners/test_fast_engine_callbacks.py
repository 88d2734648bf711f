"""What users' code changes in a model counts on the fast engine as it does in SB3."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback

from both_engines import (
    CHOICES,
    FAST_CLASSES,
    Random,
    assert_same_training,
    both_models,
    box,
    noise_as_in_sb3,  # noqa: F401
)
from helpers import OFF_POLICY, ON_POLICY, outcome, planned, train
from seedbed.runners.sb3.model.agents import plain_class


def _hook(model):
    model.q_net.q_net[0].register_forward_hook(lambda _module, _inputs, output: output * 2)


def _own_step(model):
    model.policy.optimizer.zero_grad()
    model.q_net.q_net[0].weight.square().sum().backward()
    model.policy.optimizer.step()


def _groups(model):
    first, *rest = model.q_net.parameters()
    model.policy.optimizer = torch.optim.Adam([{"params": [first], "betas": (0.1, 0.2)}, {"params": rest}])


def _new_head(model):
    model.q_net.q_net[-1] = torch.nn.Linear(16, 4)


def _own_methods(model):
    sample = model.replay_buffer.sample
    model.replay_buffer.sample = lambda size, env: sample(size, env)._replace(rewards=torch.ones(size, 1))
    model.predict = lambda *_, **__: (np.array([2]), None)


def _extra_module(model):
    model.q_net.probe = torch.nn.Linear(3, 3)


def _forget(model):
    model.policy.optimizer.state.clear()


def _forget_a_count(model):
    model.policy.optimizer.state[model.q_net.q_net[-1].weight]["step"].zero_()


def _forget_a_mean(model):
    state = model.policy.optimizer.state[model.q_net.q_net[0].weight]
    state["exp_avg"] = torch.zeros_like(state["exp_avg"])


@pytest.mark.parametrize(
    "change",
    [_hook, _own_step, _groups, _new_head, _own_methods, _extra_module, _forget, _forget_a_count, _forget_a_mean],
)
def test_what_a_callback_changes_in_mid_run_counts_as_in_sb3(change):
    class Changer(BaseCallback):
        def _on_step(self):
            if self.n_calls == 74:
                change(self.model)
            return True

    models = both_models("dqn", (box(3), CHOICES[0]), OFF_POLICY | {"learning_rate": 1e-2})
    plain, fast = (model.learn(92, Changer(), log_interval=None) for model in models)
    assert_same_training(plain, fast, with_gradients=change is not _new_head)


class Freezer(BaseCallback):
    """Freezes the parameters whose names have a prefix, from one call to another, and keeps their values at both."""

    def __init__(self, prefix, first, last):
        super().__init__()
        self.prefix, self.calls, self.values = prefix, (first, last), []

    def _on_step(self):
        if self.n_calls in self.calls:
            chosen = [each for name, each in self.model.policy.named_parameters() if name.startswith(self.prefix)]
            self.values.append(torch.nn.utils.parameters_to_vector(chosen).detach())
            for parameter in chosen:
                parameter.requires_grad = self.n_calls != self.calls[0]
        return True


@pytest.mark.parametrize(
    ("algo", "prefix"),
    [
        ("sac", "actor.latent_pi.0."),
        ("sac", "critic.qf0.0."),
        ("sac", "actor."),
        ("td3", "critic.qf1."),
        ("td3", "actor."),
    ],
)
def test_off_policy_training_leaves_frozen_layers_as_sb3_does(algo, prefix):
    def trained(kind):
        freezer = Freezer(prefix, 70, 90)
        model = kind("MlpPolicy", Random(box(3), box(2)), seed=0, **deepcopy(OFF_POLICY)).learn(108, freezer)
        assert torch.equal(*freezer.values)
        return model.policy.state_dict()

    fast, plain = trained(FAST_CLASSES[algo]), trained(plain_class(algo))
    torch.testing.assert_close(fast, plain, rtol=1e-4, atol=1e-5)


def test_a_run_resumes_exactly_while_a_layer_is_frozen_and_after_it_has_thawed():
    freezer = {"test_fast_engine_callbacks.Freezer": {"prefix": "mlp_extractor.policy_net.", "first": 20, "last": 70}}
    run = planned({"algo": "ppo", "engine": "fast", "params": ON_POLICY, "callbacks": [freezer]}, steps=128)
    assert outcome(train(run, "resumed", kill_at=[40, 100])) == outcome(train(run))


def test_an_optimiser_without_the_frozen_layers_trains_the_rest_and_can_be_saved():
    model = FAST_CLASSES["ppo"]("MlpPolicy", Random(box(3), box(2)), seed=0, **deepcopy(ON_POLICY))
    policy = model.policy
    policy.mlp_extractor.requires_grad_(False)
    policy.own_probe = torch.nn.Dropout()
    policy.optimizer = type(policy.optimizer)([each for each in policy.parameters() if each.requires_grad])
    before = deepcopy(policy.state_dict())
    model.learn(32).save("model.zip")
    unchanged = {name for name, value in policy.state_dict().items() if torch.equal(value, before[name])}
    assert unchanged == {name for name in before if name.startswith("mlp_extractor.")}


@pytest.mark.parametrize(("algo", "params"), [("ppo", ON_POLICY), ("sac", OFF_POLICY)])
def test_training_follows_weights_that_a_callback_moves_in_memory(algo, params):
    class Mover(BaseCallback):
        def _on_rollout_start(self):
            weights = list(self.model.policy.parameters())
            torch.nn.utils.vector_to_parameters(torch.nn.utils.parameters_to_vector(weights).detach(), weights)

        def _on_step(self):
            return True

    def trained(callback):
        model = FAST_CLASSES[algo]("MlpPolicy", Random(box(3), box(2)), seed=0, **deepcopy(params))
        return model.learn(96, callback).policy.state_dict()

    torch.testing.assert_close(trained(Mover()), trained(None))
