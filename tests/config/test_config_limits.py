"""A config that asks for too much gets one line, before it has taken much memory."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from helpers import Project
from seedbed.config.experiment import expand, load_experiment
from seedbed.config.yaml_file import parse_yaml
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.tuning.schedule import slots_per_round
from seedbed.tuning.state import SearchDesign

MEMORY_CAP = 1 << 30
BASE = "name: big\nsteps: 1000\n"
CARTPOLE = BASE + "envs: [CartPole-v1]\n"
LONG = "x" * 100_000
# A list of 10**12 values.
NESTED = "[&a0 [x, x], " + ", ".join(f"&a{n} [{f'*a{n - 1}, ' * 10}]" for n in range(1, 13)) + "]"
ALIASED = f"[&t {LONG[:20_000]}, {'*t,' * 30_000}]"


def numbers(count, first=1):
    return str(list(range(first, first + count))).replace(" ", "")


def entries(count, value="", prefix="e"):
    return ", ".join(f"{prefix}{number}: {value}" for number in range(count))


def ppo(keys):
    return CARTPOLE + f"agents: {{ppo: {{{keys}}}}}\n"


def swept_ppo(count, keys=""):
    return ppo(f"sweep: {{params.n_epochs: {numbers(count)}}}, {keys}")


def swept_env(count, keys="", agents="[ppo]"):
    envs = f"{{a: {{id: CartPole-v1, sweep: {{kwargs.n: {numbers(count)}}}, {keys}}}, b: {{id: CartPole-v1}}}}"
    return BASE + f"envs: {envs}\nagents: {agents}\n"


def stages(count):
    later = (f"s{number}: {{algo: ppo, init_from: {{agent: s{number - 1}}}}}" for number in range(1, count + 1))
    return ", ".join(["s0: {algo: ppo}", *later])


def game(keys):
    return BASE + f"games: {{g: {{env: my_games.duel, roles: [a, b], {keys}}}}}\n"


RUNS = "asks for over 100,000 runs"
ALIASES = "is over 5 MB with its aliases"
SETTINGS = "over 20 MB when written out for each agent and env"
SPECS = "over 200 MB when written out for each run"
ZOO_ENTRY = "default: {policy: MlpPolicy, env_kwargs: {map: %s}}"
ZOO_FILES = {
    "aliases.yml": ZOO_ENTRY % ALIASED,
    "long.yml": ZOO_ENTRY % LONG,
    "text.py": "hyperparams = {'default': {'env_kwargs': {'map': ['x' * 100_000] * 40_000}}}",
    "lists.py": "hyperparams = {'default': {'env_kwargs': {'map': [[[0] * 10_000] * 10_000] * 10_000}}}",
    "arrays.py": "import numpy\nhyperparams = {'default': {'env_kwargs': {'map': [numpy.zeros(10_000)] * 10_000}}}",
}
TOO_LARGE = {
    "trials": (swept_ppo(200, "tune: {budget: 1000}"), f"agents.ppo: {RUNS}"),
    "trials on swept envs": (swept_env(200, agents="{ppo: {tune: {budget: 1000, across_envs: true}}}"), RUNS),
    "choices": (swept_ppo(50, f"tune: {{budget: 2, space: {{n_envs: {numbers(50_000)}}}}}"), RUNS),
    "added seeds": (swept_ppo(200) + "decide: {max_seeds: 1000}", RUNS),
    "swept seeds": (ppo(f"sweep: {{seeds: {numbers(5000, first=90_000)}}}"), RUNS),
    "an env's swept seeds": (
        BASE + f"agents: [ppo]\nenvs: {{a: {{sweep: {{seeds: {numbers(5000, first=90_000)}}}}}}}",
        SETTINGS,
    ),
    "seeds of many agents": (CARTPOLE + f"agents: {{{entries(20_000, '{seeds: 1e5}')}}}", f"seeds: {RUNS}"),
    "seeds of unused envs": (swept_env(20_000, "seeds: 1e5", "{ppo: {only: b}}"), SETTINGS),
    "tests": (swept_env(100, f"seeds: 100, tests: {{{entries(200, '{}')}}}"), "over 1,000,000 scores"),
    "metrics": (ppo("seeds: 10_000") + f"metrics: {{{entries(200, 'r')}}}", "over 1,000,000 scores"),
    "pairs": (swept_ppo(20_000, "seeds: 2") + "decide: {max_seeds: 2}", "decide: would compare over 100,000 pairs"),
    "members": (game("rounds: 1e5"), f"games.g: {RUNS}"),
    "payoffs": (game("rounds: 10_000, seeds: 1"), "over 1,000,000 payoff cells"),
    "a population's payoffs": (game("method: population, population: 4000, seeds: 1"), "payoff cells"),
    "keys": (ppo(f"sweep: {{{entries(30_000, '[1]', 'params.p')}}}"), "agents.ppo.sweep: has over 100 keys"),
    "dots": (ppo(f"sweep: {{? params{'.a' * 5000} : [1]}}"), "nested over 50 levels"),
    "stages": (CARTPOLE + f"agents: {{{stages(1000)}}}", "agents.s101.init_from: follows over 100 stages"),
    "aliased text": (ppo(f"env_kwargs: {{map: {ALIASED}}}"), f"line 4: {ALIASES}"),
    "aliased lists": (ppo(f"env_kwargs: {{map: {NESTED}}}"), ALIASES),
    "aliased keys": (ppo(f"env_kwargs: {{map: [&t {LONG}, {'{*t : 1},' * 40_000}]}}"), ALIASES),
    "merge keys": (CARTPOLE + f"agents: {{a: &a {{policy: {LONG}}}, {entries(20_000, '{<<: *a}')}}}", ALIASES),
    "text in a sweep": (swept_ppo(5000, f"env_kwargs: {{map: {LONG}}}"), SETTINGS),
    "swept text": (ppo(f"sweep: {{env_kwargs.map: [{LONG}], n_envs: {numbers(5000)}}}"), SETTINGS),
    "text in an env's sweep": (
        swept_env(5000, f"kwargs: {{map: {LONG}}}"),
        f"envs.a.sweep: the settings are {SETTINGS}",
    ),
    "text on many envs": (
        BASE + f"envs: {{{entries(5000)}}}\nagents: {{ppo: {{env_kwargs: {{map: {LONG}}}}}}}",
        SETTINGS,
    ),
    "text in per_env": (swept_env(5000, agents=f"{{ppo: {{only: b, per_env: {{a: {{policy: {LONG}}}}}}}}}"), SETTINGS),
    "text in a label": (swept_env(5000) + f"analysis: {{labels: {{a: {LONG}}}}}", SETTINGS),
    "text in many seeds": (ppo(f"seeds: 50_000, env_kwargs: {{map: {LONG}}}"), SPECS),
    "text in many trials": (ppo(f"tune: {{budget: 1000}}, env_kwargs: {{map: {LONG}}}"), SPECS),
    "text in a game": (game(f"seeds: 1000, kwargs: {{map: {LONG}}}"), SPECS),
    "aliases in a Zoo file": (ppo("zoo: aliases.yml"), f"agents.ppo.zoo: aliases.yml: line 1: {ALIASES}"),
    "a Zoo file in a sweep": (swept_ppo(5000, "zoo: long.yml"), SETTINGS),
    "a swept Zoo file": (ppo(f"sweep: {{zoo: [long.yml], n_envs: {numbers(5000)}}}"), SETTINGS),
    "a huge Zoo file": (ppo("zoo: huge.yml"), "huge.yml: is over 1 MB"),
    "text in a Python Zoo file": (ppo("zoo: text.py"), "text.py: hyperparams: is over 5 MB"),
    "arrays in a Python Zoo file": (ppo("zoo: arrays.py"), "arrays.py: hyperparams: is over 5 MB"),
    "lists in a Python Zoo file": (ppo("zoo: lists.py"), "lists.py: hyperparams: is over 5 MB"),
}
# One process tries them all, since it takes longer to start than to refuse one.
LOAD_EACH = """
import sys
from pathlib import Path
from seedbed.config.experiment import load_experiment
from seedbed.errors import UserError
for name in sys.argv[1:]:
    try:
        load_experiment([Path(name)])
    except UserError as error:
        Path(name).with_suffix(".error").write_text(str(error))
