"""What a checkpoint holds, and that those of earlier releases resume to the same weights."""

import re
import shutil
import sys
import threading
from pathlib import Path

import gymnasium as gym
import pytest
import torch
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnvWrapper

import seedbed
from helpers import OFF_POLICY, ON_POLICY, ROOT, Killed, outcome, planned, train
from seedbed.migrations.resuming import restore_any
from seedbed.migrations.store import migrate_store
from seedbed.runners.interface import TrainingJob
from seedbed.runners.sb3.checkpoint import stable_names
from seedbed.runners.sb3.envs import building
from seedbed.runners.sb3.model import agents
from seedbed.runners.sb3.training import trainer
from seedbed.runners.sb3.training.trainer import Trainer
from seedbed.store import provenance
from seedbed.store.checkpoints import checkpoint_files, read_checkpoint
from seedbed.store.repeatability import first_inexact_resume
from seedbed.store.run import StoredRun
from texts import numbers_after

SWING = {"id": "Pendulum-v1", "kwargs": {"max_episode_steps": 23}}
PPO_AGENT = {"algo": "ppo", "params": ON_POLICY}
# The runs in format-1-study.tar.xz that were killed after their checkpoint at step 96.
PAUSED = {
    "fast-ppo": "02a37b1f1b2420f58e29",
    "sac": "e2830b27aae056e7e6b0",
    "fast-sac": "59554345ed6a1fc97737",
    "callback": "8a1ace6a8e1bf9db506b",
    "subprocess": "2f6e921a3e85dfa5113f",
    "labelled": "de594da80d6c04a96681",
    "matcher": "a2693a4603fd2553ebb7",
    "evader": "0e21e7f30c1c2635a1aa",
}
# Format 1 holds too little to play their last episode again, as for an env that draws from the global generator.
UNCHECKED = {"callback", "subprocess", "labelled", "evader"}
# The one such run in format-1.tar.xz.
PAUSED_DQN = "3e2fee5b0d6af0e9fa24"


@pytest.fixture
def study():
    """Unpacks the release's study, and keeps its module `own` from other tests."""
    shutil.unpack_archive(ROOT / "tests/data/format-1-study.tar.xz", filter="data")
    sys.modules.pop("own", None)
    yield
    sys.modules.pop("own", None)


def archived(fingerprint):
    migrate_store(Path("results/.store"))
    return StoredRun(Path("results/.store", fingerprint))


def newest_checkpoint(run):
    return read_checkpoint(checkpoint_files(run.checkpoints)[0])


def was_made_like_here(run):
    header = newest_checkpoint(run).header
    changed_versions = provenance.describe_changes(
        header["versions"] | {"seedbed": seedbed.__version__}, provenance.versions()
    )
    changed_hardware = provenance.describe_changes(header["hardware"], provenance.hardware())
    return not changed_versions and not changed_hardware


def final_weights(run):
    _, parameters, _ = load_from_zip_file(run.folder / "model.zip", load_data=False)
    return parameters["policy"]


def unbroken_weights(run):
    return torch.load(Path("unbroken", run.fingerprint, "policy.pth"))


def assert_ends_with(run, weights, exactly):
    if run.spec().engine == "fast":
        assert_goes_on_in_the_new_revision(run, weights)
        return
    tolerance = 0 if exactly else 1e-5
    torch.testing.assert_close(final_weights(run), weights, rtol=tolerance, atol=tolerance)
    is_unchecked = run.options().agent in UNCHECKED
    assert run.result().exact == (exactly and not is_unchecked)
    if exactly and is_unchecked:
        assert "could not be checked, as an earlier release wrote" in run.result().warnings[0]


def assert_goes_on_in_the_new_revision(run, weights):
    """It draws other random numbers, so only its optimiser's count of steps is the unbroken run's."""
    assert not run.result().exact
    assert numbers_after("fast engine changed", "\n".join(run.result().warnings))[:2] == [1, 3]
    _, parameters, _ = load_from_zip_file(run.folder / "model.zip", load_data=False)
    optimizer = parameters.get("policy.optimizer") or parameters["actor.optimizer"]
    assert optimizer["state"][0]["step"] == {"ppo": 24, "sac": 38}[run.spec().algo]
    torch.testing.assert_close(final_weights(run), weights, rtol=0, atol=0.02)


def kill_at(run, step):
    class Doomed(Trainer):
        def after_step(self, infos, dones):
            if self.model.num_timesteps >= step:
                raise Killed
            return super().after_step(infos, dones)

    with pytest.raises(Killed):
        Doomed(TrainingJob(run, restore=restore_any)).train()


