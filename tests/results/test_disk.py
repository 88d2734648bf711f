"""What takes the space, and what `seedbed clean` gives back."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

import seedbed
from helpers import ON_POLICY, carry_out, files_of, train
from seedbed.cli.experiment import writing_to
from seedbed.disk_space import DiskSpace, size_of
from seedbed.files import copy_file
from seedbed.plan.graph import JobGraph
from seedbed.steps.start import prepare_training, register_runs
from tasks_to_edit import SMALL, command, edit, plan, scores, task, write

STORE = Path("results/.store")
PPO = {"algo": "ppo", "params": ON_POLICY}


@pytest.fixture(autouse=True)
def project_folder(own_working_directory, monkeypatch):
    Path("project").mkdir()
    monkeypatch.chdir("project")
    write({"task.py": task()})


def run(**changes):
    configure(**changes)
    return carry_out(plan())


def configure(**changes):
    Path("config.yaml").write_text(yaml.safe_dump(SMALL | {"agents": {"ppo": PPO}} | changes, sort_keys=False))


def disk(capsys):
    capsys.readouterr()
    command("status", "--disk", "--json")
    report = json.loads(capsys.readouterr().out)
    return {(row["experiment"], row["agent"]): row for row in report["rows"]}, report


def size(pattern, folder="results"):
    return sum(file.stat().st_size for file in Path(folder).glob(pattern) if file.is_file())


def stored_pays(store=STORE):
    """Which forms of task.py the store has a copy of."""
    return sorted(int(file.read_text().split()[-1]) for file in Path(store).glob("code/files/*.py"))


def test_a_reflink_counts_once_and_is_freed_with_its_last_name():
    Path("first").write_bytes(content := os.urandom(100_000))
    if subprocess.run(["cp", "--reflink=always", "first", "second"], capture_output=True).returncode:
        pytest.skip("pytest's --basetemp has no reflinks")
    copy_file(Path("first"), Path("third"))
    names = [Path("first"), Path("second"), Path("third")]
    space = DiskSpace(names)
    assert size_of(space.files.values()) == 100_000
    assert (space.freed_by(names[:2]), space.freed_by(names)) == (0, 100_000)
    Path("third").write_bytes(b"other")
    assert Path("first").read_bytes() == content


def test_the_space_is_told_by_agent_and_what_is_shared_counts_once(capsys, monkeypatch):
    monkeypatch.setattr("seedbed.files._FICLONE", 0)  # The sizes below are those of whole copies.
    run(seeds=2)
    unused = plan().trained[1].stored.folder
    run()
    run(name="other", agents={"twin": PPO})
    used = plan().trained[0].stored.folder
    os.link(unused / "model.zip", "kept.zip")
    before = files_of("results")

    rows, report = disk(capsys)
    assert files_of("results") == before
    for name, agent in (("tiny", "ppo"), ("other", "twin")):
        row = rows[f"results/{name}", agent]
        assert row["models"] == size("*.zip", used) + size(f"{name}/runs/**/*.zip") > 0
        assert row["checkpoints"] == size("checkpoints/*", used) > 0
        assert row["total"] == size("**/*", used) + size(f"{name}/runs/**/*")
    assert report["total"]["total"] == sum(len(file[0]) for file in before.values() if isinstance(file, tuple))
    assert rows[None, "(unused runs)"]["total"] == size("**/*", unused)
    assert report["clean"] == size("**/*", unused) - size("kept.zip", ".")
    assert report["clean_checkpoints"] == report["clean"] + size("checkpoints/*", used)

    command("clean", "--checkpoints", "--yes")
    gone = report["total"]["total"] - disk(capsys)[1]["total"]["total"]
    assert gone == report["clean_checkpoints"] + size("kept.zip", ".")
    Path("results/tiny/runs/four/ppo/seed-0/model.zip").write_bytes(b"mine")
    assert (used / "model.zip").read_bytes() == Path("results/other/runs/four/twin/seed-0/model.zip").read_bytes()
    shutil.rmtree(STORE)
    assert seedbed.load("results/other").model("four", "twin")[0].num_timesteps == 64


def test_trials_and_members_have_rows_of_their_own(capsys):
    shutil.copy(Path(__file__).parents[1] / "user_code/my_games.py", ".")
    roles = {"left": PPO, "right": {"initial": ["random"], "fixed": True}}
    game = {"env": "my_games.BiasedRps", "roles": roles, "rounds": 1, "episodes": 2}
    tuned = PPO | {"tune": {"budget": 2, "space": {"params.gamma": [0.5, 0.9]}}}
    run(agents={"tuned": tuned}, games={"rps": game})
    rows, report = disk(capsys)
    agents = [agent for (_, agent), row in rows.items() if row["logs"]]
    assert agents == ["rps (game)", "tuned", "tuned (trials)"] and report["clean"] == 0
    command("status", "--disk")
    assert "results/tiny  tuned (trials)" in capsys.readouterr().out


def test_clean_drops_only_the_code_that_no_run_uses(capsys):
    run(name="other")
    for old, new in ((2, 3), (3, 4)):
        edit("task.py", f"return {old}", f"return {new}")
        run()
    assert stored_pays() == [2, 3, 4]
    published = files_of("results/tiny")
    promised = disk(capsys)[1]["clean"]
    before = size("**/*", STORE) - size("code/versions/*", STORE)
    command("clean", "--yes")
    assert before - size("**/*", STORE) + size("code/versions/*", STORE) == promised
    assert stored_pays() == [2, 4] and files_of("results/tiny") == published

    assert run() == [] and stored_pays() == [2, 4]
    edit("task.py", "return 4", "return 2")
    assert "train" not in run() and scores() == [8]
    edit("task.py", "return 2", "return 3")
    assert "train" in run() and scores() == [12]


def test_a_paused_run_and_both_sides_of_an_accepted_edit_keep_their_code():
    run()
    edit("task.py", "return 2", "return 0 + 2")
    command("accept")
    run()
    edit("task.py", "return 0 + 2", "return 5")
    configure(name="paused")
    with writing_to(plan()):
        register_runs(graph := JobGraph(plan()))
        prepare_training(graph)
    train(graph.trained[0], STORE, kill_at=[40], finish=False)
    edit("task.py", "return 5", "return 2")
    configure()
    command("clean", "--yes")
    assert stored_pays() == [2, 2, 5]
    assert "train" not in run()
    edit("task.py", "return 2", "return 5")
    run(name="paused")
    assert scores("paused") == [20] and seedbed.load("results/paused").record("four", "ppo")["segments"] == 2


def test_a_version_with_data_stays_so_that_its_name_never_goes_to_other_data():
    write({"task.py": task('return int(open("pay.txt").read())'), "pay.txt": "1"})
    names = []
    for pay in "123":
        write({"pay.txt": pay})
        run()
        names.append(plan().trained[0].spec.code_hash)
        command("clean", "--yes")
    assert len(set(names)) == 3 and scores() == [12]


def test_no_code_goes_while_it_may_be_needed(monkeypatch):
    for old, new in ((2, 3), (3, 4), (4, 5)):
        run(store_dir="../store")
        edit("task.py", f"return {old}", f"return {new}")
    with writing_to(plan()):
        command("clean", "--yes")
    Path("results").rename("moved")
    command("clean", "--yes")
    Path("moved").rename("results")
    assert stored_pays("../store") == [2, 3, 4]

    def go_back_while_asked(question):
        edit("task.py", "return 5", "return 2")
        run(store_dir="../store", name="late")
        return "y"

    monkeypatch.setattr("builtins.input", go_back_while_asked)
    command("clean")
    assert stored_pays("../store") == [2, 4] and scores("late") == [8]
