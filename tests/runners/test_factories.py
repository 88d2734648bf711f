import math
from pathlib import Path

import pytest
from stable_baselines3 import PPO

from helpers import ON_POLICY, TINY, outcome, planned, points_of, train
from seedbed.config.experiment import expand
from seedbed.config.layers import merge
from seedbed.errors import UserError
from seedbed.runners.sb3.smoke_test.agent_check import check_agent
from seedbed.usercode.importing import materialise

FACTORIES = """
import math

def cosine(peak, floor=0.0):
    return lambda remaining: floor + (peak - floor) * math.sin(remaining * math.pi / 2) ** 2

def constant(value):
    return lambda reward: value
"""
COSINE = {"import": "factories.cosine", "with": {"peak": 1e-2, "floor": 1e-3}}


@pytest.fixture(autouse=True)
def factories():
    Path("factories.py").write_text(FACTORIES)


def agent_with(learning_rate, **keys):
    return {"algo": "ppo", "params": ON_POLICY | {"learning_rate": learning_rate}} | keys


def test_a_closure_schedules_the_learning_rate_through_kills_and_into_the_saved_model():
    run = planned(agent_with(COSINE), steps=96)
    whole, resumed = train(run), train(run, "other", kill_at=[40, 75])
    assert outcome(resumed) == outcome(whole)
    assert resumed.result().exact
    points = points_of(whole)
    rates = points.value[points.rows_by_tag()["train/learning_rate"]]
    remaining = [5 / 6, 4 / 6, 3 / 6, 2 / 6, 1 / 6]
    assert rates[:5] == pytest.approx([1e-3 + 9e-3 * math.sin(share * math.pi / 2) ** 2 for share in remaining])
    assert PPO.load(resumed.folder / "model.zip").lr_schedule(0.5) == pytest.approx(5.5e-3)


def test_calls_nest_and_stand_in_a_wrappers_arguments():
    value = {"import": "fractions.Fraction", "with": {"numerator": 4, "denominator": 2}}
    assert materialise([{"a": {"import": "builtins.dict", "with": {"b": value}}}]) == [{"a": {"b": 2}}]
    assert materialise({"import": "builtins.list", "with": {}}) == []
    function = {"import": "factories.constant", "with": {"value": value}}
    env = {"id": "MountainCar-v0", "wrappers": [{"gymnasium.wrappers.TransformReward": {"func": function}}]}
    run = planned(agent_with(1e-3), env, steps=16)
    assert {"factories.constant", "fractions.Fraction"} <= set(run.spec.import_paths())
    assert train(run).result().latest_return == 2 * 25


def test_an_edit_to_a_nested_factory_makes_another_run():
    agent = agent_with({"import": "stable_baselines3.common.utils.FloatSchedule", "with": {"value_schedule": COSINE}})
    before = planned(agent).stored.fingerprint
    Path("factories.py").write_text(FACTORIES.replace("** 2", "** 3.0"))
    assert planned(agent).stored.fingerprint != before


def test_a_sweep_changes_one_argument_and_keeps_the_others():
    agent = agent_with(COSINE, sweep={"params.learning_rate.with.peak": [0.1, 0.2]})
    pairings = expand(TINY | {"agents": {"ppo": agent}}).pairings
    assert {each.agent_name: each.spec.params["learning_rate"] for each in pairings} == {
        f"ppo-peak={peak}": COSINE | {"with": {"peak": peak, "floor": 1e-3}} for peak in (0.1, 0.2)
    }


def test_another_import_replaces_the_call_and_a_with_joins_it_in_either_order():
    assert merge({"a": COSINE}, {"a": {"import": "x.y"}}) == {"a": {"import": "x.y"}}
    named, arguments = {"a": {"import": COSINE["import"]}}, {"a": {"with": COSINE["with"]}}
    assert merge(named, arguments) == merge(arguments, named) == {"a": COSINE}


def test_arguments_without_an_import_are_refused():
    with pytest.raises(UserError, match=r"sweep\.params\.learning_rate: has the keys with"):
        planned(agent_with(1e-3, sweep={"params.learning_rate.with.peak": [0.1]}))


@pytest.mark.parametrize(
    ("arguments", "message"), [({"peek": 1}, "unexpected keyword argument 'peek'"), ([1], "must name its arguments")]
)
def test_the_precheck_words_wrong_arguments(arguments, message):
    with pytest.raises(UserError, match=f"factories.cosine: .*{message}"):
        check_agent(planned(agent_with(COSINE | {"with": arguments})).spec, [])
