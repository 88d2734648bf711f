import csv
import math
import sys
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from msgspec.structs import replace as changed

from helpers import ON_POLICY, TINY, report_on
from seedbed.config.yaml_file import read_yaml
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.catalogue import catalogue
from seedbed.reporting.figures.style import save
from seedbed.reporting.html.report import render_report
from seedbed.runners.fixed.spec import FixedSpec
from seedbed.tuning.reporting.figures import importance, score_by_keys, trial_curves
from seedbed.tuning.reporting.files import write_search
from seedbed.tuning.reporting.summary import summarise
from seedbed.tuning.search import advance
from seedbed.tuning.state import (
    Dimension,
    Observation,
    SearchDesign,
    SearchFindings,
    SearchState,
    Trial,
    TrialAssignment,
)
from seedbed.tuning.warnings import about_searches
from texts import assert_golden, methods_by_line, numbers_in

SPACE = {
    "params.learning_rate": Dimension("log", [1e-5, 1e-2]),
    "params.policy_kwargs.net_arch": Dimension("choice", [[16], [8, 8]]),
    "env_kwargs.mode": Dimension("choice", ["3e-4", "=<b>$x_{$", True]),
}
OWN = {"params.learning_rate": 3e-4, "params.policy_kwargs.net_arch": None, "env_kwargs.mode": "own"}
DESIGN = SearchDesign(budget=4, space=SPACE, own_values=OWN, cut=3, lower_is_better=False, by_area=False)


def search_of(state, design=DESIGN, agent="ppo", steps=1000):
    return SearchFindings("env", ["env"], agent, design, state, seeds=list(range(900, 910)), steps=[steps])


def searched(design=DESIGN, rounds=math.inf):
    """A search of a function whose best learning rate is 1e-3. Trial 1 crashes."""
    state = advance(design, SearchState(), [])
    while state.winner is None and state.rounds < rounds:
        observations = []
        for asked in state.assignments:
            height = 100 - 10 * abs(math.log10(state.trials[asked.trial].values["params.learning_rate"]) + 3)
            curve = [height * tenth / 10 - asked.seed_index for tenth in range(1, asked.tenths + 1)]
            observations.append(Observation(asked, curve, 100 * asked.tenths))
            if asked.trial == 1:
                observations[-1] = Observation(asked, [], 0, "crashed", "ValueError: <i>no</i>")
        state = advance(design, state, observations)
    return search_of(state, design)


def won_by(values, **more):
    observation = Observation(TrialAssignment(1, 0, 10), [1.0] * 10, 1000)
    return search_of(SearchState([Trial(0, 0, OWN), Trial(1, 0, OWN | values)], [observation], winner=1), **more)


def test_the_files_hold_each_trial_and_the_winner():
    search = searched()
    write_search(Path("out"), search)
    files = [Path("out", name) for name in ("trials.csv", "best.yaml", "optuna.db")]
    assert set(files) == set(Path("out").iterdir())
    rows = list(csv.DictReader(Path("out/trials.csv").read_text().splitlines()))
    assert list(rows[0]) == ["trial", "wave", "seed", "steps", "score", "status", *SPACE]
    assert [int(row["trial"]) for row in rows] == list(range(len(search.state.trials)))
    assert [rows[0][key] for key in SPACE] == ["0.0003", "", "own"]
    assert [rows[1][key] for key in ("seed", "steps", "score", "status")] == ["900", "0", "", "crashed"]
    assert {row["params.policy_kwargs.net_arch"] for row in rows[1:]} == {"[16]", "[8,8]"}
    assert {(row["status"], row["steps"]) for row in rows[2:]} == {("cut", "300"), ("finished", "1000")}
    winner = rows[search.state.winner]
    rate = read_yaml(Path("out/best.yaml"))["params"]["learning_rate"]
    assert float(winner["params.learning_rate"]) == rate
    assert float(winner["score"]) == pytest.approx(0.9 * (100 - 10 * abs(math.log10(rate) + 3)))


def test_an_unfinished_search_has_no_winner():
    write_search(Path("out"), searched(rounds=0))
    assert not Path("out/best.yaml").exists()
    assert len(Path("out/trials.csv").read_text().splitlines()) == 1


@pytest.mark.parametrize("mode", ["3e-4", "=<b>$x_{$", "no", True, 1e-5, None, {"a": [1, 2.5]}])
def test_the_winner_reads_back(mode):
    write_search(Path("out"), won_by({"env_kwargs.mode": mode}))
    params = {"learning_rate": 3e-4, "policy_kwargs": {"net_arch": None}}
    assert read_yaml(Path("out/best.yaml")) == {"params": params, "env_kwargs": {"mode": mode}}


def warnings_on(*searches, **steps_of_others):
    steps = {search.agent: 1000 for search in searches} | steps_of_others
    scores = pd.DataFrame({"env": "env", "agent": list(steps), "steps": list(steps.values()), "fingerprint": "f"})
    return list(about_searches(list(searches), scores))


def test_unlike_tuning_budgets_get_a_warning():
    assert warnings_on(won_by({}), won_by({}, agent="a2c"), dice=0) == []
    [untuned] = warnings_on(won_by({}), dqn=1000)
    assert untuned.startswith("env: dqn ")
    [by_steps] = warnings_on(won_by({}), won_by({}, agent="a2c", steps=2000))
    assert numbers_in(by_steps) == [4, 4000, 4, 8000]
    [by_runs] = warnings_on(won_by({}), won_by({}, agent="a2c", steps=500, design=changed(DESIGN, budget=8)))
    assert numbers_in(by_runs) == [4, 4000, 8, 4000]


