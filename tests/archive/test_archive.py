"""An archive works wherever it is unpacked, with the original gone."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import yaml

from helpers import ROOT, TINY, Project, carry_out
from loaded_modules import forget_modules_in
from seedbed.cli.archive import archive
from seedbed.cli.main import build_parser
from seedbed.cli.verify import verify
from seedbed.config.experiment import load_experiment
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment

HILL = """
from pathlib import Path

import gymnasium as gym
import numpy as np

class Hill(gym.Env):
    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self):
        self.height = float(Path(__file__).with_name("height.txt").read_text())

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.height * action + self.np_random.uniform(), True, False, {}
"""
RULES = """
rule count:
    input: "results/tiny/tables/scores.csv", "notes/title.txt"
    output: "counted.txt"
    shell: "test ! -e .env || . .env; python count.py {input} > {output}"
"""
COUNT = "import sys\nfrom words import RUNS\nprint(len(open(sys.argv[1]).readlines()) - 1, RUNS)\n"
DRAW = "def draw(results, figure):\n    figure.subplots().plot(results.scores['score'])\n"
A2C = {"algo": "a2c", "engine": "fast", "params": {"n_steps": 4, "policy_kwargs": {"net_arch": [2]}}}
SMALL = TINY | {
    "steps": 20,
    "evaluation": {"every": 10, "episodes": 1, "final_episodes": 2},
    "envs": {"hill": {"entry_point": "hills.env.Hill", "depends_on": ["hills/height.txt"]}},
    "agents": {"a2c": A2C},
}


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def hills_in(folder):
    write({f"{folder}/hills/__init__.py": "", f"{folder}/hills/env.py": HILL, f"{folder}/hills/height.txt": "3"})


def seedbed(command, *words):
    return command(build_parser().parse_args([command.__name__, *map(str, words)]))


def planned(*files):
    return plan_experiment(load_experiment([Path(file) for file in files or ["config.yaml"]]))


def contents(file):
    with zipfile.ZipFile(file) as packed:
        return {name.partition("/")[2]: packed.read(name) for name in packed.namelist()}


def published(results):
    files = [*results.glob("plots/*/*.png"), *results.glob("paper/*.png"), *results.glob("tables/*.csv")]
    return {str(path.relative_to(results)): path.read_bytes() for path in files}


def move_into(file, author, monkeypatch):
    """Unpacks an archive, goes there, and deletes all that its author had."""
    reader = author.parent / "a reader"
    shutil.unpack_archive(file, reader)
    monkeypatch.chdir(reader / file.stem)
    shutil.rmtree(author)
    forget_modules_in(author)
    sys.path[:] = [entry for entry in sys.path if not entry.startswith(str(author))]


@pytest.fixture
def author(tmp_path, monkeypatch):
    Project(tmp_path / "lovelace/study", SMALL)
    monkeypatch.chdir(tmp_path / "lovelace/study")
    monkeypatch.delitem(sys.modules, "my_code", raising=False)  # An earlier test may have imported the original.
    return tmp_path / "lovelace"


@pytest.mark.snakemake
@pytest.mark.slow
def test_a_study_with_everything_is_verified_and_redrawn_elsewhere(author, tmp_path, monkeypatch, capsys):
    hills_in(author / "library")
    sys.path.append(str(author / "library"))
    for seed in range(3):
        write({f"../logs/old/{seed}/progress.csv": f"step,eval/mean_reward\n0,0.1\n20,{seed}.123456789012\n"})
    write({"mine.smk": RULES, "count.py": COUNT, "words.py": "RUNS = 'runs'", "notes/title.txt": "Hills"})
    write({".env": "KEY=1", "notes/diary.txt": "", ".venv/pyvenv.cfg": "", "matplotlibrc": "axes.facecolor: yellow"})
    write({"Snakefile": Path("Snakefile").read_text() + '\ninclude: "mine.smk"\n'})
    hill = {"entry_point": "hills.env.Hill", "depends_on": [str(author / "library/hills/height.txt")]}
    tune = {"budget": 2, "cut": None, "space": {"params.learning_rate": {"log": [1e-3, 1e-1]}}}
    writers = [{"my_code.JsonWriter": {"path": str(author / "account.json")}}]
    final = {
        "results_dir": str(author / "scratch"),
        "store_dir": "../store",
        "envs": {"hill": hill, "again": hill},
        "agents": {
            "a2c": A2C | {"only": ["hill"], "tune": tune, "writers": writers, "save_every": 8},
            "fine": A2C | {"only": ["again"], "seeds": 1, "init_from": {"agent": "a2c", "env": "hill"}},
        },
        "imports": [{"path": "../logs/{agent}/{seed}", "env": "hill"}],
        "decide": {"max_seeds": 3},
        "paper": {"figures": {"mine": {"kind": "my_plots.draw"}}},
    }
    write({"final.yaml": yaml.safe_dump(final), "my_plots.py": DRAW})
    carry_out(plan_experiment(load_experiment([Path("config.yaml"), Path("final.yaml")], {"seeds": "2"})))
    flags = ["--configfile", "config.yaml", "final.yaml", "--config", "seeds=2"]
    installed = {"PYTHONPATH": os.pathsep.join(sys.path)}
    # Matplotlib reads its settings once in a process.
    subprocess.run(["seedbed", "report", *flags], check=True, capture_output=True, env=os.environ | installed)
    before, file = published(author / "scratch/tiny"), tmp_path / "supplement.zip"
    seedbed(archive, "-o", file, *flags)

    packed = contents(file)
    assert {name for name in packed if not name.startswith(("results/", "profiles/"))} == {
        *("README.md", "Snakefile", "config.yaml", "matplotlibrc", "requirements.txt", "envs/seedbed.yaml"),
        *("mine.smk", "count.py", "words.py", "my_plots.py", "notes/title.txt"),
        *("hills/__init__.py", "hills/env.py", "hills/height.txt", "my_code.py"),
        *(f"inputs/1/old/{seed}/progress.csv" for seed in range(3)),
    }
    assert [name for name in packed if name.endswith(".zip")] == ["results/tiny/runs/hill/a2c/seed-0/model.zip"]
    assert [name for name, content in packed.items() if b"lovelace" in content] == []
    assert "names .env, which looks like a secret and is left out" in capsys.readouterr().err

    move_into(file, author, monkeypatch)
    assert seedbed(verify, "--agent", "fine") == 0
    for folder in ("plots", "paper", "tables"):
        shutil.rmtree(f"results/tiny/{folder}")
    ran = subprocess.run(["snakemake", "all", "count"], capture_output=True, text=True)
    output = ran.stdout + ran.stderr
    assert ran.returncode == 0, output
    assert not list(Path("results/.store").glob("*/segments"))
    assert "missing" not in output and "no saved policy" not in output
    assert published(Path("results/tiny")) == before
    assert {"plots/hill/scores.png", "paper/mine.png", "tables/decisions.csv"} < set(before)
    assert Path("counted.txt").read_text() == "7 runs\n"


def test_a_games_members_are_verified_against_the_opponents_that_it_packs(author, tmp_path, monkeypatch, capsys):
    roles = {"left": A2C | {"initial": ["random"]}, "right": A2C}
    game = {"env": "my_games.BiasedRps", "roles": roles, "method": "alternate", "rounds": 1, "episodes": 2}
    config = {key: SMALL[key] for key in ("name", "seeds", "evaluation", "analysis")}
    write({"config.yaml": yaml.safe_dump(config | {"steps": 16, "games": {"rps": game}})})
    monkeypatch.delitem(sys.modules, "my_games", raising=False)
    sys.path.remove(str(ROOT / "tests/user_code"))
    carry_out(planned())
    seedbed(archive, "-o", tmp_path / "game.zip")
    move_into(tmp_path / "game.zip", author, monkeypatch)
    models = sorted(f"{path.parent.name}/{path.name}" for path in Path().rglob("*.zip"))
    assert models == ["right/round-0.zip"]
    assert seedbed(verify, "--agent", "left") == 0
    assert "rps/seed-0/left/round-1: identical weights and curves." in capsys.readouterr().out
    assert carry_out(planned()) == ["resolve_config", "export_game", "aggregate"]


def test_it_packs_the_models_on_request_and_the_code_of_the_runs_after_an_edit(author, tmp_path, monkeypatch, capsys):
    import seedbed as package

    hills_in(".")
    write({"config.yaml": "# My notes.\n" + Path("config.yaml").read_text(), "extra/a.txt": "", "extra/.b": ""})
    write({"extra/paths.py": f"DATA = '{Path.cwd()}/data'\napi_key = 'abcdefgh12345678'"})
    carry_out(planned())
    versions = package.load("results/tiny").record("hill", "a2c")["versions"]
    result = planned().trained[0].stored.result_file
    result.write_text(result.read_text().replace(versions["torch"], "2.8.1+cu126"))
    carry_out(planned())
    write({"hills/env.py": HILL.replace("self.height * action", "0")})
    seedbed(archive, "-o", tmp_path / "out.zip", "--models", "--include", "extra")
    warnings = capsys.readouterr().err
    assert "Your code has been edited since the runs" in warnings
    assert "A path of this machine stands in extra/paths.py." in warnings
    assert "a key or a password in extra/paths.py." in warnings

    move_into(tmp_path / "out.zip", author, monkeypatch)
    assert Path("hills/env.py").read_text() == HILL
    assert Path("config.yaml").read_text().startswith("# My notes.")
    assert sorted(os.listdir("extra")) == ["a.txt", "paths.py"]
    assert "torch==2.8.1  # was 2.8.1+cu126" in Path("requirements.txt").read_text().splitlines()
    assert "train" not in carry_out(planned())
    model, _ = package.load("results/tiny").model("hill", "a2c")
    assert model.num_timesteps == 20


def test_what_cannot_be_archived_is_refused_and_an_earlier_zip_stays(author):
    hills_in(".")
    write({"out.zip": "earlier"})

    def refusal(*words):
        with pytest.raises(UserError) as error:
            seedbed(archive, "-o", "out.zip", *words)
        return str(error.value)

    assert "Not finished: hill/a2c/seed-0." in refusal()
    carry_out(planned())
    assert "must name a .zip file" in refusal("-o", "config.yaml")
    assert "out of date for hill/a2c/seed-0" in refusal("--config", "evaluation={final_episodes: 5}")
    assert "--include nothing: is no file" in refusal("--include", "nothing")
    write({"Snakefile": 'rule play:\n    input: "results/tiny/runs/hill/a2c/seed-0/model.zip"\n'})
    assert "Snakefile: uses a run's model" in refusal()

    write({"hills/.env": "KEY=1"})
    Project(".", SMALL | {"envs": {"hill": {"entry_point": "hills.env.Hill", "depends_on": ["hills"]}}})
    carry_out(planned())
    assert "hills/.env: looks like a secret" in refusal()
    assert Path("out.zip").read_text() == "earlier"
    assert not list(Path().rglob(".seedbed-scratch*"))
