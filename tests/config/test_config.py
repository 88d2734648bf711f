import re
from pathlib import Path

import pytest
import yaml

from helpers import ROOT, TINY, planned
from seedbed.config.experiment import expand, load_experiment
from seedbed.config.reference import reference_text, schema_text
from seedbed.errors import UserError
from seedbed.names import folder_name
from seedbed.plan.plan import plan_experiment
from seedbed.plan.publishing import publishing_jobs
from seedbed.steps.resolve_config import resolve_config

BASE = "name: demo\nsteps: 1000\nenvs: [CartPole-v1]\n"
GAME = "name: demo\nsteps: 1000\ngames: {g: {env: my_games.make, %s}}"


def load(text, overrides=None):
    Path("config.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_experiment([Path("config.yaml")], overrides)


def fingerprints(experiment):
    return {run.name.key: run.stored.fingerprint for run in plan_experiment(experiment).runs}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            BASE + "agents: {ppo: {params: {lerning_rate: 1}}}",
            "agents.ppo.params.lerning_rate: PPO has no such parameter. Did you mean learning_rate?",
        ),
        (BASE + "agents: {ppo: {per_env: {CartPole-v1: {params: {gama: 1}}}}}", "per_env.CartPole-v1.params.gama"),
        (BASE + "agents: {ppo: {}}\nsedes: 3", "sedes: unknown key. Did you mean seeds?"),
        (
            BASE + "agents: {ppo: {evaluation: {evry: 3}}}",
            "agents.ppo.evaluation.evry: unknown key. Did you mean every?",
        ),
        (BASE + "agents: {ppo: {learning_rate: 1}}", "go under params"),
        (BASE + "agents: {ppo: {}}\nsteps: 5", "line 5: steps is repeated (first on line 2)"),
        (BASE + "agents: {ppo: {n_envs: many}}", "agents.ppo.n_envs: must be a whole number, not 'many'"),
        (BASE + "agents: {ppo: {n_envs: true}}", "must be a number, not true"),
        (BASE + "agents: {ppo: {params: {n_steps: 1.5}}}", "params.n_steps: must be a whole number"),
        (BASE + "agents: {ppo: {params: {gamma: lin_0.9}}}", "cannot follow a schedule"),
        (BASE + "agents: {ppo: {params: {seed: 3}}}", "Use `seeds:`"),
        (BASE + "agents: {a: {algo: pop}}", "agents.a.algo: pop is no known algorithm. Did you mean ppo?"),
        (BASE + "agents: {ars: {}}", "ARS"),
        (BASE + "agents: {ppo: {only: [Cartpole-v0]}}", "Did you mean CartPole-v1?"),
        (BASE + "agents: {ppo: {}, PPO: {}}", "differ only in case"),
        (BASE + "agents: {.ppo: {algo: ppo}}", "starts with a dot"),
        (BASE + "agents: {ppo: {seeds: [1, 1]}}", "a seed twice"),
        (BASE + "agents: {ppo: {stop: {at_threshold: true}}}", "needs a threshold"),
        (BASE + "agents: {ppo: {sweep: {n_env: [1]}}}", "sweep.n_env: unknown key. Did you mean n_envs?"),
        (BASE + "agents: {trpo: {engine: fast}}", "fast covers"),
        (BASE + "agents:\n\tppo: {}", "line 5: not valid YAML"),
        (BASE + "agents: !!python/object/apply:os.getcwd []", "is not supported"),
        ("name: a\nsteps: 9\nenvs: [all]\nagents: [ppo]", "stands for all envs"),
        ("name: a\nenvs: [CartPole-v1]\nagents: [ppo]", "has no budget"),
        (BASE + "agents: {ppo: {only: []}}", "agents.ppo.only: names no env"),
        (GAME % "roles: [a]", "games.g.roles: needs exactly two roles"),
        (GAME % "roles: [a, A]", "games.g.roles: a and A differ only in case"),
        (GAME % "roles: [a, b], population: 2", "games.g: `method: population`"),
        (GAME % "roles: {a: , b: {fixed: true}}", "games.g.roles.b.fixed: needs members"),
        (GAME % "roles: {a: , b: {seeds: 2}}", "games.g.roles.b.seeds: both roles share"),
        (GAME % "roles: {a: , b: {stop_at_win_rate: 0.9}}", "games.g.roles.b.stop_at_win_rate: needs `payoff"),
        (BASE + "agents: [ppo]\npaper: {figures: {f: {kind: curve}}}", "Did you mean curves?"),
        ("name: a\nenvs: [CartPole-v1]\nagents: [dqn]\nstop: {max_seconds: 9}", "needs `steps`"),
        ("name: a", "nothing to do"),
        ("# only a comment\n", "is empty"),
        ("- a list", "must be a mapping"),
        ("name: caf\xe9".encode("latin-1"), "Save it as UTF-8"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_fix(text, expected):
    with pytest.raises(UserError) as raised:
        load(text)
    assert str(raised.value).startswith("config.yaml: ")
    assert expected in str(raised.value)


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}x]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (BASE + "# padding\n" * 110_000, "over 1 MB"),
        (ALIASES, "aliases"),
        ("a: &a [*a]", "aliases"),
        ("a: " + "[" * 100_000, "nest"),
        (BASE + "agents: [ppo]\nseeds: 1e9", "over 100,000 runs"),
        (
            BASE + "agents: {ppo: {sweep: {" + ", ".join(f"params.p{n}: [1, 2, 3, 4]" for n in range(30)) + "}}}",
            "over 100,000 runs",
        ),
    ],
    ids=["size", "aliases", "cycle", "depth", "seeds", "sweep"],
)
def test_a_runaway_config_is_refused(text, expected):
    with pytest.raises(UserError, match=expected):
        load(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_config_as_people_type_it_gives_the_clean_configs_runs(encoding):
    clean = "name: '2024'\nsteps: 100000\nenvs: {CartPole-v1: {}}\nagents:\n"
    clean += "  a: {algo: dqn, params: {learning_rate: 0.0003, buffer_size: 150000}}\n"
    typed = "name: 2024\nsteps: 1e5\nenvs:\n  CartPole-v1:\nevaluation: {every: 10_000}\nagents:\n"
    typed += "  a: {algo: DQN, n_envs: 1, params: {learning_rate: 3e-4, buffer_size: 1.5e5, batch_size: '32'}}\n"
    experiment = load(typed.replace("\n", "\r\n").encode(encoding))
    assert experiment.folder == Path("results/2024")
    assert repr(experiment.pairings[0].spec.params["buffer_size"]) == "150000"
    assert fingerprints(experiment) == fingerprints(load(clean))


def test_names_keep_their_spelling():
    experiment = load(
        "name: 1.10\nsteps: 9\nenvs: {no: {id: CartPole-v1}}\n"
        "agents: {007: {algo: ppo, only: [no]}, name: {algo: a2c, n_envs: 2}}"
    )
    assert experiment.config.name == "1.10"
    assert [(each.env_name, each.agent_name) for each in experiment.pairings] == [("no", "007"), ("no", "name")]


def test_command_line_values_get_their_types_back():
    overrides = {
        "steps": 2000.0,
        "agents": {
            "ppo": {"normalize": "true", "params": {"gamma": "0.9", "policy_kwargs": {"net_arch": ["8"]}}},
            "a2c": "null",
        },
    }
    [pairing] = load(BASE + "agents: [ppo, a2c]", overrides).pairings
    assert (pairing.spec.steps, pairing.spec.normalize) == (2000, {"gamma": 0.9})
    assert pairing.spec.params == {"gamma": 0.9, "policy_kwargs": {"net_arch": [8]}}


LAYERED = """
name: demo
seeds: 2
steps: 100
evaluation: {every: 50, episodes: 3}
envs:
  CartPole-v1: {kwargs: {label: '1e3', table: {1: a}}}
  swing: {id: Pendulum-v1, steps: 200, evaluation: {every: 70}}
agents:
  ppo:
    evaluation: {episodes: 4}
    params: {gamma: 0.5, target_kl: 0.1, learning_rate: lin_1e-3, policy_kwargs: {activation_fn: torch.nn.ReLU}}
    per_env: {swing: {seeds: [7], params: {gamma: 0.9, target_kl: null, ent_coef: 0.5}}}
    sweep: {params.ent_coef: [0, 0.01]}
  sac: {only: [swing], zoo: true, normalize: {norm_reward: false}}
"""


def test_the_most_specific_setting_wins():
    found = {(each.env_name, each.agent_name): each for each in load(LAYERED).pairings}
    assert len(found) == 5
    plain, swing, sac = (
        found["CartPole-v1", "ppo-ent_coef=0"],
        found["swing", "ppo-ent_coef=0.01"],
        found["swing", "sac"],
    )
    assert (plain.spec.steps, plain.spec.eval_every, plain.spec.eval_episodes, plain.settings.seeds) == (
        100,
        50,
        4,
        [0, 1],
    )
    assert (swing.spec.steps, swing.spec.eval_every, swing.spec.eval_episodes, swing.settings.seeds) == (
        200,
        70,
        4,
        [7],
    )
    assert swing.spec.params == {
        "gamma": 0.9,
        "ent_coef": 0.01,
        "learning_rate": "lin_0.001",
        "policy_kwargs": {"activation_fn": {"import": "torch.nn.ReLU"}},
    }
    assert (sac.spec.steps, sac.spec.params) == (200, {"learning_rate": 0.001})


def test_the_resolved_config_gives_the_same_runs():
    experiment = load(LAYERED)
    resolve_config(publishing_jobs(plan_experiment(experiment)).config)
    resolved = Path("results/demo/config.resolved.yaml")
    assert fingerprints(load_experiment([resolved])) == fingerprints(experiment)
    assert yaml.safe_load(resolved.read_text())["agents"]["sac"]["params"]["tau"] == 0.005


def test_unsafe_names_get_safe_and_distinct_folders():
    names = ["ALE/Pong-v5", "ALE_Pong-v5", "ALE Pong-v5", "é", "è", "a/../../b", "x" * 300, "ppo-ent_coef=0.01"]
    folders = [folder_name(name) for name in names]
    assert len(set(folders)) == len(names)
    assert all(re.fullmatch(r"[\w=+-][\w.=+-]{0,99}", folder, re.ASCII) for folder in folders)
    assert (folders[1], folders[-1]) == (names[1], names[-1])


def test_agents_with_one_fingerprint_get_a_warning():
    plan = plan_experiment(
        expand(TINY | {"agents": {"a": {"algo": "ppo"}, "b": {"algo": "PPO", "params": {"gamma": 0.99}}}})
    )
    assert plan.runs[0].source == plan.runs[1].source
    assert "train once" in plan.study.warnings[0]


def test_a_missing_module_is_named():
    with pytest.raises(UserError, match="needs the package not_here"):
        planned({"algo": "ppo", "wrappers": ["not_here.Wrapper"]})


def test_the_schema_and_the_reference_follow_the_models():
    assert (ROOT / "config.schema.json").read_text() == schema_text(), "run `make schema`"
    assert (ROOT / "docs/reference.md").read_text() == reference_text(), "run `make schema`"


def test_the_conda_environment_has_the_locks_pins():
    pins = yaml.safe_load((ROOT / "envs/seedbed.yaml").read_text())["dependencies"][-1]["pip"]
    assert "torch==2.13.0" in pins
    assert set(pins) <= set((ROOT / "envs/requirements.lock").read_text().splitlines())
