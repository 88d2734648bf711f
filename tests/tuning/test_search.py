"""A search's decisions, on made-up learning curves."""

import json
import math
import random
import subprocess
import sys
from collections import Counter

import optuna
import pytest
from optuna.trial import TrialState

from helpers import planned, train
from seedbed.records import as_json, from_plain
from seedbed.tuning.export import importances, write_study
from seedbed.tuning.schedule import leader, rounds_of, score_of, seed_count, slots_per_round, status_of, tuning_score
from seedbed.tuning.search import advance
from seedbed.tuning.spaces import default_space
from seedbed.tuning.state import Dimension, Observation, SearchDesign, SearchFindings, SearchState, TrialAssignment

SPACE = {"rate": Dimension("log", [1e-5, 1e-1]), "net": Dimension("choice", [[64], [64, 64], {"pi": [8]}])}


def designed(budget=32, cut=3, space=SPACE, own=None, lower_is_better=False, by_area=False):
    return SearchDesign(budget, space, own or dict.fromkeys(space), cut, lower_is_better, by_area)


def peaked(values, assignment):
    """Best at a rate of 0.001."""
    return [-abs(math.log10(values["rate"] or 1) + 3)] * assignment.tenths


def searched(design, curve_of=peaked):
    """Every state of a search, each read back from JSON. A curve of None is a crash."""
    states = [advance(design, SearchState(), [])]
    for _ in slots_per_round(design):
        state = from_plain(json.loads(as_json(states[-1])), SearchState)
        observations = []
        for assignment in state.assignments:
            curve = curve_of(state.trials[assignment.trial].values, assignment)
            observations.append(Observation(assignment, curve or [], 0, None if curve else "crashed"))
        states.append(advance(design, state, observations))
    return states


def test_a_budget_of_32_has_45_trials_and_a_race(capfd):
    design = designed()
    state = searched(design)[-1]
    assert slots_per_round(design) == [12, 4, 12, 4, 12, 4, 9, 3, 4, 4]
    assert Counter(trial.wave for trial in state.trials) == {0: 12, 1: 12, 2: 12, 3: 9}
    assert Counter(seen.assignment.seed_index for seen in state.observations) == {0: 45, 1: 4, 2: 2, 3: 2}
    assert Counter(status_of(design, state, seen) for seen in state.observations) == {"finished": 23, "cut": 30}
    assert state.trials[0].values == {"rate": None, "net": None}
    assert state.trials[state.winner].values["rate"] == pytest.approx(1e-3, rel=0.3)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("cut", [None, *range(1, 10)])
def test_every_schedule_fills_its_budget_and_stays_within_it(cut):
    for budget in range(2, 1001):
        rounds = rounds_of(designed(budget, cut))
        tenths = 0
        for round_ in rounds:
            resumed_at = cut if round_.phase.value == "promote" else 0
            tenths += round_.trials * len(round_.seed_indices) * (round_.tenths - resumed_at)
        assert 10 * (budget - 1) < tenths <= 10 * budget
        assert all(round_.trials > 0 for round_ in rounds)


@pytest.mark.parametrize("seed", range(25))
def test_any_search_keeps_to_its_budget_and_its_slots(seed):
    generator = random.Random(seed)
    narrow = {"gamma": Dimension("uniform", [0.99991, 0.99999]), "epochs": Dimension("int", [1, 3])}
    space = generator.choice([SPACE, narrow, {"net": SPACE["net"], "epochs": narrow["epochs"]}])
    design = designed(generator.randint(2, 40), generator.choice([None, *range(2, 10)]), space)
    failures = generator.choice([0, 0.2, 0.7])

    def noise(values, assignment):
        if generator.random() < failures:
            return None
        return [generator.choice([0.0, 1.0]) for _ in range(assignment.tenths)]

    *states, last = searched(design, noise)
    reached = Counter()
    for state, slots in zip(states, slots_per_round(design), strict=True):
        assert len(state.assignments) <= slots
        assert state.winner is None
        for assignment in state.assignments:
            assert assignment.seed_index < seed_count(design)
            assert assignment.tenths > reached[assignment.trial, assignment.seed_index]
            reached[assignment.trial, assignment.seed_index] = assignment.tenths
    assert reached.total() <= 10 * design.budget
    assert last.assignments == []
    assert len({json.dumps(trial.values) for trial in last.trials}) == len(last.trials)
    for trial in last.trials[1:]:
        for key, dimension in space.items():
            if dimension.kind == "choice":
                assert trial.values[key] in dimension.values
            else:
                assert dimension.values[0] <= trial.values[key] <= dimension.values[1]
    sound = set(range(len(last.trials))) - {seen.assignment.trial for seen in last.observations if seen.failure}
    assert last.winner in (sound or {None})
    assert "running" not in {status_of(design, last, seen) for seen in last.observations}


