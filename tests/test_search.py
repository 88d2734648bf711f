"""A search's decisions, on made-up learning curves."""

import json
import math
from collections import Counter

import pytest

from seedbed.records import as_json, from_plain
from seedbed.tuning.schedule import slots_per_round, status_of
from seedbed.tuning.search import advance
from seedbed.tuning.state import Design, Dimension, Observation, SearchState

SPACE = {"rate": Dimension("log", [1e-5, 1e-1]), "net": Dimension("choice", [[64], [64, 64], {"pi": [8]}])}


def designed(budget=32, cut=3, space=SPACE, own=None, lower_is_better=False, by_area=False):
    return Design(budget, space, own or dict.fromkeys(space), cut, lower_is_better, by_area)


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
