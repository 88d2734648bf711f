"""A script works in a folder of its own, and the files that it has used decide whether it trains again."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest
import yaml

from helpers import carry_out, files_of
from seedbed.errors import UserError
from seedbed.importers.discovery import find_runs
from seedbed.plan.graph import JobGraph
from seedbed.runners.command import folder, mirror
from seedbed.steps.start import prepare_training, register_runs
from seedbed.steps.train import train
from tasks_to_edit import command, edit, plan

HEAD = "import os, sys\nhere = os.path.dirname(os.path.realpath(__file__))\n"
LOG = """
with open(globals().get("log", "log.csv"), "a") as file:
    if not file.tell():
        file.write("step,episode/return\\n")
    file.writelines(f"{step},{pay}\\n" for step in range(1, 11))
"""
RUN = Path("results/tiny/runs/task/mine/seed-0")


@pytest.fixture(autouse=True)
def project_folder(own_working_directory, monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def configure(words, seeds=1, **agent):
    agents = {"mine": {"command": f"{words} {{seed}}"} | agent}
    config = {"name": "tiny", "seeds": seeds, "steps": 10, "envs": ["task"], "agents": agents}
    write({"config.yaml": yaml.safe_dump(config | {"analysis": {"formats": ["png"]}})})


def score():
    carry_out(plan())
    return scores()[0]


def scores():
    return pd.read_csv("results/tiny/tables/scores.csv")["score"].tolist()


def is_due():
    return bool(JobGraph(plan()).to_train)


def trains_again_after(file, old, new):
    """Undoes the edit, after which the old runs must count again."""
    edit(file, old, new)
    found = is_due()
    edit(file, new, old)
    assert not is_due()
    return found


def published():
    files = json.loads((RUN / "run.json").read_text())["files"]
    return {name.removeprefix("files/"): (RUN / name).read_bytes() for name in files}


def users_files():
    found = files_of(Path.cwd().parent)
    return {path: each for path, each in found.items() if not path.is_relative_to(Path.cwd() / "results")}


def venv(python=sys.executable):
    subprocess.run([python, "-m", "venv", "--without-pip", ".venv-mine"], check=True)
    [packages] = Path.cwd().glob(".venv-mine/lib/*/site-packages")
    return packages


def test_all_that_a_script_writes_belongs_to_its_run(monkeypatch):
    monkeypatch.setattr(mirror, "_LARGEST_COPY", 100)
    monkeypatch.setattr(mirror, "_MOST_ENTRIES_IN_A_FOLDER", 20)
    script = """
import helper
assert os.path.islink("big.bin") and os.path.islink("many") and not os.path.exists("runs/by-hand")
assert not os.path.exists("last.pt") and not os.path.exists("results/tiny")
pay = int(open("many/3").read())
for name in (f"{here}/beside", f"{here}/../../up", "notes.txt", "big.bin", "many/new", "many/4", "a b\\n*.txt"):
    with open(name, "a") as file:
        file.write("!")
