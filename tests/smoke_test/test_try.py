import re
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import pytest

from helpers import OFF_POLICY, ON_POLICY, QUICK_EVALUATION, TINY, Project, carry_out, files_of, train
from seedbed.config.experiment import expand, load_experiment
from seedbed.config.requests import EvaluationRequest
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.results.lock import experiment_lock
from seedbed.runners.sb3.smoke_test.costs import Costs
from seedbed.runners.sb3.spec import Sb3Spec
from seedbed.runners.smoke_test import CostEstimate
from seedbed.smoke_test.candidates import all_candidates, chosen_candidates
from seedbed.smoke_test.estimate import CandidateResult, summary
from seedbed.store.run import RunOptions
from texts import numbers_after

USER_CODE = """
from pathlib import Path

from my_code import Walk
from stable_baselines3.common.callbacks import BaseCallback


class Diary(BaseCallback):
    def __init__(self, path):
        super().__init__()
        self.path = Path(path)
        self.path.write_text("nothing yet")

    def _on_step(self):
        return True

    def _on_training_end(self):
        self.path.write_text(f"{self.num_timesteps} steps, {self.model._n_updates} updates")


class Brittle(Walk):
    def step(self, action):
        if self.bonus and self.time == 11 and self.episodes == 1 and self.np_random_seed > 1000:
            raise RuntimeError("too much bonus")
        return super().step(action)
"""
COSTS = Costs(
    steps=1000,
    start_seconds=5,
    warm_up_step_seconds=0.001,
    learning_step_seconds=0.01,
    learning_starts=100_000,
    rollout_steps=1,
    episodes_seconds=2,
    checkpoint_seconds=0,
    buffer_step_bytes=1000,
    buffer_steps=201_000,
)
MEASURED = CostEstimate(
    steps=1000, step_seconds=0.01, start_seconds=0, run_seconds=36_000, peak_bytes=0, buffer_bytes=None, warnings=[]
)


def project_with(**config):
    project = Project("project", TINY | config)
    (project.folder / "tried.py").write_text(USER_CODE)
    return project


def test_it_updates_whatever_the_budgets_and_touches_nothing_of_a_real_command(monkeypatch):
    agent = {
        "params": OFF_POLICY | {"learning_starts": 100_000, "buffer_size": 1_000_000},
        "callbacks": [{"tried.Diary": {"path": "{agent}-{seed}.txt"}}],
        "writers": [{"my_code.JsonWriter": {"path": "written.jsonl"}}],
        "stop": {"max_seconds": 0.001},
    }
    endless = {"entry_point": "my_code.Walk", "kwargs": {"length": 10**9}, "steps": 10**9}
    project = project_with(envs={"endless": endless}, agents={"dqn": agent}, evaluation={"episodes": 1})
    monkeypatch.chdir(project.folder)
    Path("dqn-0.txt").write_text("a real run's")
    plan = plan_experiment(load_experiment([Path("config.yaml")]))
    with experiment_lock(plan.layout, plan.digest()):
        before = files_of("results")
        output = project.run("seedbed", "try", "--steps", "2e2", "--config", "seeds=3")
        assert files_of("results") == before and not Path("results/.store").exists()
    assert Path("dqn-999999.txt").read_text() == "200 steps, 25 updates"
    assert Path("dqn-0.txt").read_text() == "a real run's" and not Path("written.jsonl").exists()
    assert "Evaluation episodes were cut" in output and "would never learn" in output
    *_, memory, _, _, cores, runs, _ = re.search(r"(?m)^endless +dqn .*", output)[0].split()
    assert 100 < int(memory.replace(",", "")) < 5000 and (cores, runs) == ("1", "3")


def test_it_says_what_the_fast_engine_would_gain_and_what_that_does_not_cover():
    gelu = OFF_POLICY | {"policy_kwargs": {"activation_fn": "GELU"}}
    agents = {"ppo": {"params": ON_POLICY}, "gelu": {"algo": "dqn", "engine": "fast", "params": gelu}}
    output = project_with(agents=agents, precheck=False).run("seedbed", "try", "--steps", "128")
    _, gains = output.split("These could use `engine: fast`")
    assert re.search(r"CartPole-v1/ppo: [\d.]+ times the steps/s", gains) and "gelu" not in gains
    assert "gelu: engine: fast does not cover activations other than Tanh and ReLU" in output


