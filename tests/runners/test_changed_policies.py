"""A policy that a callback changes trains as in SB3 on both engines, plays the same once saved, and resumes exactly."""

import subprocess
import sys
import threading
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
import torch
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.save_util import load_from_zip_file
from torch import nn
from torch.nn.utils import parametrizations, prune

from both_engines import (
    CHOICES,
    FAST_CLASSES,
    assert_same_training,
    both_models,
    box,
    noise_as_in_sb3,  # noqa: F401
)
from helpers import OFF_POLICY, ON_POLICY, TINY, outcome, planned, report_on, stored, train
from seedbed.errors import UserError
from seedbed.runners.interface import TrainingJob
from seedbed.runners.sb3.evaluation.players import saved_network
from seedbed.runners.sb3.fast.actors import GaussianActor
from seedbed.runners.sb3.model import agents
from seedbed.runners.sb3.training.trainer import Trainer

SWING = {"id": "Pendulum-v1", "kwargs": {"max_episode_steps": 23}}
PARAMS = {"ppo": ON_POLICY, "maskable_ppo": ON_POLICY, "a2c": {"n_steps": 16, "policy_kwargs": {"net_arch": [16]}}}
BODIES = {
    "dqn": "q_net.q_net",
    "sac": "actor.latent_pi",
    "tqc": "actor.latent_pi",
    "td3": "actor.mu",
    "ddpg": "actor.mu",
}


def bodies_of(policy, algo):
    """The actor's hidden layers, and those of its target, which SB3 needs to have the same parameters."""
    path = BODIES.get(algo, "mlp_extractor.policy_net")
    modules = dict(policy.named_modules())
    return [modules[name] for name in (path, path.replace(".", "_target.", 1)) if name in modules]


class Doubled(nn.Linear):
    def forward(self, inputs):
        return 2 * super().forward(inputs)


class Changer(BaseCallback):
    """Calls one of its methods with the actor's hidden layers: as training starts, or at a step."""

    def __init__(self, change, algo, at=0):
        super().__init__()
        self.change, self.algo, self.at = change, algo, at
        self.factor, self.seen = 2.0, 0

    def _on_training_start(self):
        self._on_step()

    def _on_step(self):
        if self.n_calls == self.at:
            for body in bodies_of(self.model.policy, self.algo):
                with torch.random.fork_rng():
                    torch.manual_seed(0)
                    getattr(self, self.change)(body)
        return True

    def activation(self, body):
        body[1] = nn.Softsign()

    def other_covered_activation(self, body):
        body[1] = nn.ReLU() if isinstance(body[1], nn.Tanh) else nn.Tanh()

    def rarely_other_activation(self, body):
        body[1] = nn.ReLU6()

    def added_layer(self, body):
        body.insert(2, nn.LayerNorm(16))

    def removed_activation(self, body):
        del body[1]

    def forward(self, body):
        body[1].forward = torch.sin

    def other_class(self, body):
        body[0].__class__ = Doubled

    def no_bias(self, body):
        body[0].bias = None

    def new_weight(self, body):
        body[0].weight = nn.Parameter(torch.randn_like(body[0].weight))

    def forward_hook(self, body):
        body[0].register_forward_hook(self.scaled)

    def pre_hook(self, body):
        body[1].register_forward_pre_hook(lambda _module, inputs: inputs[0] + 1)

    def in_place_hook(self, body):
        body[0].register_forward_hook(lambda _module, _inputs, output: (output.add_(1), None)[1])

    def gradient_hook(self, body):
        body[0].weight.register_hook(lambda grad: -grad)

    def accumulated_gradient_hook(self, body):
        body[0].weight.register_post_accumulate_grad_hook(lambda weight: (weight.grad.neg_(), None)[1])

    def optimiser_hook(self, body):
        holder = getattr(self.model, "actor", self.model.policy)
        holder.optimizer.register_step_post_hook(lambda *_: (body[0].weight.data.mul_(0.9), None)[1])

    def pruning(self, body):
        prune.random_unstructured(body[0], "weight", 0.5)

    def spectral_norm(self, body):
        nn.utils.spectral_norm(body[0])

    def parametrized_spectral_norm(self, body):
        parametrizations.spectral_norm(body[0])

    def weight_norm(self, body):
        parametrizations.weight_norm(body[0])

    def watcher(self, body):
        body[0].register_forward_hook(self.count)

    def locked_watcher(self, body):
        self.lock = threading.Lock()
        self.watcher(body)

    def locked_hook(self, body):
        self.lock = threading.Lock()
        self.forward_hook(body)

    def scaled(self, _module, _inputs, output):
        self.logger.record("factor", self.factor)
        return self.factor * output + self.model.num_timesteps / 1000

    def count(self, *_):
        self.seen += 1


