import hashlib
from pathlib import Path

import pytest
from stable_baselines3 import PPO

from helpers import ON_POLICY, QUICK_EVALUATION, ROOT, planned, train
from seedbed.errors import UserError
from seedbed.store.inputs import require_unchanged_inputs

ENV = {"entry_point": "task.Task"}
CODE = '''
import os
from parts import rules

def Task(size=3, *, name=f"{os.sep!r:>{4}}x"):
    """A docstring."""
    return [rules.LIMIT * 1.0 for _ in range(size) if size is not None]
'''


def fingerprint(agent=None, env="CartPole-v1", **top):
    return planned({"algo": "ppo"} | (agent or {}), env, **top).stored.fingerprint


@pytest.fixture
def own_code():
    Path("parts").mkdir()
    Path("parts/__init__.py").write_text("")
    Path("parts/rules.py").write_text("from . import deep\nLIMIT = 1\n")
    Path("parts/deep.py").write_text("X = 1\n")
    Path("parts/unused.py").write_text("X = 1\n")
    Path("task.py").write_text(CODE)


def test_released_fingerprints_never_change(own_code):
    """Users' stores depend on these values, on every Python version."""
    assert fingerprint() == "fcd6bcd52ae06b3dc65f"
    assert (
        planned({"algo": "ppo"}, ENV).spec.code_hash
        == "16679d21c9205c59c044ad657edf51eceb1921ca5f0114f82e925f4316ee10b3"
    )


def test_the_table_of_defaults_is_frozen():
    table = (ROOT / "workflow/seedbed/config/algorithms/defaults.json").read_bytes()
    assert hashlib.sha256(table).hexdigest()[:16] == "0c1776221b6bcc77"


def test_a_default_that_moves_in_sb3_changes_neither_the_fingerprint_nor_the_run(monkeypatch):
    run = planned({"algo": "ppo", "params": ON_POLICY | {"gamma": 0.99}}, steps=32)
    before = train(run, "before").result().digest
    moved = tuple(0.5 if value == 0.99 else value for value in PPO.__init__.__defaults__)
    monkeypatch.setattr(PPO.__init__, "__defaults__", moved)
    assert PPO("MlpPolicy", "CartPole-v1").gamma == 0.5
    assert planned({"algo": "ppo", "params": ON_POLICY}, steps=32).stored.fingerprint == run.stored.fingerprint
    assert train(run, "after").result().digest == before


def test_a_new_version_of_the_stores_files_renames_no_run(monkeypatch):
    monkeypatch.setattr("seedbed.store.run.FORMAT", 99)
    assert fingerprint() == "fcd6bcd52ae06b3dc65f"


@pytest.mark.parametrize(
    "change",
    [
        {"name": "other"},
        {"agent": {"resources": {"mem_mb": 1}, "checkpoint": {"keep": 9}, "required_fields": ["a"]}},
        {"agent": {"params": {"gamma": 0.99, "ent_coef": 0}, "policy": "MlpPolicy", "engine": "sb3"}},
        {"evaluation": QUICK_EVALUATION | {"final_episodes": 99}},
        {"env": {"id": "CartPole-v1", "threshold": 9, "score_range": [0, 1], "tests": {"a": {}}}},
        {"analysis": {"smooth": 5}},
    ],
)
def test_what_does_not_decide_training_stays_out(change):
    assert fingerprint(**change) == fingerprint()


def test_what_decides_training_goes_in():
    changes = [
        {},
        {"seeds": [1]},
        {"steps": 999},
        {"evaluation": QUICK_EVALUATION | {"episodes": 9}},
        {"stop": {"max_seconds": 9}},
        {"env": {"id": "CartPole-v1", "kwargs": {"a": 1}}},
        *({"env": {"id": "CartPole-v1", "threshold": goal}, "stop": {"at_threshold": True}} for goal in (1, 2)),
        *({"agent": a} for a in ({"normalize": True}, {"torch_threads": 2}, {"device": "cuda"}, {"engine": "fast"})),
    ]
    assert len({fingerprint(**change) for change in changes}) == len(changes)


def test_an_edit_counts_and_a_comment_does_not(own_code):
    before = fingerprint(env=ENV)
    Path("task.py").write_text(
        "# A comment\n" + CODE.replace("A docstring", "Other words").replace("size=3", "size = 3")
    )
    Path("parts/unused.py").write_text("X = 22\n")
    assert fingerprint(env=ENV) == before
    Path("parts/deep.py").write_text("X = 22\n")
    assert fingerprint(env=ENV) != before


def test_code_version_stands_in_for_the_code(own_code):
    before = fingerprint(env=ENV | {"code_version": "v1"})
    Path("parts/deep.py").write_text("X = 22\n")
    assert fingerprint(env=ENV | {"code_version": "v1"}) == before != fingerprint(env=ENV | {"code_version": "v2"})


def test_depends_on_goes_by_content():
    for name, text in (("a.txt", "1"), ("b.txt", "1"), ("c.txt", "2")):
        Path(name).write_text(text)
    a, b, c = (fingerprint({"depends_on": [name]}) for name in ("a.txt", "b.txt", "c.txt"))
    assert a == b != c


def test_a_queued_run_refuses_data_that_changed():
    Path("a.txt").write_text("1")
    spec = planned({"algo": "ppo", "depends_on": ["a.txt"]}).spec
    require_unchanged_inputs(spec)
    Path("a.txt").write_text("22")
    with pytest.raises(UserError, match=r"a\.txt changed after this run was planned"):
        require_unchanged_inputs(spec)
