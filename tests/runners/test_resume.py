import errno
import io
import shutil
from collections import namedtuple

import pytest
import torch

from helpers import OFF_POLICY, ON_POLICY, SMALL_NET, outcome, planned, stored, train
from seedbed.config.requests import EvaluationRequest
from seedbed.errors import UserError
from seedbed.runners.interface import TrainingJob
from seedbed.runners.sb3.checkpoint.pickling import LiveObjects, dump_weights
from seedbed.runners.sb3.evaluation.evaluate import final_evaluation
from seedbed.runners.sb3.training.trainer import Trainer
from seedbed.store import checkpoints, provenance
from seedbed.store.checkpoints import checkpoint_files
from seedbed.store.run import PausedError

CART, SWING = "CartPole-v1", "Pendulum-v1"
SHORT_SWING = {"id": SWING, "kwargs": {"max_episode_steps": 23}}
BITS = {"entry_point": "stable_baselines3.common.envs.BitFlippingEnv", "kwargs": {"n_bits": 5, "continuous": True}}
PICTURES = {
    "entry_point": "stable_baselines3.common.envs.FakeImageEnv",
    "kwargs": {"screen_height": 36, "screen_width": 36},
}
NOISE = {"type": "ornstein-uhlenbeck", "std": 0.3}
HER = {"replay_buffer_class": "HerReplayBuffer", "replay_buffer_kwargs": {"n_sampled_goal": 2}}
LSTM = ON_POLICY | {"policy_kwargs": {"net_arch": [8], "lstm_hidden_size": 8}}
COMPACT = {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}
EXTRACTOR = {"features_extractor_class": "my_code.TinyExtractor", "features_extractor_kwargs": {"width": 3}}


def on(algo="ppo", params=None, **settings):
    return {"algo": algo, "params": ON_POLICY | (params or {})} | settings


def off(algo, params=None, **settings):
    return {"algo": algo, "params": OFF_POLICY | (params or {})} | settings


