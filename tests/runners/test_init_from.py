"""`init_from` gives a policy that acts as the saved one did, or is refused."""

from pathlib import Path

import numpy as np
import pytest
import torch

import seedbed
from helpers import OFF_POLICY, ON_POLICY, TINY, carry_out, outcome, planned, train
from seedbed.config.experiment import expand
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.runners.sb3.envs.building import training_envs
from seedbed.runners.sb3.envs.core import layers
from seedbed.runners.sb3.envs.wrapper_stats import load_wrapper_stats
from seedbed.runners.sb3.evaluation.players import saved_network
from seedbed.runners.sb3.model.agents import algorithm_class, build_model, load_statistics

PPO = {"algo": "ppo", "params": ON_POLICY}
SAC = {"algo": "sac", "params": OFF_POLICY | {"learning_starts": 8}}
WHITEN = "gymnasium.wrappers.NormalizeObservation"
SHORT = {"steps": 32, "evaluation": {"every": 32, "episodes": 1, "final_episodes": 1, "max_episode_steps": 10}}


def run_of(agent, env="Pendulum-v1", **top):
    return planned(agent, env, **SHORT | top)


def with_policy(agent, **arguments):
    return agent | {"params": agent["params"] | {"policy_kwargs": {"net_arch": [16]} | arguments}}


def change(how):
    return {"callbacks": [{"my_agents.Change": {"how": how}}]}


def built(agent):
    spec = run_of(agent).spec
    return build_model(spec, training_envs(spec), algorithm_class(spec))


def returns_of(run):
    return [float(value) for _, tag, value in outcome(run)["scalars"] if tag == "eval/mean_reward"]


def test_a_stage_starts_at_the_score_of_the_agent_before_it():
    agent = {"algo": "ppo", "engine": "fast", "wrappers": [WHITEN], "params": {"n_steps": 512}}
    agents = {"pre": agent, "fine": agent | {"steps": 512, "init_from": {"agent": "pre"}}}
    evaluation = {"every": 8192, "episodes": 2, "final_episodes": 1, "max_episode_steps": 100}
    config = {"name": "tiny", "seeds": 1, "steps": 8192, "envs": ["InvertedPendulum-v5"], "evaluation": evaluation}
    carry_out(plan_experiment(expand(config | {"agents": agents})))
    tables = [seedbed.load("results/tiny").run_table("InvertedPendulum-v5", name) for name in agents]
    pre, fine = (table.query("tag == 'eval/mean_reward'")["value"].tolist() for table in tables)
    assert pre[0] < 50 and fine[0] == pre[-1] == 100


@pytest.mark.parametrize(
    ("keys", "env_keys", "count"),
    [
        ({"wrappers": ["my_agents.Centre"]}, {}, 20),
        ({}, {"wrappers": ["my_agents.Centre"]}, 20),
        ({"vec_wrappers": ["my_agents.VecCentre"], "normalize": True}, {}, 64),
    ],
)
def test_statistics_of_any_wrapper_pass_on_even_if_they_learn_no_more(keys, env_keys, count):
    env = {"id": "Pendulum-v1"} | env_keys
    parent = train(run_of(PPO | keys, env))
    child = train(run_of(PPO | keys | {"init_from": str(parent.folder / "model.zip")}, env, seeds=[1]))
    [before], [after] = (load_wrapper_stats(run.folder / "model.zip").values() for run in (parent, child))
    assert after["frozen"]["count"] == count
    assert np.array_equal(after["frozen"]["mean"], before["frozen"]["mean"]) == (count == 20)


@pytest.mark.parametrize("vec_env", ["dummy", "subprocess"])
def test_every_copy_of_the_env_goes_on_learning_from_the_statistics_in_a_file(vec_env):
    agent = PPO | {"wrappers": [WHITEN]}
    model = train(run_of(agent)).folder / "model.zip"
    env = training_envs(run_of(agent | {"init_from": str(model), "n_envs": 2, "vec_env": vec_env}).spec)
    env.reset()
    env.step(np.zeros((2, 1)))
    counts = [statistics.count for statistics in layers(env)[-1].get_attr("obs_rms")]
    env.close()
    assert counts == pytest.approx([33 + 2] * 2, abs=0.01)


def test_the_statistics_count_in_the_fingerprint_and_survive_a_resume():
    agent = PPO | {"wrappers": [WHITEN]}
    model = train(run_of(agent)).folder / "model.zip"
    run = run_of(agent | {"init_from": str(model)}, steps=64)
    whole, resumed = train(run, "whole"), train(run, "resumed", kill_at=[40])
    assert outcome(resumed) == outcome(whole) and resumed.result().exact
    [values] = load_wrapper_stats(resumed.folder / "model.zip").values()
    assert values["frozen"]["obs_rms"].count == pytest.approx(33 + 65, abs=0.01)
    (whole.folder / "model.wrappers.pkl").replace(model.with_suffix(".wrappers.pkl"))
    assert run_of(agent | {"init_from": str(model)}, steps=64).stored.fingerprint != run.stored.fingerprint


