"""`init_from: {agent: ...}`."""

import shutil
from pathlib import Path

import pytest

import seedbed
from helpers import ON_POLICY, TINY, carry_out
from seedbed.config.experiment import expand
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.runners.sb3.model.agents import saved_weights_sha256

PPO = {"algo": "ppo", "engine": "fast", "params": ON_POLICY, "normalize": True}
# It keeps the weights that it starts from.
FROZEN = PPO | {"params": ON_POLICY | {"learning_rate": 0.0}}
AGENTS = {
    "last": FROZEN | {"init_from": {"agent": "fine"}, "only": ["hard"]},
    "fine": FROZEN | {"init_from": {"agent": "pre", "env": "easy", "model": "best"}, "only": ["hard"]},
    "pre": PPO | {"only": ["easy"]},
}
ENVS = {"easy": {"id": "Pendulum-v1", "kwargs": {"g": 2}}, "hard": {"id": "Pendulum-v1"}}


def plan(**agents):
    return plan_experiment(expand(TINY | {"steps": 32, "seeds": 2, "envs": ENVS, "agents": AGENTS | agents}))


def require_the_chain():
    results = seedbed.load("results/tiny")
    for seed in (0, 1):
        best = saved_weights_sha256(Path(f"results/tiny/runs/easy/pre/seed-{seed}/best_model.zip"))
        assert [results.record("hard", agent, seed)["weights_sha256"] for agent in ("fine", "last")] == [best] * 2


def test_a_chain_trains_in_one_command_and_follows_a_change_upstream():
    done = carry_out(plan())
    assert (done.count("train"), done.count("train_slot")) == (2, 4)
    require_the_chain()
    assert carry_out(plan()) == []

    changed = {"pre": AGENTS["pre"] | {"n_envs": 2, "params": ON_POLICY | {"learning_rate": 0.1}}}
    done = carry_out(plan(**changed))
    assert (done.count("train"), done.count("train_slot")) == (2, 4)
    require_the_chain()

    shutil.rmtree("results/.store")
    assert carry_out(plan(**changed, last=AGENTS["last"] | {"steps": 48})).count("train") == 2
    require_the_chain()


@pytest.mark.parametrize(
    ("agents", "message"),
    [
        (
            {"pre": AGENTS["pre"] | {"init_from": {"agent": "last", "env": "hard"}}},
            "is a cycle: last on hard starts from fine on hard starts from pre on easy starts from last on hard",
        ),
        ({"last": AGENTS["last"] | {"init_from": {"agent": "fin"}}}, r"last\.init_from\.agent: .*Did you mean fine"),
        (
            {"last": AGENTS["last"] | {"init_from": {"agent": "pre"}}},
            "pre does not train on hard. Set `env` to one of: easy",
        ),
        ({"last": AGENTS["last"] | {"init_from": {"agnt": "pre"}}}, r"last\.init_from\.agnt: .*Did you mean agent"),
        ({"last": AGENTS["last"] | {"seeds": 3}}, "fine on hard has no seed 2"),
        ({"last": AGENTS["last"] | {"normalize": False}}, "Add `normalize: true`"),
        (
            {"last": AGENTS["last"] | {"init_from": "results/tiny/runs/easy/pre/seed-{seed}/model.zip"}},
            "Write `init_from: {agent: pre, env: easy}`",
        ),
    ],
)
def test_a_wrong_stage_is_refused(agents, message):
    with pytest.raises(UserError, match=message):
        plan(**agents)