CASES = {
    "ppo": (on(params={"learning_rate": "lin_1e-2", "clip_range": "lin_0.2"}), CART),
    "a2c": ({"algo": "a2c", "params": SMALL_NET, "log_interval": 4}, CART),
    "dqn": (off("dqn", {"exploration_fraction": 0.9, "target_update_interval": 20}), CART),
    "sac": (off("sac"), SHORT_SWING),
    "td3 with noise": (off("td3", noise=NOISE), SHORT_SWING),
    "ddpg with noise on two envs": (off("ddpg", noise=NOISE, n_envs=2), SHORT_SWING),
    "tqc": (off("tqc"), SHORT_SWING),
    "qrdqn": (off("qrdqn"), CART),
    "trpo": ({"algo": "trpo", "params": {"n_steps": 32, "batch_size": 32} | SMALL_NET}, CART),
    "crossq": (off("crossq"), SHORT_SWING),
    "recurrent ppo": ({"algo": "RecurrentPPO", "params": LSTM, "n_envs": 2}, CART),
    "maskable ppo": (on("MaskablePPO"), "my_code.MaskedWalk"),
    "normalised ppo": (on(normalize=True, n_envs=2), SWING),
    "normalised sac": (off("sac", normalize=True), SHORT_SWING),
    "frame stack": (on(frame_stack=3, normalize=True), CART),
    "gsde ppo": (on(params={"use_sde": True, "sde_sample_freq": 5}), SWING),
    "gsde sac": (off("sac", {"use_sde": True}), SHORT_SWING),
    "updates by episode": (off("td3", {"train_freq": [1, "episode"], "gradient_steps": 3}), SHORT_SWING),
    "a full and compact buffer": (off("dqn", COMPACT | {"buffer_size": 80}), CART),
    "n-step returns": (off("dqn", {"n_steps": 3}), CART),
    "her": (off("sac", HER, policy="MultiInputPolicy"), BITS),
    "dict observations": (on(policy="MultiInputPolicy"), BITS),
    "images": (on(policy="CnnPolicy", frame_stack=2), PICTURES),
    "subprocesses": (on(vec_env="subprocess", n_envs=2), "my_code.GlobalNoiseWalk"),
    "hopper": (on(normalize=True), "Hopper-v5"),
    "lunar lander": (off("dqn"), "LunarLander-v3"),
    "an env that cannot be pickled": (on(wrappers=["my_code.RunningScale"]), "my_code.LockedWalk"),
    "an env that pickles wrongly": (on(), "my_code.ForgetfulWalk"),
    "an env on the global generator": (on(), "my_code.GlobalNoiseWalk"),
    "a shared action space": (off("dqn", {"learning_starts": 150}, wrappers=["my_code.StickyActions"]), CART),
    "a vector wrapper": (on(vec_wrappers=["my_code.CountingBonus"]), CART),
    "a callback and statistics": (on(callbacks=["my_code.Annealer"]), "my_code.Walk"),
    "an algorithm subclass": (on("my_code.CuriousPPO"), CART),
    "a policy and an extractor": (
        {"algo": "a2c", "policy": "my_code:NarrowPolicy", "params": {"policy_kwargs": EXTRACTOR}},
        CART,
    ),
    "fast ppo": (on(engine="fast", normalize=True, n_envs=2, params={"learning_rate": "lin_1e-2"}), SHORT_SWING),
    "fast a2c": ({"algo": "a2c", "engine": "fast", "log_interval": 4, "callbacks": ["my_code.Annealer"]}, CART),
    "fast dqn": (off("dqn", engine="fast"), CART),
    "fast sac": (off("sac", engine="fast"), SHORT_SWING),
    "fast td3": (off("td3", engine="fast"), SHORT_SWING),
    "fast ddpg with noise on two envs": (off("ddpg", engine="fast", noise=NOISE, n_envs=2), SHORT_SWING),
    "fast gsde ppo": (on(engine="fast", params={"use_sde": True, "sde_sample_freq": 5}), SWING),
    "fast maskable ppo": (on("MaskablePPO", engine="fast"), "my_code.MaskedWalk"),
    "fast normalised gsde tqc": (off("tqc", {"use_sde": True}, engine="fast", normalize=True), SHORT_SWING),
    "fast her": (off("sac", HER, engine="fast", policy="MultiInputPolicy"), BITS),
    "fast wide sac": (off("sac", {"policy_kwargs": {"net_arch": [128, 32]}}, engine="fast"), SHORT_SWING),
    "fast dqn on images": (off("dqn", engine="fast", policy="CnnPolicy"), PICTURES),
}
NEEDED_PACKAGES = {"hopper": "mujoco", "lunar lander": "Box2D"}


@pytest.mark.parametrize("case", CASES)
def test_an_interrupted_run_ends_where_an_unbroken_one_does(case):
    if case in NEEDED_PACKAGES:
        pytest.importorskip(NEEDED_PACKAGES[case])
    run = planned(*CASES[case])
    broken = train(run, "broken", kill_at=[55, 150])
    assert outcome(broken) == outcome(train(run, "whole", every_steps=None))
    result = broken.result()
    assert (result.exact, result.segments, result.warnings) == (True, 3, [])
    assert len(result.logs) == 6, "each segment must have gone on from the one before"
    request = EvaluationRequest(kwargs={}, episodes=1, model="final", deterministic=True)
    assert final_evaluation(run.spec, broken.folder, request)["length"] >= 1


@pytest.mark.parametrize(
    ("agent", "env", "reason"),
    [
        (on(), "my_code.UnrepeatableWalk", "the envs were reset"),
        (on(callbacks=["my_code.HoldsALock"]), CART, "HoldsALock.lock"),
    ],
)
def test_a_resume_that_cannot_be_exact_goes_on_and_says_why(agent, env, reason):
    result = train(planned(agent, env), kill_at=[100]).result()
    assert (result.status, result.steps, result.exact) == ("finished", 192, False)
    assert reason in result.warnings[0]