@pytest.mark.parametrize(
    ("agent", "how", "has_the_callback"),
    [
        (PPO | {"engine": "fast"}, "activation", False),
        (PPO, "prune", False),
        (PPO, "hook", True),
        (SAC, "prune", False),
    ],
)
def test_a_changed_policy_is_taken_whole_and_trains_on(agent, how, has_the_callback):
    parent = train(run_of(agent | change(how)))
    child = agent | {"init_from": str(parent.folder / "model.zip")} | (change(how) if has_the_callback else {})
    run = run_of(child, steps=48)
    whole, resumed = train(run, "whole"), train(run, "resumed", kill_at=[40])
    assert returns_of(whole)[0] == returns_of(parent)[-1]
    assert outcome(resumed) == outcome(whole) and resumed.result().exact
    before, after = (saved_network(str(each.folder / "model.zip"))[0] for each in (parent, whole))
    assert repr(after) == repr(before)
    assert not any(map(torch.equal, before.parameters(), after.parameters()))


def test_a_change_that_a_callback_would_make_twice_is_refused():
    parent = train(run_of(PPO | change("append")))
    with pytest.raises(UserError, match="Remove that callback from this agent"):
        train(run_of(PPO | change("append") | {"init_from": str(parent.folder / "model.zip")}))


@pytest.mark.parametrize(
    ("parent", "child", "message"),
    [
        (
            PPO | {"wrappers": ["my_agents.Centre"]},
            PPO,
            "Centre, which this agent lacks. Add that wrapper to its `wrappers`",
        ),
        (PPO | {"vec_wrappers": ["my_agents.VecCentre"]}, PPO, "Add that wrapper to its `vec_wrappers`"),
        (PPO, PPO | {"wrappers": [WHITEN]}, "has no statistics for NormalizeObservation"),
        (PPO | {"normalize": True}, PPO, "Add `normalize: true`"),
        (PPO | {"normalize": True}, PPO | {"normalize": {"norm_obs": False}}, "Add `normalize: {norm_obs: true}`"),
        (PPO | {"normalize": {"clip_obs": 0.5}}, PPO | {"normalize": True}, "Add `normalize: {clip_obs: 0.5}`"),
        (PPO, PPO | {"normalize": True}, "Set `normalize: {norm_obs: false}`"),
        (with_policy(PPO, activation_fn="ReLU"), PPO, "`params.policy_kwargs.activation_fn: torch.nn.ReLU`"),
        (SAC, with_policy(SAC, activation_fn="Tanh"), "`params.policy_kwargs.activation_fn: null`"),
    ],
)
def test_an_agent_that_would_act_otherwise_is_refused_with_the_key(parent, child, message):
    model = train(run_of(parent)).folder / "model.zip"
    with pytest.raises(UserError, match=message):
        built(child | {"init_from": str(model)})


def test_what_only_training_needed_may_differ():
    keys = {"wrappers": ["gymnasium.wrappers.NormalizeReward"], "normalize": {"norm_obs": False}}
    parent = train(run_of(PPO | keys))
    child = with_policy({"algo": "a2c", "params": {}}, activation_fn="Tanh", log_std_init=-1)
    child = train(run_of(child | {"init_from": str(parent.folder / "model.zip")}))
    assert returns_of(child)[0] == returns_of(parent)[-1]


@pytest.mark.parametrize("keys", [{"normalize": True}, {"wrappers": [WHITEN]}])
def test_a_fixed_policy_without_its_statistics_is_refused(keys):
    model = train(run_of(PPO | keys)).folder / "model.zip"
    model.with_suffix(".vecnormalize.pkl").unlink(missing_ok=True)
    with pytest.raises(UserError, match=r"trained under VecNormalize|NormalizeObservation, which this agent lacks"):
        built({"algo": "fixed", "policy": str(model)})


@pytest.mark.parametrize(
    ("fine", "message"),
    [
        (PPO | {"init_from": {"agent": "pre"}}, f"pre sees through the statistics of {WHITEN}"),
        (PPO | {"init_from": {"agent": "pre"}, "frame_stack": 2}, "Set `frame_stack: 1`"),
        (
            PPO | {"init_from": "results/tiny/runs/swing/pre/seed-0/best_model.zip"},
            "{agent: pre, env: swing, model: best}",
        ),
        (
            {"algo": "fixed", "policy": "results/tiny/runs/swing/pre/seed-0/best_model.zip"},
            r"fine\.policy: .* Copy the",
        ),
    ],
)
def test_planning_refuses_what_it_can_see(fine, message):
    model = Path("results/tiny/runs/swing/pre/seed-0/best_model.zip")
    model.parent.mkdir(parents=True)
    model.touch()
    agents = {"pre": PPO | {"wrappers": [WHITEN]}, "fine": fine}
    with pytest.raises(UserError, match=message):
        plan_experiment(expand(TINY | {"envs": {"swing": {"id": "Pendulum-v1"}}, "agents": agents}))


def test_an_off_policy_member_goes_on_from_the_statistics_of_the_one_before():
    role = {"algo": "dqn", "normalize": True, "frame_stack": 2, "params": OFF_POLICY}
    game = {
        "env": "mpe2.simple_tag_v4",
        "kwargs": {"num_good": 1, "num_adversaries": 1, "num_obstacles": 0, "max_cycles": 8},
        "roles": {"adversary_0": role, "agent_0": role | {"fixed": True, "initial": ["random"]}},
        "method": "population",
        "population": 1,
        "rounds": 2,
        "steps": 16,
        "episodes": 2,
    }
    carry_out(plan_experiment(expand({"name": "g", "seeds": 1, "games": {"tag": game}} | SHORT)))
    members = Path("results/g/games").rglob("round-*.zip")
    assert sorted(round(load_statistics(model).obs_rms.count) for model in members) == [17, 34, 51]