@pytest.mark.parametrize(("rate", "warns"), [(1.1e-5, True), (1e-2, True), (2e-5, False), (1, False), ("lin_1", False)])
def test_a_winner_at_an_edge_gets_a_warning(rate, warns):
    found = warnings_on(won_by({"params.learning_rate": rate}))
    assert [f"params.learning_rate = {rate} in [1e-05, 0.01]" in text for text in found] == [True] * warns


def test_many_failed_trials_get_a_warning():
    [warning] = warnings_on(searched(rounds=1))
    assert warning.startswith("ppo on env: ") and numbers_in(warning)[:3] == [1, 3, 1]
    assert not any("failed" in text for text in warnings_on(searched()))


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    """Two runs, whose every episode has a return of -25."""
    folder = tmp_path_factory.mktemp("final")
    config = {
        "results_dir": str(folder),
        "seeds": 2,
        "steps": 16,
        "envs": {"env": {"id": "MountainCar-v0", "score_range": [-100, 0]}},
        "agents": {"ppo": {"params": ON_POLICY, "engine": "fast"}},
    }
    return report_on(TINY | config)[1]


@pytest.fixture(scope="module")
def tuned(findings):
    return replace(findings, searches=[searched(changed(DESIGN, budget=24))])


def tuning_figures(findings):
    return [figure.stem for figure in catalogue(findings) if "tuning" in figure.stem]


def test_the_tuning_score_stands_beside_the_final_one(tuned):
    [search] = tuned.searches
    winner = search.state.trials[search.state.winner]
    seeds = sum(seen.assignment.trial == winner.number for seen in search.state.observations)
    score = 0.9 * (100 - 10 * abs(math.log10(winner.values["params.learning_rate"]) + 3)) - (seeds - 1) / 2
    summary = summarise(tuned, search)
    assert summary.scores.rows[0] == [
        f"Winner (trial {winner.number})",
        f"{score:.4g} (n = {seeds})",
        "-25 [-88, -25] (n = 2)",
    ]
    assert summary.settings.rows[1][:3] == ["params.policy_kwargs.net_arch", "one of [16], [8,8]", "not set"]
    assert numbers_in(summary.progress.partition("Trials:")[2])[:3] == [11, 21, 1]
    assert summarise(tuned, changed(search, env="all")).scores.rows[0][2] == "0.75 (n = 2)"


def test_the_page_keeps_the_users_text_as_text(tuned):
    page = render_report(tuned, Path(), Path(), [])
    section = page.partition('<section id="tuning">')[2].partition("</section>")[0]
    assert "Trial 1 crashed: ValueError: &lt;i&gt;no&lt;/i&gt;" in section
    assert "one of 3e-4, =&lt;b&gt;$x_{$, true" in section
    assert tuning_figures(tuned) == [f"env/tuning-ppo-{kind}" for kind in ("curves", "keys", "importance")]
    assert section.count("<figure>") == page.count("<figure>") - len(catalogue(replace(tuned, searches=[]))) == 3


def test_the_figures_show_the_trials(tuned):
    [search] = tuned.searches
    winner = search.state.trials[search.state.winner]
    curve = next(seen.curve for seen in search.state.observations if seen.assignment.trial == winner.number)
    [axes] = Canvas(tuned).draw(trial_curves, "env", "ppo").axes
    assert axes.lines[0].get_xydata().tolist() == [[100 * tenth, value] for tenth, value in enumerate(curve, 1)]
    assert list(axes.lines[-1].get_xdata()) == [300, 300]

    figure = Canvas(tuned).draw(score_by_keys, "env", "ppo")
    save(figure, Path("keys"), ["svg"])
    assert "=&lt;b&gt;$x_{$" in Path("keys.svg").read_text()
    rates = {line.get_marker(): list(line.get_xdata()) for line in figure.axes[0].lines}
    assert figure.axes[0].get_xscale() == "log"
    assert (rates["*"], rates["D"]) == ([winner.values["params.learning_rate"]], [3e-4])
    assert [len(rates[marker]) for marker in "ovx"] == [11, 21, 1]

    [axes] = Canvas(tuned).draw(importance, "env", "ppo").axes
    assert axes.get_yticklabels()[0].get_text() == "params.learning_rate"


def test_a_search_without_scores_or_optuna_is_reported(findings, tuned, monkeypatch):
    begun = replace(findings, searches=[searched(rounds=0)])
    assert "unfinished, after 0 of" in render_report(begun, Path(), Path(), [])
    assert tuning_figures(begun) == []
    monkeypatch.setitem(sys.modules, "optuna", None)
    assert tuning_figures(tuned) == ["env/tuning-ppo-curves", "env/tuning-ppo-keys"]
    write_search(Path("out"), tuned.searches[0])
    assert {file.name for file in Path("out").iterdir()} == {"trials.csv", "best.yaml"}


def test_the_methods_give_the_search_the_stages_and_who_was_not_trained(tuned):
    dice = tuned.scores.assign(agent="dice", steps=0)
    waiting = tuned.scores.assign(agent="late", steps=0, status="pending")
    tables = replace(tuned.tables, scores=pd.concat([tuned.scores, dice, waiting]))
    stages = {(env, "fine"): (env, "pre", "final") for env in "ab"} | {("b", "last"): ("a", "fine", "best")}
    specs = tuned.provenance.specs | {("env", "dice"): [FixedSpec("fixed")]}
    provenance = replace(tuned.provenance, specs=specs)
    text = methods_by_line(replace(tuned, tables=tables, stages=stages, provenance=provenance))
    assert_golden("methods_tuning", text.partition("\n\n")[0])