"""


def with_memory_cap(*command, cwd=None):
    """The exit code and the output. `ulimit -v` sets RLIMIT_AS."""
    capped = ["bash", "-c", f'ulimit -v {MEMORY_CAP // 1024} && exec "$@"', "bash", *command]
    ran = subprocess.run(capped, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600)
    return ran.returncode, ran.stdout


def test_a_config_past_a_limit_gets_one_line_under_a_cap_on_memory():
    for name, text in ZOO_FILES.items():
        Path(name).write_text(text)
    with open("huge.yml", "wb") as sparse:
        sparse.truncate(2 * MEMORY_CAP)
    for name, (text, _) in TOO_LARGE.items():
        Path(f"{name}.yaml").write_text(text)
    assert with_memory_cap(sys.executable, "-c", LOAD_EACH, *(f"{name}.yaml" for name in TOO_LARGE)) == (0, "")
    for name, (_, expected) in TOO_LARGE.items():
        [line] = Path(f"{name}.error").read_text().splitlines()
        assert line.startswith(f"{name}.yaml: ") and expected in line and len(line) < 200


@pytest.mark.parametrize(
    ("value", "expected"),
    [(ALIASED, "is over 5 MB"), (NESTED, "is over 5 MB"), ("[" * 100 + "]" * 100, "is nested over 50 levels")],
    ids=["text", "lists", "depth"],
)
def test_the_command_line_has_the_same_limits(value, expected):
    Path("config.yaml").write_text(ppo(""))
    code, output = with_memory_cap("seedbed", "status", "--config", f"agents={{ppo: {{env_kwargs: {{map: {value}}}}}}}")
    [line] = output.splitlines()
    assert code != 0 and f"--config: {expected}" in line


INCLUDE = "include: seedbed.workflow_file()"
MODULE = "module m:\n    snakefile: seedbed.workflow_file()\n    config: config\nuse rule * from m"


@pytest.mark.snakemake
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (['configfile: "big.yaml"', INCLUDE], f"big.yaml: line 4: {ALIASES}"),
        (['configfile: "big.yaml"', MODULE], "the Snakefile's config: is over 5 MB"),
        (['config["seeds"] = range(10**12)', INCLUDE], "the Snakefile's config: is over 5 MB"),
    ],
    ids=["configfile", "module", "edit"],
)
def test_a_snakefiles_config_has_the_same_limits(lines, expected):
    project = Project("project")
    (project.folder / "big.yaml").write_text(ppo(f"env_kwargs: {{map: {NESTED}}}"))
    (project.folder / "Snakefile").write_text("\n".join(["import seedbed", *lines, ""]))
    code, output = with_memory_cap("snakemake", "-n", cwd=project.folder)
    assert code != 0 and expected in output.splitlines()[-1] and "Traceback" not in output


def load(text):
    Path("config.yaml").write_text(text)
    return load_experiment([Path("config.yaml")])


@pytest.mark.parametrize(
    ("at_the_limit", "one_more"),
    [
        (ppo("seeds: 100_000"), swept_ppo(2, "seeds: 50_001")),
        (ppo("sweep: {seeds: [1, 99_999]}"), ppo("sweep: {seeds: [2, 99_999]}")),
        (swept_ppo(25, "seeds: 1000, tune: {budget: 1000}"), swept_ppo(25, "seeds: 1001, tune: {budget: 1000}")),
        (
            swept_ppo(50, "seeds: 1000, tune: {budget: 1000, cut: null}"),
            swept_ppo(50, "seeds: 1001, tune: {budget: 1000, cut: null}"),
        ),
        (swept_ppo(100) + "decide: {max_seeds: 1000}", swept_ppo(101) + "decide: {max_seeds: 1000}"),
    ],
    ids=["seeds", "swept seeds", "trials", "uncut trials", "added seeds"],
)
def test_the_limit_on_runs_is_the_stated_one(at_the_limit, one_more):
    assert load(at_the_limit).pairings
    with pytest.raises(UserError, match=RUNS):
        load(one_more)


def test_seeds_that_a_more_specific_level_replaces_do_not_count():
    experiment = load(swept_ppo(3, "per_env: {CartPole-v1: {seeds: 2}}") + "seeds: 100_000")
    assert [pairing.settings.seeds for pairing in experiment.pairings] == [[0, 1]] * 3


@pytest.mark.parametrize("cut", [None, *range(1, 10)])
def test_a_large_search_has_no_more_slots_than_it_counts_as(cut):
    slots = sum(slots_per_round(SearchDesign(1000, {}, {}, cut, lower_is_better=False, by_area=False)))
    assert 1000 <= slots <= (3000 if cut else 1000)


def test_the_longest_chain_of_stages_is_planned():
    experiment = load(CARTPOLE + f"seeds: 1\nagents: {{{stages(100)}}}")
    # From the last stage, planning recurses through them all.
    plan = plan_experiment(replace(experiment, pairings=experiment.pairings[::-1]))
    assert len(plan.deferred) == 100


def test_a_long_value_that_few_runs_hold_is_kept_whole():
    experiment = load(swept_ppo(20, f"env_kwargs: {{map: &t {LONG}, goal: *t}}"))
    assert [pairing.spec.env_kwargs for pairing in experiment.pairings] == [{"map": LONG, "goal": LONG}] * 20


def test_a_config_from_python_that_holds_itself_is_refused():
    config = {"name": "loop"}
    config["envs"] = config
    with pytest.raises(UserError, match="config: is nested over 50 levels"):
        expand(config)


def test_the_first_merged_mapping_wins_and_own_keys_win_over_all():
    merged = parse_yaml(b"a: &a {x: 1, y: 1}\nb: &b {z: 2, x: 2, w: 2}\nc: {<<: [*a, *b], w: 3}", "file")["c"]
    # The order of a search's keys decides its trials.
    assert list(merged.items()) == [("z", 2), ("x", 1), ("w", 3), ("y", 1)]