def test_a_resume_under_other_versions_is_not_called_exact(monkeypatch):
    run = planned(on())
    train(run, kill_at=[100], finish=False)
    monkeypatch.setattr(provenance, "versions", lambda before=provenance.versions: before() | {"torch": "99"})
    result = train(run).result()
    assert not result.exact
    assert "torch changed from" in result.warnings[0]


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:900] + b"?" + data[901:], lambda data: b""]
)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(damage, capsys):
    run = planned(off("dqn"))
    newest, older = checkpoint_files(train(run, kill_at=[140], finish=False).checkpoints)
    newest.write_bytes(damage(newest.read_bytes()))
    resumed = train(run)
    assert f"resumed at step {int(older.stem)}" in capsys.readouterr().out
    assert "step 128 is cut or corrupt" in resumed.result().warnings[0]
    assert outcome(resumed) == outcome(train(run, "whole"))


def test_a_write_that_fails_keeps_the_last_good_checkpoint(monkeypatch):
    run = planned(on())
    folder = train(run, kill_at=[100], finish=False)
    before = {path: path.read_bytes() for path in folder.checkpoints.iterdir()}

    def full(self, data):
        self.file.write(bytes(10))
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(checkpoints.HashingWriter, "write", full)
        train(run)
    assert {path: path.read_bytes() for path in folder.checkpoints.iterdir()} == before
    assert outcome(train(run)) == outcome(train(run, "whole"))


def test_too_little_disk_is_refused_before_training(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(10_000_000))
    with pytest.raises(UserError, match="checkpoints will need 156 MB and the disk has 10 MB free"):
        train(planned(off("dqn", {"buffer_size": 1e6}), steps=2e6))


def test_only_the_filled_part_of_a_replay_buffer_is_stored():
    folder = train(planned(off("dqn", {"buffer_size": 1e6})), kill_at=[100], finish=False)
    assert checkpoint_files(folder.checkpoints)[0].stat().st_size < 200_000


def test_a_near_time_limit_still_advances_and_checkpoints():
    run = planned(on())
    folder = stored(run, every_steps=None)
    for expected in (16, 32):
        with pytest.raises(PausedError, match="time limit"):
            Trainer(TrainingJob(folder, deadline=0.0)).train()
        assert folder.checkpoint_step() == expected
    assert outcome(train(run)) == outcome(train(run, "whole"))


@pytest.mark.parametrize("case", ["normalised ppo", "a2c", "sac"])
def test_a_larger_budget_continues_and_equals_a_run_made_at_it(case, capsys):
    shorter = train(planned(*CASES[case], steps=100))
    before, longer = outcome(shorter), planned(*CASES[case], steps=250)
    continued = train(longer)
    assert f"resumed at step {shorter.result().steps}" in capsys.readouterr().out
    assert outcome(continued) == outcome(train(longer, "whole"))
    assert outcome(shorter) == before


@pytest.mark.parametrize(("case", "reason"), [("ppo", "follows a schedule"), ("dqn", "exploration")])
def test_a_larger_budget_starts_afresh_where_the_budget_matters(case, reason):
    train(planned(*CASES[case], steps=100))
    result = train(planned(*CASES[case], steps=200)).result()
    assert result.segments == 1
    assert "Started afresh" in result.warnings[0] and reason in result.warnings[0]


def test_weights_of_any_kind_come_back_as_they_were():
    matrix = torch.randn(3, 4)
    plain = [matrix, matrix[1], matrix.T, torch.tensor(7.0), torch.empty(0, 2), matrix.clone().requires_grad_()]
    tensors = [*plain, matrix.bfloat16(), matrix.long(), matrix.to_sparse()]
    file = io.BytesIO()
    dump_weights(tensors, file)
    loaded = LiveObjects({}).load(io.BytesIO(file.getvalue()))
    torch.testing.assert_close(loaded, tensors, rtol=0, atol=0, check_stride=True)
    assert [each.requires_grad for each in loaded] == [each.requires_grad for each in tensors]
    assert matrix.untyped_storage().resizable() and loaded[0].untyped_storage().resizable()
