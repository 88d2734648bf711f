"""No edit to the user's code is missed, and none reaches a command that has started."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
import yaml

import seedbed
from helpers import ROOT, Project, carry_out, trained_in
from seedbed.errors import UserError
from seedbed.plan.graph import JobGraph
from seedbed.steps.start import prepare_training, register_runs
from seedbed.steps.train import train
from tasks_to_edit import PPO, SMALL, command, edit, plan, scores, task, write

PAY = "PAY = 2\n"


@pytest.fixture(autouse=True)
def project_folder(own_working_directory, monkeypatch):
    """One level down, so that there is room for code outside the project."""
    Path("project").mkdir()
    monkeypatch.chdir("project")


def configure(**changes):
    Path("config.yaml").write_text(yaml.safe_dump(SMALL | changes, sort_keys=False))


def four(**keys):
    return {"four": {"entry_point": "task.Four"} | keys}


def start():
    """Does all that a command does before its first job, and gives the runs to train."""
    graph = JobGraph(plan())
    register_runs(graph)
    prepare_training(graph)
    return [run.stored for run in graph.to_train.values()]


# The file to edit, the other files, and the env's entry.
ROUTES = {
    "register": (
        "p/e.py",
        {
            "p/__init__.py": 'import gymnasium\ngymnasium.register("Four-v0", "p.e:Four")',
            "p/e.py": task("return PAY", PAY),
        },
        {"four": {"id": "p:Four-v0"}},
    ),
    "sys.path": (
        "../lib/far.py",
        {"task.py": task("return far.PAY", 'import sys\nsys.path.append("../lib")\nimport far'), "../lib/far.py": PAY},
        four(),
    ),
    "import_module in a step": (
        "pays/dense.py",
        {
            "task.py": task('return importlib.import_module("pays." + "dense").PAY', "import importlib"),
            "pays/dense.py": PAY,
        },
        four(),
    ),
    "by its path": (
        "some-rules.py",
        {
            "task.py": task(
                "return rules.PAY",
                """
                import importlib.util
                spec = importlib.util.spec_from_file_location("rules", "some-rules.py")
                rules = importlib.util.module_from_spec(spec)
                spec.loader.exec_module(rules)
                """,
            ),
            "some-rules.py": PAY,
        },
        four(),
    ),
    "runpy": (
        "rules.py",
        {"task.py": task("return PAY", 'import runpy\nPAY = runpy.run_path("rules.py")["PAY"]'), "rules.py": PAY},
        four(),
    ),
    "a pickle": (
        "rules.py",
        {"task.py": task("return PAY", 'import pickle\nPAY = pickle.loads(b"crules\\nPAY\\n.")'), "rules.py": PAY},
        four(),
    ),
}


@pytest.mark.parametrize("route", ROUTES)
def test_an_edit_counts_by_every_route_and_a_comment_does_not(route, capsys):
    file, files, envs = ROUTES[route]
    write(files)
    configure(envs=envs)
    carry_out(plan())
    assert scores() == [8]
    edit(file, "PAY = 2", "PAY = 2  # a comment")
    assert carry_out(plan()) == []

    edit(file, "PAY = 2", "PAY = 3")
    capsys.readouterr()
    command("status", "--diff")
    shown = capsys.readouterr().out
    assert f"your code changed: {file}" in shown and "-PAY = 2\n+PAY = 3" in shown
    assert carry_out(plan()).count("train") == 1
    assert scores() == [12]

    edit(file, "PAY = 3", "PAY = 2")
    assert "train" not in carry_out(plan())
    assert scores() == [8]


def test_an_edit_is_noticed_without_the_store():
    file, files, envs = ROUTES["import_module in a step"]
    write(files)
    configure(envs=envs)
    carry_out(plan())
    shutil.rmtree("results/.store")
    assert not JobGraph(plan()).to_train
    edit(file, "2", "3")
    carry_out(plan())
    assert scores() == [12]


def test_a_larger_budget_does_not_go_on_from_other_code():
    file, files, _ = ROUTES["import_module in a step"]
    write(files)
    configure()
    carry_out(plan())
    edit(file, "2", "3")
    configure(steps=128)
    carry_out(plan())
    assert set(seedbed.load("results/tiny").run_table("four", "ppo", name="episodes")["return"]) == {12}


@pytest.mark.parametrize(
    ("pay", "kwargs"),
    [
        ('return env.arguments.get("pay", 2)', {"pay": {"import": "hard.PAY"}}),
        ('return __import__(env.arguments["level"]).PAY if env.arguments else 2', {"level": "hard"}),
    ],
)
def test_code_that_only_a_test_reaches_plays_that_test_again_and_trains_nothing(pay, kwargs):
    write({"task.py": task(pay), "hard.py": "PAY = 1"})
    configure(envs=four(tests={"hard": {"kwargs": kwargs}}))
    carry_out(plan())
    assert seedbed.load("results/tiny").tests["score"].tolist() == [4]
    assert carry_out(plan()) == []
    edit("hard.py", "1", "5")
    assert "train" not in carry_out(plan())
    assert seedbed.load("results/tiny").tests["score"].tolist() == [20] and scores() == [8]


WRAPPER = (
    "import gymnasium as gym\nfrom {0} import Four\n__import__('extra')\nclass Plain(gym.Wrapper):\n    size = 1\n"
)


def test_a_label_stands_in_for_its_own_side_alone():
    write(ROUTES["register"][1] | {"mine.py": WRAPPER.format("p.e"), "extra.py": "X = 1"})
    agents = {"baseline": PPO, "labelled": PPO | {"wrappers": ["mine.Plain"], "code_version": "v1"}}
    configure(envs=ROUTES["register"][2], agents=agents)
    carry_out(plan())
    edit("mine.py", "size = 1", "size = 2")
    edit("extra.py", "1", "2")
    assert "train" not in carry_out(plan())
    edit("p/e.py", "PAY = 2", "PAY = -0.25")
    carry_out(plan())
    assert scores() == [-1, -1]

    configure(
        envs={"four": {"id": "p:Four-v0", "code_version": "v1"}}, agents={"own": PPO | {"wrappers": ["mine.Plain"]}}
    )
    write({"mine.py": WRAPPER.replace("from {0} import Four\n", "")})
    carry_out(plan())
    edit("p/e.py", "PAY = -0.25", "PAY = 5")
    assert "train" not in carry_out(plan())
    edit("extra.py", "2", "3")
    assert "train" in carry_out(plan())


def test_a_module_is_the_envs_although_the_agent_has_loaded_it_first():
    pay = 'return __import__("importlib").import_module("late").pay()'
    late = "import shared\ndef pay(): return shared.PAY"
    mine = "import gymnasium, late, shared\nclass Plain(gymnasium.Wrapper): pass"
    write({"task.py": task(pay), "late.py": late, "shared.py": PAY, "mine.py": mine})
    configure(agents={"ppo": PPO | {"wrappers": ["mine.Plain"], "code_version": "v1"}})
    carry_out(plan())
    edit("shared.py", "2", "3")
    carry_out(plan())
    assert scores() == [12]


def test_a_writer_and_a_generated_module_do_not_count():
    generating = """
        import importlib, os, pathlib
        pathlib.Path("made.py").write_text(f"PID = {os.getpid()}, {id(os)}, {os.urandom(4)!r}")
        importlib.invalidate_caches()
        importlib.import_module("made")
    """
    write(
        {"task.py": task(head=generating), "track.py": "class Writer:\n    def write(self, step, values): return 1\n"}
    )
    configure(agents={"ppo": PPO | {"writers": ["track.Writer"]}}, seeds=2)
    carry_out(plan())
    edit("track.py", "1", "2")
    write({"made.py": "PID = 0"})
    assert carry_out(plan()) == []


@pytest.mark.parametrize("route", ["register", "import_module in a step", "by its path"])
def test_a_queued_run_trains_the_code_that_its_command_had(route):
    file, files, envs = ROUTES[route]
    write(files)
    configure(envs=envs, seeds=2)
    first, second = start()
    edit(file, "PAY = 2", "PAY = 3")
    train(first)
    plan()
    for name in files:
        shutil.rmtree(Path(name).parent) if "/" in name else Path(name).unlink()
        if "/" in name and not any(Path(other).exists() for other in files):
            break
    train(second)
    assert [run.result().latest_return for run in (first, second)] == [8, 8]


def test_a_traceback_shows_the_line_that_ran_and_data_beside_a_module_is_found():
    head = "from pathlib import Path"
    write({"p/task.py": task('return 1 / int(Path(__file__).with_name("n.txt").read_text())', head), "p/n.txt": "0"})
    configure(envs={"four": {"entry_point": "p.task.Four"}})
    [run] = start()
    write({"p/task.py": "# gone\n" * 50})
    with pytest.raises(UserError, match=r'project/p/task.py", line 2\d, in pay\n +return 1 / int'):
        train(run)


def test_code_that_no_snapshot_has_is_never_mixed():
    file, files, _ = ROUTES["sys.path"]
    write(files)
    configure(seeds=2)
    first, second = start()
    os.utime(file, (0, 0))
    train(first)
    edit(file, "2", "3")
    os.utime(file, (1, 1))
    plan()
    with pytest.raises(UserError, match=r"lib/far\.py changed after this run was planned"):
        train(second)


def test_data_that_changes_in_mid_run_is_not_stored():
    meddling = """
        import os
        from stable_baselines3.common.callbacks import BaseCallback

        class Meddler(BaseCallback):
            def _on_step(self):
                if self.num_timesteps in (40, 44) and os.environ.get("MEDDLE"):
                    os.system(f"echo {2 if self.num_timesteps == 44 else 9} > pay.txt")
                return True
    """
    write({"task.py": task('return int(open("pay.txt").read())', meddling), "pay.txt": "2\n"})
    os.utime("pay.txt", (0, 0))
    configure(envs=four(depends_on=["pay.txt"]), agents={"ppo": PPO | {"callbacks": ["task.Meddler"]}})
    [run] = start()
    with pytest.MonkeyPatch.context() as patch, pytest.raises(UserError, match=r"pay\.txt was written"):
        patch.setenv("MEDDLE", "1")
        train(run)
    assert run.checkpoint_step() == 32 and not run.has_ended()
    carry_out(plan())
    assert set(seedbed.load("results/tiny").run_table("four", "ppo", name="episodes")["return"]) == {8}


def test_unchanged_files_are_stored_once():
    write(
        {"task.py": task(), **{f"tools/m{n}.py": f"X = {n}" for n in range(20)}, ".venv/x.py": "", "env/pyvenv.cfg": ""}
    )
    write({"env/y.py": "Y = 1"})
    configure()
    start()
    edit("tools/m3.py", "3", "333")
    start()
    assert len(list(Path("results/.store/code/files").iterdir())) == 22


def play(env):
    env.reset()
    return sum(env.step([0])[1].item() for _ in range(4))


@pytest.mark.parametrize("route", ["register", "import_module in a step"])
def test_a_loaded_model_plays_its_own_code_beside_the_callers(route, monkeypatch):
    import gymnasium as gym

    file, files, envs = ROUTES[route]
    write(files)
    configure(envs=envs)
    carry_out(plan())
    edit(file, "PAY = 2", "PAY = 250")
    shutil.rmtree("results/.store")
    plan()

    def callers_pay():
        env = gym.make("p:Four-v0") if route == "register" else __import__("task").Four()
        env.reset()
        return env.step(0)[1]

    assert callers_pay() == 250
    results = seedbed.load(Path("results/tiny").absolute())
    assert play(results.model("four", "ppo")[1]) == 8
    assert callers_pay() == 250
    monkeypatch.chdir("..")
    assert play(results.model("four", "ppo")[1]) == 8


def test_after_an_edit_the_report_and_verify_go_by_the_runs_own_code(capsys):
    write({"task.py": task()})
    configure()
    carry_out(plan())
    edit("task.py", "return 2", "return 3")
    for flags in ([], ["--partial"]):
        command("report", *flags)
        assert scores() == [8]
        assert "The code has moved on: these results are from before an edit to task.py" in capsys.readouterr().err
    assert "The code has moved on" in Path("results/tiny/report.html").read_text()
    assert command("verify") == 0
    assert len(JobGraph(plan()).to_train) == 1


def test_a_report_never_joins_the_runs_of_two_commands():
    write({"task.py": task()})
    configure(agents={"a": PPO, "b": PPO | {"n_envs": 2}})
    carry_out(plan())
    edit("task.py", "return 2", "return 3")
    train(start()[0])
    command("report", "--partial")
    assert str(scores()) == "[12.0, nan]"
    command("report")
    assert scores() == [8, 8]


def test_runs_of_the_first_release_are_kept_on_request_if_their_modules_are_newer(capsys):
    shutil.unpack_archive(ROOT / "tests/data/format-1-routes.tar.xz", filter="data")
    for module in Path("p").glob("*.py"):
        module.touch()
    with pytest.raises(UserError, match=r"four/baseline: it did not record the content of p/e\.py"):
        carry_out(plan())
    command("upgrade", "--keep-runs")
    assert "train" not in carry_out(plan())
    assert scores("routes") == [8, 8]
    assert capsys.readouterr().err.count("An earlier release stored this run without recording") >= 2
    results = seedbed.load("results/routes")
    assert "without recording p/e.py," in results.record("four", "baseline")["warnings"][0]
    assert "without recording p/__init__.py, p/e.py," in results.record("four", "labelled")["warnings"][0]
    assert carry_out(plan()) == []
    edit("p/e.py", "PAY = 2", "PAY = 3")
    plan()
    assert play(results.model("four", "labelled")[1]) == 8
    carry_out(plan())
    assert scores("routes") == [12, 12]


@pytest.mark.snakemake
@pytest.mark.slow
def test_edits_reach_neither_queued_runs_nor_their_workers():
    file, files, _ = ROUTES["sys.path"]
    agent = PPO | {"vec_env": "subprocess", "n_envs": 2, "writers": "my_code.Holder"}
    project = Project(".", SMALL | {"seeds": 2, "agents": {"ppo": agent}, "envs": four(own_process=True)})
    write(files)
    Path("hold").touch()
    arguments = ["snakemake", "-c1", "results/tiny/tables/scores.csv"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as running:
        while not Path("holding").exists():
            assert running.poll() is None, running.stdout.read()
            time.sleep(0.1)
        edit(file, "2", "3")
        Path("task.py").write_text("half = [edited")
        Path("hold").unlink()
        output = running.stdout.read()
    assert running.returncode == 0 and len(trained_in(output)) == 2, output
    assert scores() == [8, 8]
    write({"task.py": files["task.py"]})
    assert [row["changed_files"] for row in project.status()] == [[file]] * 2