def add_layers(monkeypatch, module="seedbed.later"):
    """Gives each run more wrappers and a callback that change nothing. Returns the set of those that were called."""
    called = set()

    class ExtraWrapper(gym.Wrapper):
        __module__ = module

        def step(self, action):
            called.add("env wrapper")
            return self.env.step(action)

    class ExtraVecWrapper(VecEnvWrapper):
        __module__ = module

        def reset(self):
            return self.venv.reset()

        def step_wait(self):
            if self.is_outermost_in_training:
                called.add("vec wrapper")
            return self.venv.step_wait()

    class ExtraCallback(BaseCallback):
        __module__ = module

        def _on_step(self):
            called.add("callback")
            return True

    def with_vec_wrappers(spec, vec_env, seed, before=building._with_vec_wrappers):
        inner = ExtraVecWrapper(vec_env)
        inner.is_outermost_in_training = False
        outer = ExtraVecWrapper(before(spec, inner, seed))
        outer.is_outermost_in_training = seed == spec.seed
        return outer

    def around_a_wrapper(self, env, *rest, before=building.Resumable.__init__):
        before(self, ExtraWrapper(env), *rest)

    monitor, build_callbacks = building.EpisodeMonitor, trainer.build_callbacks
    monkeypatch.setattr(building, "EpisodeMonitor", lambda env, info: monitor(ExtraWrapper(env), info))
    monkeypatch.setattr(building.Resumable, "__init__", around_a_wrapper)
    monkeypatch.setattr(building, "_with_vec_wrappers", with_vec_wrappers)
    monkeypatch.setattr(trainer, "build_callbacks", lambda *given: [ExtraCallback(), *build_callbacks(*given)])
    return called


@pytest.mark.parametrize("agent", PAUSED)
def test_a_format_1_checkpoint_resumes_to_the_releases_weights(study, agent, capsys):
    run = archived(PAUSED[agent])
    assert (run.options().agent, newest_checkpoint(run).version) == (agent, 1)
    exactly = was_made_like_here(run)
    Trainer(TrainingJob(run, restore=restore_any)).train()
    assert "resumed at step 96" in capsys.readouterr().out
    assert_ends_with(run, unbroken_weights(run), exactly)
    assert run.result().revision == 1


@pytest.mark.parametrize("agent", PAUSED)
def test_a_format_1_run_goes_on_through_a_format_2_checkpoint(study, agent, capsys):
    run = archived(PAUSED[agent])
    exactly = was_made_like_here(run)
    kill_at(run, 150)
    saved = newest_checkpoint(run)
    assert (saved.version, saved.step) == (2, 128)
    assert b"seedbed." not in saved.path.read_bytes()
    Trainer(TrainingJob(run, restore=restore_any)).train()
    assert "resumed at step 128" in capsys.readouterr().out
    assert_ends_with(run, unbroken_weights(run), exactly)


@pytest.mark.parametrize("agent", ["fast-ppo", "sac", "callback", "matcher"])
def test_a_format_1_checkpoint_resumes_with_more_internal_layers(study, agent, monkeypatch):
    run = archived(PAUSED[agent])
    exactly = was_made_like_here(run)
    called = add_layers(monkeypatch)
    Trainer(TrainingJob(run, restore=restore_any)).train()
    assert called == {"env wrapper", "vec wrapper", "callback"}
    assert_ends_with(run, unbroken_weights(run), exactly)


def test_the_format_1_dqn_run_ends_like_an_unbroken_one(capsys):
    shutil.unpack_archive(ROOT / "tests/data/format-1.tar.xz", filter="data")
    run = archived(PAUSED_DQN)
    exactly = was_made_like_here(run)
    unbroken = StoredRun.create(Path("unbroken"), run.spec(), run.options())
    Trainer(TrainingJob(unbroken)).train()
    Trainer(TrainingJob(run, restore=restore_any)).train()
    assert "resumed at step 96" in capsys.readouterr().out
    assert_ends_with(run, final_weights(unbroken), exactly)