open("empty", "w").close()
os.remove("many/5")
os.symlink("/", "link")
"""
    write({"src/train.py": HEAD + script + LOG, "src/helper.py": "open(__file__ + '.out', 'w').write('!')"})
    write({"notes.txt": "old", "big.bin": "b" * 200, "last.pt": "", "runs/by-hand/events.out.tfevents.1": ""})
    write({"log.csv": "step,episode/return\n1,99\n2,99\n"} | {f"many/{number}": str(number) for number in range(30)})
    configure(f"{sys.executable} {Path.cwd()}/src/train.py", checkpoints="*.pt", resume=True)
    before = users_files()
    assert score() == 3
    assert users_files() == before
    files = published()
    assert files.pop("log.csv").count(b"\n") == 11
    made = dict.fromkeys(["src/beside", "src/helper.py.out", "_up/up", "many/new", "a b\n*.txt"], b"!")
    assert files == made | {"notes.txt": b"old!", "big.bin": b"b" * 200 + b"!", "many/4": b"4!", "empty": b""}
    assert list(find_runs(Path("results/tiny"))) == ["runs/task/mine/seed-0"]
    assert trains_again_after("many/3", "3", "7")
    assert not trains_again_after("many/6", "6", "7")


def test_torch_does_not_save_through_a_link(monkeypatch):
    """The stand-in writes as torch does, where Python does not hear of it."""
    monkeypatch.setattr(mirror, "_LARGEST_COPY", 1)
    torch = "import os\ndef save(obj, f): os.system(f'echo {obj} > {f}')\nimport colorsys"
    write({"torch.py": torch, "train.py": "import torch\ntorch.save('new', 'model.pt')\npay = 1" + LOG})
    write({"model.pt": "old"})
    configure(f"{sys.executable} train.py")
    score()
    assert (Path("model.pt").read_text(), published()["model.pt"]) == ("old", b"new\n")


@pytest.mark.parametrize("target", ["big.bin", "many/new", "many/3"])
@pytest.mark.parametrize("has_namespaces", [True, False])
def test_no_other_program_writes_through_a_link(target, has_namespaces, monkeypatch):
    if has_namespaces and not folder.can_make_read_only([os.getcwd()]):
        pytest.skip("this system gives no namespaces")
    monkeypatch.setattr(folder, "can_make_read_only", lambda paths: has_namespaces)
    monkeypatch.setattr(mirror, "_LARGEST_COPY", 100)
    monkeypatch.setattr(mirror, "_MOST_ENTRIES_IN_A_FOLDER", 20)
    script = f"set -e\necho step,episode/return > log.csv\necho 10,$(cat many/4) >> log.csv\necho new > {target}"
    write({"train.sh": script, "big.bin": "b" * 200} | {f"many/{number}": str(number) for number in range(30)})
    configure("sh train.sh")
    before = users_files()
    with pytest.raises(UserError, match="exited with code" if has_namespaces else "changed while its script used it"):
        score()
    if has_namespaces:
        assert users_files() == before
    edit("train.sh", target, "own")
    assert score() == 4


def test_a_script_that_ignores_its_seed_counts_once():
    script = "import random\nrandom.seed(0)\n" + LOG.replace("{pay}", "{random.random()}")
    write({"train.py": HEAD + script})
    configure(f"{sys.executable} train.py", seeds=2)
    with pytest.raises(UserError, match="logged the very returns of seed 0"):
        score()
    edit("train.py", "seed(0)", "seed(sys.argv[1])")
    score()
    assert len(set(scores())) == 2


def test_a_script_does_not_go_on_from_a_run_by_hand():
    write({"train.py": "pay = int(open('state').read()) + 1\nopen('state', 'w').write(str(pay))" + LOG, "state": "4"})
    configure(f"{sys.executable} train.py")
    with pytest.raises(UserError, match="went on from state"):
        score()
    configure(f"{sys.executable} train.py", depends_on=["state"])
    assert (score(), Path("state").read_text()) == (5, "4")


def test_a_later_start_has_what_the_earlier_wrote_wherever_the_project_has_moved(monkeypatch):
    script = """
if not os.path.exists("../state/latest"):
    os.makedirs("../state/empty")
    open("../state/1.pt", "w").write("7")
    os.symlink("1.pt", "../state/latest")
    open("notes.txt", "w").write("2")
    open("2.pt", "w").close()
    sys.exit(1)