CHANGES = [
    *("activation", "other_covered_activation", "rarely_other_activation", "added_layer", "removed_activation"),
    *("forward", "other_class", "no_bias", "new_weight", "forward_hook", "pre_hook", "in_place_hook"),
    *("gradient_hook", "accumulated_gradient_hook", "optimiser_hook"),
    *("pruning", "spectral_norm", "parametrized_spectral_norm", "weight_norm"),
]
# Each change meets an on-policy and an off-policy algorithm, and each algorithm several changes.
ON, OFF = ["ppo", "a2c", "maskable_ppo"], ["sac", "dqn", "td3", "tqc", "ddpg"]
CASES = [(algos[index % len(algos)], change) for algos in (ON, OFF) for index, change in enumerate(CHANGES)]


def models_of(algo):
    actions = CHOICES[0] if algo in ("dqn", "maskable_ppo") else box(2)
    return both_models(algo, (box(3), actions), PARAMS.get(algo, OFF_POLICY) | {"learning_rate": 1e-2})


@pytest.fixture
def draws_as_in_sb3(monkeypatch):
    """PPO's and A2C's Gaussian noise then comes from torch on both engines, one step at a time."""

    monkeypatch.setattr(GaussianActor, "draws", lambda _, steps, count: np.zeros((steps, count, 2)))

    def act(self, rows, masks, draws, act=GaussianActor.act):
        return act(self, rows, masks, torch.randn(draws.shape).double().numpy())

    monkeypatch.setattr(GaussianActor, "act", act)


@pytest.mark.parametrize(("algo", "change"), CASES)
def test_the_fast_engine_trains_a_policy_that_was_changed_at_the_start_as_sb3_does(algo, change):
    plain, fast = (model.learn(92, Changer(change, algo), log_interval=None) for model in models_of(algo))
    assert_same_training(plain, fast, with_gradients=change != "new_weight")


@pytest.mark.parametrize(
    ("algo", "change"), [case for case in CASES if case[0] != "maskable_ppo"] + [("ppo", "pruning")]
)
def test_and_one_that_is_changed_in_mid_rollout(algo, change, draws_as_in_sb3):
    plain, fast = (model.learn(92, Changer(change, algo, at=74), log_interval=None) for model in models_of(algo))
    assert_same_training(plain, fast, with_gradients=change != "new_weight")


class Shrinker(BaseCallback):
    def _on_step(self):
        if self.n_calls == 9:
            for weights in self.model.policy.parameters():
                weights.data *= 0.5
        return True


@pytest.mark.parametrize("algo", ["ppo", "a2c"])
def test_each_step_of_a_rollout_has_the_values_of_the_weights_that_played_it(algo, draws_as_in_sb3):
    plain, fast = (model.learn(16, Shrinker(), log_interval=None) for model in models_of(algo))
    assert fast.networks() is not None
    assert_same_training(plain, fast)


def test_a_masked_rollout_that_leaves_the_kernels_goes_on_with_legal_actions_and_their_log_probs():
    _, model = models_of("maskable_ppo")
    model.train = lambda: None
    model.learn(16, Changer("activation", "maskable_ppo", at=5))
    buffer = model.rollout_buffer
    seen, actions = torch.as_tensor(buffer.observations[5:, 0]), torch.as_tensor(buffer.actions[5:]).flatten()
    _, log_probs, _ = model.policy.evaluate_actions(seen, actions, buffer.action_masks[5:, 0])
    np.testing.assert_allclose(buffer.log_probs[5:, 0], log_probs.detach(), atol=1e-6)


@pytest.mark.parametrize("algo", FAST_CLASSES)
def test_the_kernels_stand_aside_only_while_the_policy_is_another(algo):
    _, model = models_of(algo)
    model.policy.own_counter = np.zeros(2)
    assert model.networks() is not None
    model.policy.own_counter = np.ones(2)
    [body, *_] = bodies_of(model.policy, algo)
    with body[0].weight.register_hook(lambda grad: grad):
        assert model.networks() is None
    with nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert model.networks() is None
    own, body[1] = body[1], nn.GELU()
    assert model.networks() is None
    body[1] = own
    assert model.networks() is not None


def test_a_change_in_the_list_of_critics_is_noticed():
    _, model = models_of("sac")
    assert model.networks() is not None
    model.critic.q_networks.pop()
    assert model.networks() is None


def agent(algo, change, at=0, engine="fast"):
    callback = {f"{__name__}.Changer": {"change": change, "algo": algo, "at": at}}
    return {"algo": algo, "engine": engine, "params": PARAMS.get(algo, OFF_POLICY), "callbacks": [callback]}


def actions_of(policy):
    seen = np.random.default_rng(0).normal(scale=10, size=(32, 3)).astype(np.float32)
    return policy.predict(seen, deterministic=True)[0]


def trained(run, store="store"):
    trainer = Trainer(TrainingJob(stored(run, store)))
    trainer.train()
    return trainer.run, trainer.model


SETTINGS = [("ppo", "fast", 40), ("sac", "sb3", 70), ("td3", "fast", 0), ("a2c", "sb3", 40), ("sac", "fast", 70)]