def test_a_search_repeats_with_values_of_four_digits():
    states = searched(designed(12))
    assert states == searched(designed(12))
    rates = [trial.values["rate"] for trial in states[-1].trials[1:]]
    assert rates == [float(f"{rate:.4g}") for rate in rates]


def test_later_waves_learn_from_earlier_ones():
    trials = searched(designed())[-1].trials[1:]
    misses = [[abs(math.log10(trial.values["rate"]) + 3) for trial in trials if trial.wave == wave] for wave in (0, 3)]
    first, last = (sum(wave) / len(wave) for wave in misses)
    assert last < first / 2


def test_a_small_space_runs_out_with_each_setting_tried_once():
    design = designed(space={"rate": Dimension("choice", [0.1, 0.01, 0.001])}, own={"rate": 0.01})
    state = searched(design)[-1]
    assert sorted(trial.values["rate"] for trial in state.trials) == [0.001, 0.01, 0.1]
    assert state.trials[state.winner].values == {"rate": 0.001}


@pytest.mark.parametrize(("by_area", "score"), [(False, 4), (True, 3)])
def test_a_score_is_the_last_three_evaluations_or_the_area(by_area, score):
    design, assignment = designed(by_area=by_area), TrialAssignment(0, 0, 5)
    assert score_of(design, Observation(assignment, [1, 2, 3, 4, 5], 50)) == score
    assert score_of(design, Observation(assignment, [1, 2], 20, "diverged")) is None
    assert score_of(design, Observation(assignment, [1, 2, 3, 4, math.nan], 50)) is None


@pytest.mark.parametrize(("lower_is_better", "winner"), [(False, 1), (True, 2)])
def test_the_area_breaks_ties(lower_is_better, winner):
    def at_a_ceiling(values, assignment):
        return [[1, 2, 0][assignment.trial]] * 7 + [5] * 3

    assert searched(designed(3, None, lower_is_better=lower_is_better), at_a_ceiling)[-1].winner == winner


def test_the_race_drops_a_lucky_trial_and_one_that_fails_on_another_seed():
    def curve_of(values, assignment):
        by_seed = {1: [9, -9], 2: [8, 8, None, 8], 3: [4, 3, 2, 1]}.get(assignment.trial, [0] * 4)
        score = by_seed[assignment.seed_index]
        return None if score is None else [score] * assignment.tenths

    design = designed()
    states = searched(design, curve_of)
    assert [leader(design, state) for state in (states[0], *states[-3:])] == [None, 1, 2, 3]
    assert [tuning_score(design, states[-1], trial) for trial in (1, 2, 3)] == [0, None, 2.5]


def test_a_cut_trial_wins_if_all_that_went_on_failed():
    design = designed(2)
    states = searched(design, lambda values, assignment: [assignment.trial] * 3 if assignment.tenths == 3 else None)
    assert [status_of(design, states[1], seen) for seen in states[1].observations] == ["cut", "cut", "running"]
    assert [status_of(design, states[2], seen) for seen in states[2].observations] == ["cut", "cut", "crashed"]
    assert states[2].winner == 1
    assert searched(design, lambda values, assignment: None)[-1].winner is None


def test_observations_must_match_the_assignments():
    with pytest.raises(ValueError, match="one observation for each"):
        advance(designed(), advance(designed(), SearchState(), []), [])


