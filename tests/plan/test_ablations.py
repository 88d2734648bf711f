"""`ablate`, from the config to the table and the figure."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from msgspec.structs import replace as replace_fields

import seedbed
from helpers import TINY, Project, carry_out
from seedbed.archive.secrets import SecretRemover
from seedbed.archive.settings import config_text, zoo_files
from seedbed.config.experiment import expand
from seedbed.config.yaml_file import parse_yaml
from seedbed.errors import UserError
from seedbed.logs.points import Points
from seedbed.metrics import Metric, Scale
from seedbed.plan.plan import plan_experiment
from seedbed.reporting.figures.ablation import differences
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.text.methods import methods
from seedbed.results.findings import load_findings
from seedbed.stats.aggregation import aggregate
from seedbed.stats.inference.decisions import Decisions, PairDecision, Verdict
from seedbed.stats.runs.run_data import RunData
from seedbed.stats.runs.series import Scalars
from seedbed.stats.study import EnvSettings
from seedbed.status import Status

METHOD = """
from stable_baselines3 import A2C

class Ours(A2C):
    def __init__(self, *args, use_kl=True, api_key=None, **kwargs):
        super().__init__(*args, **kwargs)
"""
OURS = {"algo": "method.Ours"}
SCRIPT = {"command": "python method.py --seed {seed} --env {env}"}
NO_KL = {"no-kl": {"params.use_kl": False}}
BASE = {"name": "x", "steps": 100, "seeds": 2, "envs": ["CartPole-v1", "Acrobot-v1"]}


@pytest.fixture(autouse=True)
def method():
    Path("method.py").write_text(METHOD)


def plan_of(agents, **top):
    return plan_experiment(expand(BASE | {"agents": agents} | top))


def fingerprints(plan):
    return {run.name.key: run.stored.fingerprint for run in plan.trained_so_far()}


@pytest.mark.parametrize("agent", [OURS, SCRIPT])
def test_an_ablation_is_the_agent_written_out_whatever_per_env_says(agent):
    agent = agent | {"sweep": {"params.gamma": [0.9, 0.95]}}
    full = agent | {"per_env": {"Acrobot-v1": {"params": {"use_kl": True}}}}
    plan = plan_of({"ours": full | {"ablate": NO_KL}})
    written_out = plan_of({"ours": full, "ours-no-kl": agent | {"params": {"use_kl": False}}})
    assert fingerprints(plan) == fingerprints(written_out)
    assert plan.study.sweep_points == written_out.study.sweep_points
    assert {name: each.full_agent for name, each in plan.study.ablations.items()} == {
        "ours-no-kl-gamma=0.9": "ours-gamma=0.9",
        "ours-no-kl-gamma=0.95": "ours-gamma=0.95",
    }
    assert fingerprints(plan_experiment(expand(yaml.safe_load(plan.resolved_config)))) == fingerprints(plan)


def test_an_ablation_wins_over_the_zoo_and_may_leave_out_envs():
    Path("zoo.yml").write_text("CartPole-v1: {normalize: true, n_timesteps: 50}\nAcrobot-v1: {n_timesteps: 50}")
    agent = {"zoo": "zoo.yml", "ablate": {"raw": {"normalize": False}}}
    with pytest.raises(UserError, match=r"ablate.raw: changes nothing in the runs of ppo on Acrobot-v1"):
        plan_of({"ppo": agent})
    agent["ablate"]["raw"]["only"] = ["CartPole-v1"]
    runs = {(run.name.env, run.name.agent): run.spec.normalize for run in plan_of({"ppo": agent}).trained}
    assert runs == {("CartPole-v1", "ppo"): {}, ("Acrobot-v1", "ppo"): None, ("CartPole-v1", "ppo-raw"): None}


def test_a_stage_can_be_ablated_and_can_build_on_an_ablation():
    later = OURS | {"init_from": {"agent": "ours-no-kl"}, "ablate": {"scratch": {"init_from": None}}}
    plan = plan_of({"ours": OURS | {"ablate": NO_KL}, "later": later})
    assert {(each.agent, each.upstream.agent) for each in plan.deferred} == {("later", "ours-no-kl")}
    assert "later-scratch" in {run.name.agent for run in plan.trained}


def test_values_are_read_as_in_the_agent_itself():
    text = b"agents: {a: {ablate: {name: {params.w: {1: 2, name: 3}, n_envs: 2, code_version: 1.10}}}}"
    changes = parse_yaml(text, "x")["agents"]["a"]["ablate"]["name"]
    own = parse_yaml(b"agents: {a: {params: {w: {1: 2, name: 3}}}}", "x")["agents"]["a"]["params"]["w"]
    assert changes == {"params.w": own, "n_envs": 2, "code_version": "1.10"}


@pytest.mark.parametrize(
    ("agent", "changes", "message"),
    [
        (OURS, {}, ": changes nothing"),
        (OURS, {"params.use_kl": True}, ": changes nothing"),
        (OURS, {"params.gamma": 0.99, "params.verbose": 1, "seeds": 3}, ": changes nothing"),
        ({"algo": "ppo", "params": {"gamma": 0.9}}, {"params": {"gamma": 0.9}}, ": changes nothing"),
        (SCRIPT, {"params.kl": None}, ": changes nothing"),
        (SCRIPT, {"resume": True}, ": changes nothing"),
        (SCRIPT, {"normalize": True}, ": agents.ours.normalize"),
        (SCRIPT | {"params": {"kl_coef": 1}}, {"params.kl-coef": 0}, ": .* does not replace kl_coef"),
        (OURS, {"normalise": True}, r"\.normalise: unknown key. Did you mean normalize"),
        ({"algo": "ppo"}, {"params.gama": 0.5}, r"\.params.gama: .*Did you mean gamma"),
        (OURS | {"only": ["Acrobot-v1"]}, {"n_envs": 2, "only": "CartPole-v1"}, r"\.only: .* not train on CartPole"),
        (OURS | {"sweep": {"params.gamma": [0.8]}}, {"params": {"gamma": 0.5}}, r"\.params.gamma: is also in `sweep`"),
        ({"algo": "ppo", "tune": {"budget": 2}}, {"params.learning_rate": 1}, r"\.params.learning_rate: .* `tune`"),
        (OURS, {"n_envs": 2, "seeds": 90_000}, None),
    ],
)
def test_refusals_name_the_ablation(agent, changes, message):
    with pytest.raises(UserError, match=rf"agents\.ours\.ablate\.a{message}" if message else "over 100,000 runs"):
        plan_of({"ours": agent | {"ablate": {"a": changes}}})


def test_an_archive_takes_the_secrets_and_the_writers_out_of_an_ablation():
    ablate = {"a": {"params.api_key": "sk-9f8e7d6c5b4a39281706", "writers": [], "zoo": "zoo.yml"}}
    raw = BASE | {"agents": {"ours": OURS | {"ablate": ablate}}}
    Path("zoo.yml").write_text("default: {n_timesteps: 50}")
    plan = plan_experiment(expand(raw))
    packed = yaml.safe_load(config_text(raw, SimpleNamespace(of=Path), SecretRemover(plan, raw, {})))
    assert packed["agents"]["ours"]["ablate"]["a"] == {
        "params.api_key": {"from_env": "SEEDBED_API_KEY"},
        "zoo": "zoo.yml",
    }
    assert zoo_files(raw) == [Path("zoo.yml")]


def test_a_name_that_another_agent_has_is_refused_even_on_another_env():
    agents = {"ours": OURS | {"only": "Acrobot-v1", "ablate": NO_KL}, "ours-no-kl": OURS | {"only": "CartPole-v1"}}
    with pytest.raises(UserError, match=r"ablate.no-kl: makes ours-no-kl, and so does agents.ours-no-kl"):
        plan_of(agents)


SCORES = {"ours": [50, 52, 54], "ours-a": [10, 11, 15], "ours-b": [45, 47, 48], "ours-c": [None], "ppo": [1, 5, 9]}
AGENTS = {"ours": OURS | {"ablate": {name: {"n_envs": 2 + n} for n, name in enumerate("abc")}}, "ppo": {}}


def run(env, agent, seed, score):
    if score is None:
        return RunData(env, agent, seed, Status.FAILED, Scalars.none())
    points = Scalars.of(Points.from_rows([(10, 0.0, "eval/mean_reward", score)]))
    return RunData(env, agent, seed, Status.FINISHED, points, steps=10, score=score)


def findings_of(analysis, decisions=None):
    """Lower is better on the second env."""
    envs = {
        "CartPole-v1": EnvSettings(score=Metric(scale=Scale(range=(0, 100)))),
        "Acrobot-v1": EnvSettings(score=Metric(scale=Scale(range=(100, 0), lower_is_better=True))),
    }
    study = replace(plan_of(AGENTS, analysis=analysis | {"interval": "t"}).study, envs=envs)
    groups = [
        [run(env, agent, seed, score) for seed, score in enumerate(scores)]
        for env in envs
        for agent, scores in SCORES.items()
    ]
    return aggregate(study, groups, [], 0, decisions)


@pytest.mark.parametrize("analysis", [{}, {"order": ["ours-a"]}, {"baseline": "ours-a"}, {"baseline": "ppo"}])
def test_each_row_is_the_comparison_as_the_ablation_sees_it(analysis):
    findings = findings_of(analysis)
    rows = findings.ablations.set_index(["env", "ablation"])
    assert list(rows.loc["all"].index) == ["a", "b"] and rows.loc[("all", "a"), "verdict"] == "undecided"
    assert rows.loc[("CartPole-v1", "c"), "verdict"] == "not comparable"
    assert rows.loc[("CartPole-v1", "a"), "difference"] == rows.loc[("Acrobot-v1", "a"), "difference"] == -40
    assert list(rows.loc[[("CartPole-v1", "a"), ("Acrobot-v1", "a")], "verdict"]) == ["worse", "better"]
    for row in findings.ablations.dropna().itertuples():
        on_env = findings.tables.comparisons_on(row.env).itertuples()
        [pair] = [each for each in on_env if {each.agent, each.other} == {"ours", row.ablated_agent}]
        sign = -1 if pair.agent == "ours" else 1
        assert [row.low, row.high] == sorted([sign * pair.low_adjusted, sign * pair.high_adjusted])
        assert (row.low > 0 or row.high < 0) == (row.verdict != "undecided")


def test_the_figure_draws_the_tables_bars_under_the_full_agents_label():
    findings = findings_of({"labels": {"ours": "Ours"}})
    [axes] = Canvas(findings).draw(differences, "CartPole-v1").axes
    assert [label.get_text().split(" (")[0] for label in axes.get_yticklabels()] == [
        "Ours",
        *(f"Ours {x}" for x in "abc"),
    ]
    bars = {line.get_ydata()[0]: list(line.get_xdata()) for line in axes.lines[1:] if len(line.get_xdata()) == 2}
    assert [bars[1], bars[2]] == findings.ablations[["low", "high"]].head(2).values.tolist()


def test_an_ablation_that_repeats_the_full_agents_scores_is_named(monkeypatch):
    monkeypatch.setitem(SCORES, "ours-b", SCORES["ours"])
    named = [text.partition(":")[0] for text in findings_of({}).warnings if "n_envs" in text]
    assert named == ["ours-b on CartPole-v1", "ours-b on Acrobot-v1"]


def test_decide_tests_an_ablation_against_its_full_agent_beside_a_baseline():
    [test, _] = plan_of(AGENTS, analysis={"baseline": "ppo"}, decide={"max_seeds": 4}).sequential_tests
    assert [pair for pair in test.pairs if "ppo" not in pair] == [("ours", f"ours-{name}") for name in "abc"]
    decided = PairDecision("CartPole-v1", "ours", "ours-b", Verdict.BETTER, 3, 5.3, 1.0, 9.0)
    findings = findings_of({"baseline": "ppo"}, Decisions([decided], {"CartPole-v1": [3]}, {}))
    assert findings.ablations.loc[1, ["ablation", "low", "high", "verdict"]].tolist() == ["b", -9, -1, "worse"]


SHORT = {"steps": 40, "evaluation": {"every": 20, "episodes": 1, "final_episodes": 2, "max_episode_steps": 30}}


def test_an_ablation_of_a_tuned_agent_takes_the_winner_and_searches_for_nothing():
    tune = {"budget": 3, "cut": None, "space": {"params.gamma": [0.5, 0.6]}}
    config = TINY | SHORT | {"agents": {"a2c": {"tune": tune, "ablate": {"norm": {"normalize": True}}}}}
    plan = plan_experiment(expand(config))
    assert [search.agent for search in plan.searches] == ["a2c"]
    before = plan_experiment(expand(yaml.safe_load(plan.resolved_config)))
    assert [each.identity(0) for each in before.deferred] == [each.identity(0) for each in plan.deferred]
    carry_out(plan)
    specs = {run.name.agent: run.spec for run in plan.trained_so_far()}
    gamma = specs["a2c"].params.get("gamma")
    assert specs["a2c-norm"] == replace(specs["a2c"], normalize={"gamma": gamma} if gamma else {})
    after = plan_experiment(expand(yaml.safe_load(plan.layout.resolved_config.read_text())))
    assert not after.searches and fingerprints(after) == fingerprints(plan)
    assert "is a2c with the normalisation set to on, and with the settings that were tuned" in methods(
        load_findings(plan.layout)
    )
    # Whichever trial has won here, another's values are taken too.
    [_, ablated] = plan.deferred
    choice = plan.searches[0].last_choice(plan.layout.folder)
    other = replace_fields(choice, state=replace_fields(choice.state, winner=1))
    spec = ablated.winner.of_ablation(other, "")[1]
    assert spec.params["gamma"] == spec.normalize["gamma"] == choice.state.trials[1].values["params.gamma"]


def test_a_study_with_an_ablation():
    secret = "sk-9f8e7d6c5b4a39281706"
    agent = OURS | {"ablate": {"no-kl": {"params.use_kl": False, "params.api_key": secret}}}
    paper = {"figures": {"parts": {"kind": "ablation"}}}
    config = TINY | SHORT | {"seeds": 2, "agents": {"ours": agent}, "paper": paper, "analysis": {"formats": "png"}}
    project = Project("study", config)
    (project.folder / "method.py").write_text(METHOD)
    project.carry_out(draw=True)
    header, row = (project.results / "tables/ablations.csv").read_text().splitlines()
    assert header == "env,agent,ablation,difference,low,high,verdict"
    assert row.startswith("CartPole-v1,ours,no-kl,0.0,")
    assert seedbed.load(project.results).ablations["verdict"].tolist() == ["undecided"]
    assert (project.results / "plots/CartPole-v1/ablation.png").exists()
    assert (project.results / "paper/parts.caption.tex").read_text().startswith("Ablations on CartPole-v1.")
    report = (project.results / "report.html").read_text()
    assert "The ablation ours-no-kl is ours with use kl set to off" in report and secret not in report
