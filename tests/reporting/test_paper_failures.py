"""A wrong figure or table is refused at planning where that can be. Else it costs nothing but itself."""

from pathlib import Path

import pytest

from event_files import scalar, write
from helpers import TINY, Project, carry_out, report_on
from seedbed.config.experiment import expand
from seedbed.config.figure_kinds import KINDS
from seedbed.errors import UserError
from seedbed.plan.graph import JobGraph
from seedbed.plan.plan import plan_experiment
from seedbed.plan.publishing import publishing_jobs
from seedbed.steps.draw import draw

A2C = {"algo": "a2c", "params": {"policy_kwargs": {"net_arch": [4]}}}
RANGE = {"score_range": [0, 500]}
SPACE = {"params.learning_rate": {"log": [1e-4, 1e-2]}}
PLANNED = {
    "name": "x",
    "steps": 640,
    "seeds": 2,
    "envs": {
        "one": {"id": "CartPole-v1", "threshold": 100} | RANGE,
        "two": {"id": "Acrobot-v1", "threshold": -100, "tests": {"short": {"kwargs": {"max_episode_steps": 5}}}},
        "three": {"id": "MountainCar-v0"} | RANGE,
    },
    "agents": {
        "ppo": {},
        "swept": {"algo": "ppo", "only": ["one"], "sweep": {"params.gamma": [0.9, 0.99], "params.n_epochs": [1, 2]}},
        "tuned": A2C | {"only": ["one", "two"], "tune": {"budget": 2, "cut": None, "space": SPACE}},
        "random": {"algo": "fixed", "policy": "random"},
    },
    "games": {"rps": {"env": "my_games.BiasedRps", "roles": {"left": A2C, "right": A2C}, "rounds": 1}},
}
DRAWINGS = """
def draw(results, figure):
    figure.subplots().plot([1, 2])

def lonely(results):
    pass
"""


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"envs": "three", "agents": "swept"}, "kind: curves needs runs with logs"),
        ({"kind": "scores", "envs": "rps"}, "kind: scores needs runs with a score"),
        ({"kind": "scores", "envs": "one", "metric": "short"}, "kind: scores needs runs with a score"),
        ({"kind": "aggregates", "envs": ["one", "two"]}, "kind: aggregates needs two envs or more"),
        ({"kind": "profiles", "agents": "swept"}, "kind: profiles needs .* an agent with scores on both"),
        ({"kind": "iqm", "envs": "one"}, "kind: iqm needs curves on two envs"),
        ({"kind": "improvement", "agents": "ppo"}, "kind: improvement needs two agents"),
        ({"kind": "improvement", "envs": ["one", "two"]}, "kind: improvement could be any of one, two"),
        ({"kind": "threshold", "envs": "three"}, "kind: threshold needs an env with a `threshold`"),
        ({"kind": "threshold"}, "kind: threshold could be any of one, two"),
        ({"kind": "sweep", "key": "gama"}, "kind: sweep needs an agent or an env with a `sweep`"),
        ({"kind": "sweep"}, "kind: sweep could be any of swept by params.gamma, swept by params.n_epochs"),
        ({"kind": "diagnostics"}, "kind: diagnostics could be any of one, two, three, rps"),
        ({"kind": "diagnostics", "agents": "random"}, "kind: diagnostics needs runs that logged losses"),
        ({"kind": "transfer", "envs": "one"}, "kind: transfer needs an env with `tests`"),
        ({"kind": "tuning-curves"}, "kind: tuning-curves could be any of tuned on one, tuned on two"),
        ({"kind": "tuning-keys", "agents": "ppo"}, "kind: tuning-keys needs an agent with `tune`"),
        ({"kind": "tuning-importance", "envs": "one"}, "kind: tuning-importance needs .* two keys or more"),
        ({"kind": "value", "envs": "one"}, "kind: value needs a game"),
        ({"kind": "mixtures", "seed": 2}, r"kind: mixtures needs a game \(with that `seed`\)"),
        ({"kind": "scores", "yscale": "log"}, "yscale: that axis has names"),
        ({"kind": "sweep", "key": "gamma", "xscale": "log"}, "xscale: that axis has names"),
        ({"kind": "cross-play", "xscale": "symlog"}, "xscale: that axis has names"),
        ({"kind": "my_plots.drew"}, r"kind: my_plots.py has no drew. Did you mean draw\?"),
        ({"kind": "my_plots.lonely"}, r"kind: my_plots.py, line 5: write it as lonely\(results, figure\)"),
        ({"kind": "typo.draw"}, ".*typo.py: line 1: invalid syntax"),
    ],
)
def test_a_figure_that_cannot_be_drawn_is_refused_at_planning(keys, message):
    Path("my_plots.py").write_text(DRAWINGS)
    Path("typo.py").write_text("def draw(:")
    with pytest.raises(UserError, match=f"paper.figures.a.{message}"):
        plan_experiment(expand(PLANNED | {"paper": {"figures": {"a": keys}}}))


@pytest.mark.parametrize(
    ("paper", "message"),
    [
        ({"font": "Tims", "figures": {"a": {}}}, "paper.font: Matplotlib finds no font Tims"),
        ({"tables": {"a": {"envs": "two", "agents": "swept"}}}, "paper.tables.a.agents: these agents have no runs"),
        ({"tables": {"a": {"envs": "rps"}}}, "paper.tables.a.agents: these agents have no runs"),
    ],
)
def test_so_are_a_font_that_is_not_there_and_an_empty_table(paper, message):
    with pytest.raises(UserError, match=message):
        plan_experiment(expand(PLANNED | {"paper": paper}))