def test_planning_needs_neither_numpy_nor_optuna():
    code = "import sys, seedbed.tuning.schedule, seedbed.tuning.spaces; print({'numpy', 'optuna'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


@pytest.mark.parametrize("steps", [5000, 100_000, 10**7])
@pytest.mark.parametrize("n_envs", [1, 3, 8, 100])
def test_default_rollouts_fit_in_a_tenth_of_the_steps(steps, n_envs):
    for algo, key in {"ppo": "n_steps", "a2c": "n_steps", "dqn": "train_freq"}.items():
        space = default_space(algo, steps, n_envs)
        assert max(space[f"params.{key}"].values) * n_envs <= steps / 10
        assert all(len(set(dimension.values)) >= 2 for dimension in space.values())
    ppo = default_space("ppo", steps, n_envs)
    assert max(ppo["params.batch_size"].values) <= min(ppo["params.n_steps"].values) * n_envs
    assert default_space("ars", steps, n_envs) is None


@pytest.mark.parametrize("end", [0, -1])
@pytest.mark.parametrize("algo", ["ppo", "a2c", "dqn", "sac", "td3", "maskable_ppo", "qrdqn", "tqc", "ddpg"])
def test_the_ends_of_a_default_space_are_valid(algo, end):
    params = {key.removeprefix("params."): each.values[end] for key, each in default_space(algo, 120, 1).items()}
    agent = {"algo": algo}
    if "noise.std" in params:
        agent["noise"] = {"std": params.pop("noise.std")}
    agent["params"] = params | {"policy_kwargs": {"net_arch": [4]}}
    env = "Pendulum-v1" if algo in ("sac", "td3", "tqc", "ddpg") else "CartPole-v1"
    assert planned(agent, env).spec.params["gamma"] == params["gamma"]
    if algo in ("ppo", "a2c", "dqn", "sac", "td3"):
        assert train(planned(agent | {"engine": "fast"}, env, steps=120)).result().steps >= 120


def test_optuna_opens_the_study(tmp_path, capfd):
    design = designed(24, own={"rate": 0.5, "net": [64]})
    states = searched(design, lambda values, assignment: None if assignment.trial == 1 else peaked(values, assignment))
    path = tmp_path / "odd? 100%" / "study.db"

    def reopened(state):
        write_study(path, SearchFindings("env", ["env"], "ppo", design, state, [70, 71, 72], [1000]))
        (tmp_path / "copy.db").write_bytes(path.read_bytes())
        return optuna.load_study(study_name="ppo", storage=f"sqlite:///{tmp_path}/copy.db")

    assert {trial.state for trial in reopened(states[0]).trials} == {TrialState.RUNNING}
    study, last = reopened(states[-1]), states[-1]
    assert capfd.readouterr() == ("", "")
    assert Counter(trial.state.name for trial in study.trials) == {"COMPLETE": 11, "PRUNED": 21, "FAIL": 1}
    assert study.user_attrs["winner"] == study.best_trial.number == last.winner
    values, score = last.trials[last.winner].values, tuning_score(design, last, last.winner)
    assert study.best_params == {"rate": values["rate"], "net": json.dumps(values["net"])}
    assert study.best_value == score
    assert study.best_trial.intermediate_values == pytest.approx(dict.fromkeys(range(100, 1001, 100), score))
    assert study.best_trial.user_attrs["score_by_seed"] == pytest.approx({"70": score, "71": score, "72": score})
    assert study.trials[0].params == {"net": "[64]"}
    assert study.trials[0].user_attrs["values"] == design.own_values


def test_the_key_that_matters_is_the_most_important():
    design = designed(space={"idle": Dimension("uniform", [0, 1])} | SPACE)
    states = searched(design)
    shares = importances(design, states[-1])
    assert next(iter(shares)) == "rate"
    assert sum(shares.values()) == pytest.approx(1, abs=1e-3)
    assert shares == importances(design, states[-1])
    assert importances(design, states[2]) == {}
    assert importances(design, searched(design, lambda values, assignment: [1.0] * assignment.tenths)[-1]) == {}
