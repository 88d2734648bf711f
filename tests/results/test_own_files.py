"""Seedbed deletes only what it wrote, and never takes a changed file for its own."""

import shutil
from pathlib import Path

import pytest

import seedbed
from helpers import TINY, Project, carry_out, files_of
from seedbed.config.experiment import expand
from seedbed.plan.plan import plan_experiment
from seedbed.results import manifests
from seedbed.results.layout import Layout

RESULTS = Path("results/tiny")
RANDOM = {"agents": {"random": {"algo": "fixed", "policy": "random"}}, "seeds": 2}
SEED_1 = "runs/CartPole-v1/random/seed-1"


def run(draw=False, **changes):
    return carry_out(plan_experiment(expand(TINY | RANDOM | changes)), draw)


def put(name, text="mine"):
    (RESULTS / name).parent.mkdir(parents=True, exist_ok=True)
    (RESULTS / name).write_text(text)


def move_to_replaced():
    folder = RESULTS / "replaced"
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_folder_of_other_work_is_refused_and_left_alone():
    put("plots/thesis.png")
    put("experiment.json", '{"by": "another tool"}')
    before = files_of("results")
    with pytest.raises(
        seedbed.UserError, match=r"results/tiny: holds files that Seedbed did not write .*plots.*`name`"
    ):
        run()
    assert files_of("results") == before


def test_notes_outlast_every_change_while_seedbeds_own_files_go():
    run(draw=True, metrics={"length": {"tag": "eval/mean_ep_length"}})
    folders = ["plots", "plots/CartPole-v1", "tensorboard", "tables/metrics/length", "tuning/a/b", "videos/a", SEED_1]
    for folder in folders:
        put(f"{folder}/note.txt")
    assert run(draw=True, metrics={"length": {"tag": "eval/mean_ep_length"}}) == []

    shutil.rmtree(RESULTS / ".work")
    run(draw=True, seeds=1)
    assert all((RESULTS / folder / "note.txt").read_text() == "mine" for folder in folders)
    for folder in (SEED_1, "tables/metrics/length"):
        assert [path.name for path in (RESULTS / folder).iterdir()] == ["note.txt"]
    assert not list(RESULTS.glob("plots/*/*length*")) and move_to_replaced() == {}


@pytest.mark.parametrize("name", ["tables/scores.csv", f"{SEED_1}/scalars.csv", f"{SEED_1}/run.json"])
def test_a_changed_file_is_made_again_and_set_aside(name):
    run()
    right = (RESULTS / name).read_bytes()
    changed = right.replace(b"random", b"edited") + b" "
    (RESULTS / name).write_bytes(changed)
    assert "aggregate" in run() and (RESULTS / name).read_bytes() == right
    assert list(move_to_replaced().values()) == [changed]
    assert run() == []


def test_a_changed_file_of_a_dropped_seed_is_set_aside():
    run()
    put(f"{SEED_1}/episodes.csv")
    run(seeds=1)
    assert move_to_replaced() == {f"{SEED_1}/episodes-1.csv": b"mine"} and not (RESULTS / SEED_1).exists()


def test_a_file_of_the_users_at_a_new_output_is_set_aside():
    run(seeds=1)
    put(f"{SEED_1}/progress.csv")
    run()
    assert move_to_replaced() == {f"{SEED_1}/progress-1.csv": b"mine"}


def test_a_copy_with_new_times_is_not_made_again():
    run()
    shutil.copytree("results", "copy", symlinks=True, copy_function=shutil.copyfile)
    shutil.rmtree("results")
    shutil.move("copy", "results")
    assert run() == []


def test_a_job_that_is_killed_while_it_publishes_sets_nothing_aside(monkeypatch):
    layout = Layout(RESULTS)

    def publish(text):
        with manifests.staging(layout, layout.manifest("job")) as staged:
            for name in "abc":
                (staged.layout.folder / name).write_text(text)
            staged.install()

    def move_one(source, target, move=shutil.move):
        move(source, target)
        raise KeyboardInterrupt

    publish("old")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "move", move_one)
        publish("new")
    publish("newer")
    assert move_to_replaced() == {} and [(RESULTS / name).read_text() for name in "abc"] == ["newer"] * 3


@pytest.mark.snakemake
def test_snakemake_makes_stashed_tables_again_and_deletes_nothing_of_the_users():
    project = Project("project", TINY | RANDOM)
    project.snakemake()
    table, report = project.results / "tables/summary.csv", project.results / "report.html"
    right, older = table.read_text(), table.read_text().replace("random", "older")
    table.write_text(older)
    report.write_text("annotated")
    (project.results / "plots/note.txt").write_text("mine")

    output = project.snakemake()
    assert table.read_text() == right and "is not as Seedbed wrote it" in output
    assert (project.results / "replaced/tables/summary-1.csv").read_text() == older
    assert (project.results / "replaced/report-1.html").read_text() == "annotated"
    assert (project.results / "plots/note.txt").read_text() == "mine"