@pytest.mark.parametrize(
    "source", ["from my_plots import draw", "from my_plots import *", "import my_plots\ndraw = my_plots.draw"]
)
def test_a_function_may_come_from_elsewhere(source):
    Path("my_plots.py").write_text(DRAWINGS)
    Path("other.py").write_text(source)
    plan = plan_experiment(expand(TINY | {"paper": {"figures": {"a": {"kind": "other.draw"}}}}))
    assert [figure.name for figure in publishing_jobs(plan).report.paper] == ["a"]


def test_planning_accepts_just_the_figures_that_the_runs_then_give():
    short = {"id": "CartPole-v1", "threshold": 10} | RANGE
    config = TINY | {
        "steps": 40,
        "evaluation": {"every": 20, "episodes": 1, "final_episodes": 1, "max_episode_steps": 20},
        "envs": {
            "one": short | {"tests": {"short": {"kwargs": {"max_episode_steps": 5}}}},
            "two": short | {"sweep": {"kwargs.max_episode_steps": [20, 30]}},
        },
        "agents": {
            "tuned": A2C | {"only": ["one"], "tune": {"budget": 2, "cut": None, "space": SPACE}},
            "swept": A2C | {"sweep": {"params.gamma": [0.9, 0.99]}},
            "full": A2C | {"only": ["one"], "ablate": {"short": {"params.gamma": 0.9}}},
        },
        "games": {"rps": PLANNED["games"]["rps"] | {"episodes": 2}},
    }
    results, _ = report_on(config)

    def succeeds(function, *arguments, **keywords):
        try:
            function(*arguments, **keywords)
        except UserError:
            return False
        return True

    choices = [{}, {"envs": "one"}, {"envs": "two", "agents": "swept"}, {"envs": "rps"}]
    figures = [{"kind": kind} | choice for kind in KINDS for choice in choices]
    planned = [succeeds(plan_experiment, expand(config | {"paper": {"figures": {"a": keys}}})) for keys in figures]
    drawn = [succeeds(results.figure, **keys) for keys in figures]
    assert [keys for keys, one, other in zip(figures, planned, drawn, strict=True) if one != other] == []
    assert {keys["kind"] for keys, one in zip(figures, drawn, strict=True) if one} == set(KINDS) - {
        "tuning-importance",
        "players",
    }


FRAGILE = """
import os, sys
from pathlib import Path

def draw(results, figure):
    axes = figure.subplots()
    exec(Path("how.txt").read_text())
"""


def fragile_study():
    for seed in range(2):
        write(f"logs/{seed}/1", [scalar("eval/mean_reward", step, step + seed) for step in range(3)])
    Path("fragile.py").write_text(FRAGILE)
    Path("how.txt").write_text("")
    return {
        "name": "small",
        "imports": [{"path": "logs/{seed}", "env": "e", "agent": "a"}],
        "analysis": {"formats": ["png"]},
        "paper": {"figures": {"mine": {"kind": "fragile.draw"}, "main": {}}, "tables": {"scores": {}}},
    }


def parts_in(folder):
    return {path.name.partition(".")[0] for path in Path(folder, "paper").iterdir()}


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("1 / 0", "fragile.draw failed .* ZeroDivisionError"),
        ("sys.exit(0)", "fragile.draw failed .* SystemExit"),
        ("axes.set_title('$x_{$')", "Matplotlib cannot draw it"),
        ("axes.xaxis.set_major_formatter(lambda x, _: {}[x])", "it cannot be made. KeyError"),
    ],
)
def test_a_failed_drawing_is_named_in_a_report_that_has_all_else(how, message):
    plan = plan_experiment(expand(fragile_study()))
    carry_out(plan)
    jobs, report = publishing_jobs(plan), plan.layout.report
    Path("how.txt").write_text(how)
    with pytest.raises(UserError, match=f"paper.figures.mine: {message}"):
        draw(jobs)
    assert parts_in(plan.layout.folder) == {"main", "scores"}
    assert "Missing from paper/: config: paper.figures.mine: " in report.read_text()
    assert JobGraph(plan).nodes["paper_figure", "mine"].due


@pytest.mark.snakemake
def test_a_command_writes_the_rest_and_fails_until_the_drawing_works():
    config = fragile_study()
    config["paper"]["figures"]["typo"] = {"tag": "eval/mean_rewrd"}
    project = Project(".", config)
    report = project.results / "report.html"
    output = project.snakemake(ok=False)
    assert "Did you mean eval/mean_reward?" in output and "paper.figures.typo did not finish" in output
    assert parts_in(project.results) == {"mine", "main", "scores"} and "paper.figures.typo" in report.read_text()

    # The process dies in a figure that an earlier command drew.
    del project.config["paper"]["figures"]["typo"]
    project.config["paper"]["font_size"] = 9
    Path("how.txt").write_text("os._exit(3)")
    output = project.configure().snakemake(ok=False)
    assert (
        "paper.figures.mine did not finish" in output
        and f"All else is written. Open {report.relative_to(project.folder)}" in output
    )
    assert parts_in(project.results) == {"main", "scores"}
    assert "paper.figures.mine" in report.read_text() and "paper.figures.typo" not in report.read_text()

    Path("how.txt").write_text("")
    project.snakemake()
    assert parts_in(project.results) == {"mine", "main", "scores"} and "Missing from" not in report.read_text()