@pytest.mark.parametrize(("algo", "engine", "at", "change"), [(*each, c) for each, c in zip(cycle(SETTINGS), CHANGES)])
def test_a_changed_policy_loads_as_it_was_trained_and_resumes_exactly(algo, engine, at, change):
    run = planned(agent(algo, change, at, engine), SWING, steps=128, evaluation={"every": 128, "episodes": 1})
    whole, model = trained(run, "whole")
    file = whole.folder / "model.zip"
    loaded = [agents.load_trained(kind, file).model for kind in (agents.plain_class(algo), FAST_CLASSES[algo])]
    for each in [*loaded, saved_network(str(file))[0]]:
        np.testing.assert_allclose(actions_of(each), actions_of(model.policy), atol=1e-5)
    resumed = train(run, kill_at=[110])
    assert outcome(resumed) == outcome(whole)
    assert (resumed.result().exact, resumed.result().segments) == (True, 2)


@pytest.mark.parametrize(
    ("algo", "params"),
    [
        ("ppo", ON_POLICY | {"use_sde": True}),
        ("recurrent_ppo", {"n_steps": 16, "n_epochs": 1, "policy_kwargs": {"net_arch": [4], "lstm_hidden_size": 4}}),
        ("crossq", OFF_POLICY),
        ("sac", OFF_POLICY | {"use_sde": True}),
    ],
)
def test_training_and_resuming_alone_do_not_count_as_a_change(algo, params):
    run = train(planned({"algo": algo, "params": params}, SWING, steps=80), kill_at=[70])
    data, _, _ = load_from_zip_file(run.folder / "model.zip")
    assert isinstance(data["policy_class"], type)


class TwoHooks(BaseCallback):
    """Its second hook comes after the test's resume, and so does the removal of its hook on a gradient."""

    def _on_step(self):
        layer = self.model.policy.action_net
        if self.n_calls == 8:
            layer.register_forward_hook(lambda _module, _inputs, output: output + 0.5)
            self.handle = layer.weight.register_hook(lambda grad: -grad)
        if self.n_calls == 80:
            layer.register_forward_hook(lambda _module, _inputs, output: output * 2)
            self.handle.remove()
        return True


def test_hooks_can_be_added_and_removed_after_a_resume(monkeypatch):
    run = planned({"algo": "ppo", "params": ON_POLICY, "callbacks": [f"{__name__}.TwoHooks"]}, SWING, steps=128)
    whole = train(run, "whole")
    train(run, kill_at=[70], finish=False)
    monkeypatch.setattr(torch.utils.hooks.RemovableHandle, "next_id", 0)
    assert outcome(train(run)) == outcome(whole)


@pytest.mark.parametrize("change", ["watcher", "locked_watcher", "gradient_hook"])
def test_hooks_that_leave_the_play_alone_stay_out_of_the_saved_model(change):
    run, model = trained(planned(agent("ppo", change), SWING, steps=32))
    data, _, _ = load_from_zip_file(run.folder / "model.zip")
    assert data["policy_class"] is type(model.policy)


@pytest.mark.parametrize(("at", "last_step"), [(0, 0), (70, 128)])
def test_a_policy_that_cannot_be_saved_as_it_plays_is_refused_early(at, last_step):
    trainer = Trainer(TrainingJob(stored(planned(agent("ppo", "locked_hook", at), SWING, steps=10_000))))
    with pytest.raises(UserError, match=r"callbacks: policy.mlp_extractor.policy_net.0.* was changed.*cannot pickle"):
        trainer.train()
    assert trainer.model.num_timesteps == last_step


def test_a_hook_on_all_modules_is_refused():
    with nn.modules.module.register_module_forward_hook(lambda *_: None), pytest.raises(UserError, match="own layers"):
        train(planned({"algo": "ppo", "params": ON_POLICY}))


PLAY_WITHOUT_SEEDBED = """
import sys, numpy as np
sys.modules["seedbed"] = None
from stable_baselines3 import PPO
np.save("actions.npy", PPO.load(sys.argv[1]).predict(np.load("seen.npy"), deterministic=True)[0])
"""


def test_the_final_evaluation_the_results_and_plain_sb3_in_another_process_have_the_changed_policy():
    changer = agent("ppo", "parametrized_spectral_norm", at=20)
    changer["callbacks"] += agent("ppo", "activation")["callbacks"]
    _, model = trained(planned(changer, SWING, steps=64))
    results, _ = report_on(TINY | {"steps": 64, "envs": {"swing": SWING}, "agents": {"ppo": changer}})
    loaded, env = results.model("swing", "ppo")
    env.close()
    np.testing.assert_array_equal(actions_of(loaded), actions_of(model.policy))
    assert np.isfinite(results.scores["score"]).all()

    file = Path("results/tiny/runs/swing/ppo/seed-0/model.zip")
    np.save("seen.npy", np.eye(3, dtype=np.float32))
    subprocess.run([sys.executable, "-c", PLAY_WITHOUT_SEEDBED, file], check=True)
    expected, _ = model.policy.predict(np.load("seen.npy"), deterministic=True)
    np.testing.assert_array_equal(np.load("actions.npy"), expected)