def test_the_gain_compares_steps_and_whole_runs():
    [candidate] = all_candidates(plan_experiment(expand(TINY)))
    fast = replace(MEASURED, step_seconds=0.002, run_seconds=7200)
    text = summary([CandidateResult(candidate, MEASURED, fast)], is_whole_study=True)
    assert numbers_after("CartPole-v1/ppo:", text.splitlines()[-1]) == [5, 2, 10]


def test_a_failure_shows_the_users_traceback_and_the_others_go_on():
    brittle = {"entry_point": "tried.Brittle", "tests": {"rich": {"kwargs": {"bonus": 1}}}}
    roles = {
        "left": {"algo": "ppo", "params": ON_POLICY},
        "right": {"initial": ["my_games.rock"], "fixed": True},
    }
    game = {"env": "my_games.BiasedRps", "roles": roles, "rounds": 2}
    project = project_with(envs={"brittle": brittle}, games={"rps": game}, precheck=False)
    output = project.run("seedbed", "try", "--steps", "1", ok=False)
    assert re.search(r'(?s)brittle/ppo: FAILED.*tried\.py", line \d+, in step.*RuntimeError: too much bonus', output)
    assert numbers_after("rps/left: ok", output)[0] == 16 and "rps/right" not in output
    assert "estimate for the rows that have numbers" in output


def test_the_estimate_counts_updates_from_learning_starts_on_and_every_evaluation():
    spec = Sb3Spec("sac", steps=300_000, eval_every=10_000, eval_episodes=20)
    options = RunOptions(evaluations=[EvaluationRequest({}, 100, "final", True)])
    assert COSTS.whole_seconds(spec, options) == pytest.approx(5 + 100 + 2000 + 31 * 4 + 20)
    assert COSTS.buffer_growth_bytes(spec) == 200e6
    assert COSTS.whole_steps(replace(spec, max_seconds=600)) == pytest.approx(150_000)
    assert COSTS.whole_steps(replace(spec, steps=None, max_seconds=50)) == pytest.approx(50_000)
    assert replace(COSTS, rollout_steps=2048).whole_steps(replace(spec, steps=3000)) == 4096


def test_core_hours_count_the_threads_and_leave_out_what_is_trained():
    agents = {"ppo": {"params": ON_POLICY, "resources": {"threads": 4}}}
    plan = plan_experiment(expand(TINY | {"seeds": 3, "agents": agents}))
    train(plan.trained[0], plan.experiment.store)
    train(plan.trained[1], plan.experiment.store, kill_at=[100], finish=False)
    [candidate] = all_candidates(plan)
    assert candidate.shares_left == [0, 0.5, 1]
    an_hour = replace(MEASURED, start_seconds=600, run_seconds=3000)
    result = CandidateResult(candidate, an_hour)
    assert (result.core_hours, result.core_hours_left) == (12, 6)
    assert numbers_after("core-hours, of which", summary([result], is_whole_study=True))[0] == 6


def test_a_games_roles_count_their_members():
    role = {"algo": "ppo", "params": ON_POLICY}
    game = {"env": "my_games.BiasedRps", "roles": {"left": role, "right": role | {"initial": ["random"]}}}
    config = {"name": "g", "seeds": 1, "steps": 16, "evaluation": QUICK_EVALUATION}
    carry_out(plan_experiment(expand(config | {"games": {"rps": game | {"rounds": 1, "episodes": 2}}})))
    longer = plan_experiment(expand(config | {"games": {"rps": game | {"rounds": 2, "episodes": 2}}}))
    assert [candidate.shares_left for candidate in all_candidates(longer)] == [[0, 0, 1], [0, 1]]


@pytest.mark.parametrize(
    ("env", "agent", "cause"),
    [
        (["cartpole"], None, "--env cartpole: .* Did you mean CartPole-v1"),
        (None, ["pop"], "--agent pop: .* Did you mean ppo"),
        (["CartPole-v1"], ["sac"], "None of those agents trains on those envs"),
    ],
)
def test_a_wrong_name_gets_a_suggestion(env, agent, cause):
    config = TINY | {"envs": ["CartPole-v1", "Pendulum-v1"], "agents": {"ppo": {}, "sac": {"only": ["Pendulum-v1"]}}}
    with pytest.raises(UserError, match=cause):
        chosen_candidates(all_candidates(plan_experiment(expand(config))), Namespace(env=env, agent=agent))
