from pathlib import Path

import pytest

from helpers import OFF_POLICY, ON_POLICY, TINY, outcome, planned, report_on, train
from seedbed.errors import UserError
from seedbed.runners.sb3.files import saved_steps, step_model
from seedbed.runners.sb3.model.agents import load_statistics, saved_weights_sha256, weights_sha256
from texts import numbers_after

PPO = {"algo": "ppo", "params": ON_POLICY}


def kept_weights(run):
    return {step: saved_weights_sha256(step_model(run.folder, step)) for step in saved_steps(run.folder)}


@pytest.mark.parametrize(
    ("agent", "env", "steps"),
    [
        (PPO | {"n_envs": 3, "normalize": True}, "Acrobot-v1", [33, 66, 96]),
        (PPO | {"engine": "fast"}, "Acrobot-v1", [32, 64, 96]),
        ({"algo": "sac", "params": OFF_POLICY, "engine": "fast"}, "Pendulum-v1", [32, 64, 96]),
    ],
)
def test_keeping_policies_changes_no_result_and_survives_kills(agent, env, steps):
    plain, keeping = planned(agent, env, steps=96), planned(agent | {"save_every": 32}, env, steps=96)
    assert plain.stored.fingerprint == keeping.stored.fingerprint
    whole, resumed = train(keeping), train(keeping, "resumed", kill_at=[40, 75])
    assert outcome(train(plain, "plain")) == outcome(whole) == outcome(resumed)
    assert saved_steps(whole.folder) == steps
    assert kept_weights(resumed) == kept_weights(whole)
    assert kept_weights(whole)[96] == whole.result().digest


@pytest.mark.parametrize(("earlier", "said"), [(32, "Continued from step 64"), (None, "lacks the policies")])
def test_a_larger_budget_has_the_policies_of_the_shorter_run(earlier, said):
    shorter = train(planned(PPO | {"save_every": earlier}, steps=64))
    run = planned(PPO | {"save_every": 32}, steps=128)
    longer = train(run)
    assert said in longer.result().warnings[0]
    assert kept_weights(longer) == kept_weights(train(run, "fresh"))
    assert kept_weights(longer)[64] == shorter.result().digest


def test_policies_past_the_checkpoint_of_a_killed_process_are_dropped():
    run = planned(PPO, steps=96)
    assert saved_steps(train(run, kill_at=[60], finish=False, save_every=25).folder) == [25, 50]
    assert saved_steps(train(run, save_every=40).folder) == [25, 40, 80]


def experiment(**agent):
    return TINY | {"steps": 64, "agents": {"ppo": PPO | agent}}


def test_results_open_a_policy_by_step_until_another_run_takes_the_folder():
    results, findings = report_on(experiment(save_every=24, normalize=True))
    folder = Path("results/tiny/runs/CartPole-v1/ppo/seed-0")
    assert results.saved_steps("CartPole-v1", "ppo") == [24, 48]
    assert not any("save_every" in warning for warning in findings.warnings)
    model, env = results.model("CartPole-v1", "ppo", step=24)
    assert model.num_timesteps == 24
    assert weights_sha256(model.policy.state_dict()) == saved_weights_sha256(folder / "models/step-24.zip")
    assert env.obs_rms.count == pytest.approx(25, abs=0.01)
    assert load_statistics(folder / "models/step-48.zip").obs_rms.count == pytest.approx(49, abs=0.01)
    with pytest.raises(UserError, match=r"has policies at step 24.*48, so none at step 30"):
        results.model("CartPole-v1", "ppo", step=30)

    results, _ = report_on(experiment())
    assert not (folder / "models").exists()
    with pytest.raises(UserError, match=r"kept no policies.*seedbed retrain --env=CartPole-v1 --agent=ppo"):
        results.model("CartPole-v1", "ppo", step=24)


def test_the_report_says_which_policies_a_resumed_run_lacks():
    train(planned(PPO, steps=64), "results/.store", kill_at=[40], finish=False)
    results, findings = report_on(experiment(save_every=20))
    assert results.saved_steps("CartPole-v1", "ppo") == [40, 60]
    [warning] = [text for text in findings.warnings if "save_every" in text]
    assert numbers_after("no saved policy", warning.partition("`")[0]) == [20]
    assert "seedbed retrain --env=CartPole-v1 --agent=ppo" in warning


def test_the_report_says_that_a_finished_run_lacks_its_policies():
    report_on(experiment())
    results, findings = report_on(experiment(save_every=32))
    assert results.saved_steps("CartPole-v1", "ppo") == []
    assert numbers_after("no saved policy", "\n".join(findings.warnings))[0] == 32