def test_the_releases_models_load_without_seedbed(study, monkeypatch):
    runs = [StoredRun(path.parent) for path in Path("results/.store").glob("*/result.json")]
    algorithms = [agents.plain_class(run.spec().algo) for run in runs]
    assert len(runs) == 10
    for name in [name for name in sys.modules if name.partition(".")[0] == "seedbed"]:
        monkeypatch.setitem(sys.modules, name, None)
    for run, algorithm in zip(runs, algorithms, strict=True):
        for name in ("best_model.zip", "model.zip"):
            trained = agents.load_trained(algorithm, run.folder / name)
            assert (trained.statistics is None) == (run.spec().normalize is None)
        assert agents.weights_sha256(trained.model.policy.state_dict()) == run.result().digest


def test_a_checkpoint_does_not_hold_the_paths_of_a_members_opponents(study, capsys):
    run = archived(PAUSED["evader"])
    exactly = was_made_like_here(run)
    shutil.rmtree(run.checkpoints)
    kill_at(run, 110)
    content = newest_checkpoint(run).path.read_bytes()
    assert b"ModelPlayer" in content and b"results/.store" not in content and b"seedbed." not in content
    Trainer(TrainingJob(run, restore=restore_any)).train()
    assert "resumed at step 96" in capsys.readouterr().out
    tolerance = 0 if exactly else 1e-5
    torch.testing.assert_close(final_weights(run), unbroken_weights(run), rtol=tolerance, atol=tolerance)


class HoldsSeedbedsCode(BaseCallback):
    def _on_training_start(self):
        self.add_stat, self.dump, self.predict = seedbed.add_stat, self.logger.dump, self.model.predict

    def _on_step(self):
        self.add_stat("calls", self.n_calls)
        return True


HOLDER = {"callbacks": [f"{__name__}.HoldsSeedbedsCode"]}
STOCK = {
    "ppo": PPO_AGENT | {"normalize": True, "frame_stack": 2, "callbacks": ["my_code.Annealer"]},
    "gsde sac": {"algo": "sac", "params": OFF_POLICY | {"use_sde": True}},
    "td3": {"algo": "td3", "params": OFF_POLICY, "wrappers": ["my_code.RunningScale"]},
    "fast ppo": PPO_AGENT | {"engine": "fast", "vec_wrappers": ["my_code.CountingBonus"]} | HOLDER,
    "fast a2c": {"algo": "a2c", "engine": "fast"},
    "fast sac": {"algo": "sac", "engine": "fast", "params": OFF_POLICY} | HOLDER,
}


@pytest.mark.parametrize("case", STOCK)
def test_a_checkpoint_holds_no_module_path_of_ours_and_no_torch_object(case, monkeypatch):
    pickled = []

    def note(self, protocol):
        pickled.append(type(self))
        return object.__reduce_ex__(self, protocol)

    monkeypatch.setattr(torch.nn.Module, "__reduce_ex__", note, raising=False)
    monkeypatch.setattr(torch.optim.Optimizer, "__reduce_ex__", note, raising=False)
    saved = newest_checkpoint(train(planned(STOCK[case], SWING), kill_at=[110], finish=False))
    assert saved.version == 2
    assert b"seedbed." not in saved.path.read_bytes()
    assert pickled == []


@pytest.mark.parametrize("case", STOCK)
def test_a_checkpoint_resumes_with_more_internal_layers(case, monkeypatch):
    run = planned(STOCK[case], SWING)
    whole = train(run, "whole")
    train(run, kill_at=[110], finish=False)
    called = add_layers(monkeypatch)
    resumed = train(run)
    assert called == {"env wrapper", "vec wrapper", "callback"}
    assert outcome(resumed) == outcome(whole)
    assert (resumed.result().exact, resumed.result().segments) == (True, 2)


def test_a_users_layer_that_the_checkpoint_lacks_is_named(monkeypatch):
    run = planned(PPO_AGENT)
    train(run, kill_at=[110], finish=False)
    add_layers(monkeypatch, module="my_code")
    result = train(run).result()
    assert not result.exact
    assert first_inexact_resume(result.warnings) == 96
    named = [re.findall(r"Extra\w+", warning) for warning in result.warnings]
    assert named == [["ExtraVecWrapper"], ["ExtraCallback"], ["ExtraWrapper"]]


def test_a_checkpoint_whose_callback_is_gone_is_refused(monkeypatch):
    run = planned(STOCK["ppo"])
    train(run, kill_at=[110], finish=False)
    monkeypatch.setattr(trainer, "build_callbacks", lambda *given: [])
    with pytest.raises(seedbed.UserError, match=r"does not fit the present code.*callback/Annealer/0"):
        train(run)


def test_every_stable_name_leads_to_its_code():
    found = {name.removeprefix("code/"): stable_names.resolve(name).__name__ for name in stable_names._PATHS}
    assert {name: present for name, present in found.items() if name != present} == {"Stretch": "ActionChunk"}