assert os.path.isdir("../state/empty")
pay = int(open("../state/latest").read() + open("notes.txt").read())
"""
    write({"train.py": HEAD + script + LOG, "notes.txt": "0", "2.pt": ""})
    configure(f"{sys.executable} train.py", checkpoints="*.pt", resume=True)
    with pytest.raises(UserError, match="code 1"):
        score()
    monkeypatch.chdir(Path.cwd().rename(Path.cwd().with_name("moved")))
    assert score() == 72
    assert set(published()) == {"_up/state/1.pt", "2.pt", "notes.txt", "log.csv"}


def oldest_python():
    found = sorted(Path.home().glob(".pyenv/versions/3.8.*/bin/python"))
    return found[0] if found else sys.executable


def test_a_script_outside_the_project_in_a_venv_with_an_editable_install():
    packages = venv(oldest_python())
    write({f"{packages}/shared.pth": f"{Path.cwd().parent}/library", f"{packages}/sitecustomize.py": "PAY = 100"})
    for name in ("used", "idle"):
        write({f"{packages}/{name}.py": "", f"{packages}/{name}-1.2.dist-info/RECORD": f"{name}.py,,\n"})
    script = """
import importlib.util, shared, sitecustomize, used
assert sys.prefix.endswith(".venv-mine") and not importlib.util.find_spec("seedbed")
pay = shared.PAY + sitecustomize.PAY + int(open(f"{here}/config/pay.yaml").read().split()[1])
os.makedirs(f"{here}/../results/1")
log = f"{here}/../results/1/log.csv"
"""
    write({"../repo/src/main.py": HEAD + script + LOG, "../repo/src/config/pay.yaml": "pay: 20 # a note"})
    write({"../repo/results/0/log.csv": "step,episode/return\n1,99\n"})
    write({"../library/shared.py": "PAY = 3\nopen(__file__ + '.out', 'w').close()"})
    write({"run.sh": f'.venv-mine/bin/python {Path.cwd().parent}/repo/src/main.py "$@"'})
    configure("bash run.sh")
    before = users_files()
    assert score() == 123
    assert users_files() == before
    assert set(published()) == {"_up/repo/results/1/log.csv", "_up/library/shared.py.out"}
    versions = json.loads((RUN / "run.json").read_text())["versions"]
    assert versions["used"] == "1.2" and "idle" not in versions
    assert packages.parent.name == "python" + versions["python"].rpartition(".")[0]
    assert trains_again_after("../library/shared.py", "3", "4")
    assert trains_again_after("../repo/src/config/pay.yaml", "20", "30")
    assert not trains_again_after("../repo/src/config/pay.yaml", "a note", "another")


def test_a_venv_keeps_its_path_and_an_isolated_python_is_not_trusted():
    packages = venv()
    source = {"url": (Path.cwd().parent / "library").as_uri(), "dir_info": {"editable": True}}
    write({f"{packages}/shared-1.0.dist-info/direct_url.json": json.dumps(source)})
    write({f"{packages}/shared.pth": f"{Path.cwd().parent}/library", "../library/shared.py": "pay = 3"})
    write({"train.py": f"import sys\nfrom shared import pay\nassert sys.prefix == '{Path.cwd()}/.venv-mine'" + LOG})
    configure(".venv-mine/bin/python -I train.py")
    assert score() == 3
    assert json.loads((RUN / "run.json").read_text())["versions"]["shared"] == "1.0"
    assert trains_again_after("../library/shared.py", "3", "4")


SCRIPT = "import importlib, tools\npay = tools.PAY + importlib.import_module('late').PAY + int(open('pay.txt').read())"
PROJECT = {"train.py": SCRIPT + LOG, "tools.py": "PAY = 1 # one", "late.py": "PAY = 20", "pay.txt": "300"}
PROJECT |= {
    "plot.py": "SIZE = 5",
    "notes.txt": "5",
    "run.sh": f". ./set.sh\n{sys.executable} -m train",
    "set.sh": "A=1",
}


@pytest.mark.parametrize("shows_reads", [True, False])
@pytest.mark.parametrize("start", ["bash run.sh", f"{sys.executable} -S train.py"])
def test_what_a_run_has_used_decides_whether_it_trains_again(start, shows_reads, monkeypatch):
    stamp = folder._stamp
    if shows_reads and not stamp(Path("../probe"))[1]:
        pytest.skip("the file system does not record reads")
    monkeypatch.setattr(folder, "_stamp", lambda probe: (stamp(probe)[0], shows_reads))
    write(PROJECT)
    configure(start)
    assert score() == 321
    is_observed = "-S" not in start
    for file, old in {"tools.py": "= 1", "late.py": "20", "pay.txt": "300", "train.py": "tools.PAY"}.items():
        assert trains_again_after(file, old, f"{old}7"), file
    assert not trains_again_after("tools.py", "# one", "# two")
    assert trains_again_after("plot.py", "5", "6") == (not is_observed)
    assert trains_again_after("notes.txt", "5", "6") == (not is_observed and not shows_reads)
    assert trains_again_after("set.sh", "1", "2") == (is_observed or not shows_reads)


def test_queued_runs_keep_the_code_of_their_command_and_refuse_other_data():
    write(PROJECT | {"train.py": SCRIPT + " + int(open('pay.yaml').read())" + LOG, "pay.yaml": "4000"})
    configure(f"{sys.executable} train.py", seeds=3)
    graph = JobGraph(plan())
    register_runs(graph)
    prepare_training(graph)
    first, second, third = (run.stored for run in graph.to_train.values())
    write({"pay.yaml": "0", "tools.py": "PAY = 0"})
    Path("late.py").unlink()
    train(first)
    train(second)
    assert [run.result().latest_return for run in (first, second)] == [4321, 4321]
    write({"pay.txt": "0"})
    with pytest.raises(UserError, match=r"pay\.txt changed"):
        train(third)


def test_source_of_another_python_is_planned():
    write({"train.py": "import tools\nprint 'old' \n# note", "tools.py": "PAY = 1"})
    configure(f"{sys.executable} train.py")

    def name():
        return plan().runs[0].spec.code_hash

    first = name()
    edit("train.py", "note", "other")
    assert name() == first
    edit("tools.py", "1", "2")
    assert name() != first


def test_accept_retrain_and_code_version():
    write(PROJECT)
    configure(f"{sys.executable} train.py")
    score()
    edit("late.py", "20", "10 + 10")
    command("accept")
    assert not is_due()
    edit("late.py", "10 + 10", "30")
    with pytest.raises(UserError, match="nothing was accepted"):
        command("accept")
    edit("late.py", "30", "20")
    command("retrain", "--agent", "mine")
    assert is_due()
    configure(f"{sys.executable} train.py", code_version="v1")
    assert score() == 321
    for file, old in {"tools.py": "= 1", "late.py": "20", "pay.txt": "300"}.items():
        assert not trains_again_after(file, old, f"{old}7")


@pytest.mark.cold
def test_the_archive_has_a_commands_code_and_not_its_secret(monkeypatch):
    secret = "hunter2hunter2hunter2"
    script = "import outer, yaml\nopen('said.json', 'w').write(str(sys.argv))\nopen('conf/pay.yaml').read()\n"
    write(PROJECT | {"train.py": HEAD + script + PROJECT["train.py"], "conf/pay.yaml": "1", "../lib/outer.py": ""})
    configure(f"env PYTHONPATH=../lib {sys.executable} train.py --api-key {secret}")
    carry_out(plan(), draw=True)
    command("archive", "-o", "../packed.zip", "--models")
    with zipfile.ZipFile("../packed.zip") as packed:
        assert not any(secret.encode() in packed.read(name) for name in packed.namelist())
        packed.extractall("../unpacked")
    Path("../lib/outer.py").unlink()
    monkeypatch.chdir("../unpacked/packed")
    wanted = [
        "train.py",
        "tools.py",
        "late.py",
        "pay.txt",
        "conf/pay.yaml",
        "inputs/1/outer.py",
        RUN / "files/said.json",
    ]
    assert [name for name in [*wanted, "plot.py"] if os.path.exists(name)] == wanted
    assert "pyyaml==" in Path("requirements-mine.txt").read_text()
    assert "train" not in carry_out(plan())
    assert scores() == [321]
    assert trains_again_after("late.py", "20", "30")