class Surgeon(BaseCallback):
    """Changes the model once, before the checkpoint that the test resumes from."""

    def __init__(self, operation):
        super().__init__()
        self.operation = operation

    def _on_step(self):
        return True

    def _on_rollout_start(self):
        if self.n_calls == 32:
            getattr(self, self.operation)(self.model.policy)
        if hasattr(self, "group"):
            self.group["eps"] *= 2
        if hasattr(self, "teacher"):
            self.model.ent_coef = self.teacher(torch.ones(1)).abs().item()

    def freeze(self, policy):
        policy.mlp_extractor.policy_net.requires_grad_(False)

    def replace_a_layer(self, policy):
        policy.action_net = torch.nn.Linear(16, 2)
        self.replace_the_optimiser(policy)

    def replace_a_layer_behind_the_optimisers_back(self, policy):
        policy.action_net = torch.nn.Linear(16, 2)
        policy.optimizer.param_groups[0]["eps"] = 0.1

    def add_a_layer(self, policy):
        layer = torch.nn.Linear(16, 16)
        policy.mlp_extractor.policy_net.append(layer)
        policy.optimizer.add_param_group({"params": layer.parameters()})

    def replace_the_optimiser(self, policy):
        policy.optimizer = torch.optim.Adam(policy.parameters(), betas=(0.5, 0.9))

    def change_the_optimisers_class(self, policy):
        policy.optimizer = torch.optim.SGD(policy.parameters(), momentum=0.9)

    def add_a_hook(self, policy):
        policy.value_net.register_forward_hook(lambda module, inputs, output: 2 * output)

    def hold_the_optimisers_group(self, policy):
        self.group = policy.optimizer.param_groups[0]

    def make_a_network(self, policy):
        self.teacher = torch.nn.Linear(1, 1)

    def attach_a_lock(self, policy):
        policy.value_net.lock = threading.Lock()


class Drifting(BaseFeaturesExtractor):
    """Has each kind of state that is no parameter."""

    def __init__(self, observation_space):
        super().__init__(observation_space, observation_space.shape[0])
        self.norm = torch.nn.BatchNorm1d(self.features_dim)
        self.register_buffer("shift", torch.zeros(1), persistent=False)
        self.scale = 1.0

    def forward(self, observations):
        if self.training:
            self.shift = self.shift + 0.01
            self.scale *= 1.01
        return self.scale * self.norm(observations) + self.shift


class SleepyPPO(PPO):
    """Has a network of its own, which it puts in eval mode once."""

    def _setup_model(self):
        super()._setup_model()
        self.dropout = torch.nn.Dropout()

    def train(self):
        if self.num_timesteps == 32:
            self.dropout.eval()
        self.ent_coef = self.dropout(torch.ones(1)).item()
        super().train()


def operated(operation):
    return PPO_AGENT | {"callbacks": [{f"{__name__}.Surgeon": {"operation": operation}}]}


OPERATIONS = [
    "freeze",
    "replace_a_layer",
    "replace_a_layer_behind_the_optimisers_back",
    "add_a_layer",
    "replace_the_optimiser",
    "change_the_optimisers_class",
    "add_a_hook",
    "hold_the_optimisers_group",
    "make_a_network",
]
DRIFTING = {"policy_kwargs": {"net_arch": [8], "features_extractor_class": f"{__name__}.Drifting"}}
TORCH_STATE = {name: operated(name) for name in OPERATIONS} | {
    "buffers and attributes": {"algo": "dqn", "params": OFF_POLICY | DRIFTING | {"target_update_interval": 20}},
    "eval mode": {"algo": f"{__name__}.SleepyPPO", "params": ON_POLICY},
}


@pytest.mark.parametrize("case", TORCH_STATE)
def test_what_a_state_dict_leaves_out_survives_a_resume(case):
    run = planned(TORCH_STATE[case])
    broken = train(run, "broken", kill_at=[70, 140])
    assert outcome(broken) == outcome(train(run, "whole", every_steps=None))
    assert (broken.result().exact, broken.result().segments) == (True, 3)


def test_a_modules_attribute_that_cannot_be_pickled_costs_no_weights():
    run = planned(operated("attach_a_lock"))
    broken = train(run, "broken", kill_at=[70])
    assert outcome(broken) == outcome(train(run, "whole"))
    assert "Linear.lock cannot be pickled" in broken.result().warnings[0]
