"""Published files follow the plan, come back when deleted, and are never lost when they are the last copy."""

import json
import shutil
from pathlib import Path

import pytest

import seedbed
from event_files import series, write
from helpers import ON_POLICY, TINY, Project, carry_out, files_of, timeless, train, trained_in
from seedbed.config.experiment import expand
from seedbed.plan.graph import JobGraph
from seedbed.plan.plan import plan_experiment
from seedbed.steps.start import register_runs

REWARD = "eval/mean_reward"
PPO = {"engine": "fast", "normalize": True, "params": ON_POLICY}
SMALL = TINY | {"steps": 64, "agents": {"ppo": PPO}, "precheck": False}
OTHER_GAMMA = {"ppo": PPO | {"params": ON_POLICY | {"gamma": 0.5}}}
RUN = Path("results/tiny/runs/CartPole-v1/ppo/seed-0")
OLD_LOGS = {"name": "tiny", "imports": [{"path": "logs/{seed}", "env": "CartPole-v1", "agent": "ppo"}]}


def run(config, **changes):
    return carry_out(plan_experiment(expand(config | changes)))


def scores():
    return seedbed.load("results/tiny").scores


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def stored_folder():
    return Path("results/.store", scores()["fingerprint"][0])


def test_an_import_replaces_a_trained_run_of_the_same_name():
    run(SMALL)
    write("logs/0/1", series([10, 1234], [REWARD]))
    run(OLD_LOGS)
    assert scores()[["score", "score_source", "status"]].to_numpy().tolist() == [[1234, REWARD, "imported"]]
    assert not (RUN / "model.zip").exists() and not Path("results/tiny/replaced").exists()
    assert "train" not in run(SMALL) and scores()["status"].tolist() == ["finished"]


@pytest.mark.snakemake
def test_a_runs_file_and_a_users_rule_on_it_follow_the_config():
    project = Project(".", SMALL)
    with Path("Snakefile").open("a") as file:
        file.write(
            f'\nrule mine:\n  input: "{RUN}/run.json"\n  output: "mine.json"\n  shell: "cp {{input}} {{output}}"\n'
        )
    run(SMALL)
    project.snakemake("mine")

    project.configure(agents=OTHER_GAMMA).snakemake(RUN / "run.json")
    assert json.loads((RUN / "run.json").read_text())["spec"]["params"]["gamma"] == 0.5
    project.snakemake("mine")
    assert json.loads(Path("mine.json").read_text())["spec"]["params"]["gamma"] == 0.5

    # Going back trains nothing, and makes no file that is newer than the user's.
    assert trained_in(project.configure(agents={"ppo": PPO}).snakemake("mine")) == []
    assert "gamma" not in json.loads(Path("mine.json").read_text())["spec"]["params"]
    assert "Nothing to be done" in project.snakemake("mine")
    assert "not in the config" in project.snakemake(RUN.with_name("seed-9") / "run.json", ok=False)


@pytest.mark.snakemake
def test_deleted_files_and_a_new_matplotlibrc_are_made_up_for_without_training():
    project = Project(".", SMALL)
    carry_out(plan_experiment(expand(SMALL)), draw=True)
    figure = project.results / "plots/CartPole-v1/scores.png"
    before = {path: path.read_bytes() for path in (figure, RUN / "model.zip", project.results / "tables/headline.md")}
    for path in before:
        path.unlink()
    assert trained_in(project.snakemake()) == []
    assert {path: path.read_bytes() for path in before} == before

    Path("matplotlibrc").write_text("font.family: serif\n")
    project.snakemake()
    assert figure.read_bytes() != before[figure] and (project.jobs_of("plot"), project.jobs_of("aggregate")) == (1, 0)
    assert "Nothing to be done" in project.snakemake()


def test_each_published_file_brings_back_the_job_that_wrote_it():
    plan = plan_experiment(expand(SMALL))
    carry_out(plan, draw=True)
    writers = {
        "config.resolved.yaml": "resolve_config",
        "runs/*/*/*/best_model.vecnormalize.pkl": "merge_events",
        "runs/*/*/*/episodes.csv": "export_csv",
        "tables/headline.tex": "aggregate",
        "tensorboard/*/*/mean/*": "aggregate",
    }
    for pattern, rule in writers.items():
        [path] = plan.layout.folder.glob(pattern)
        path.unlink()
        assert carry_out(plan)[0] == rule and path.exists()
    assert carry_out(plan) == []


def cut(path):
    path.write_bytes(path.read_bytes()[:100])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("model.zip", Path.unlink),
        ("*.zip", cut),
        ("segments/*", cut),
        ("segments/events.*", flip_a_bit),
        ("segments", shutil.rmtree),
        ("result.json", cut),
        ("spec.json", Path.unlink),
    ],
)
def test_a_damaged_store_costs_no_published_file(pattern, damage, capsys):
    run(SMALL)
    before, score = contents(RUN), scores()["score"][0]
    for path in list(stored_folder().glob(pattern)):
        damage(path)
    shutil.rmtree(stored_folder() / "evaluations")
    shutil.rmtree("results/tiny/.work")
    assert "train" not in run(SMALL)
    assert "damaged" in (message := capsys.readouterr().err) and f"Its copy in {RUN} is kept" in message
    assert contents(RUN) == before and scores()["score"][0] == score


def test_a_damaged_run_without_a_copy_is_an_error_and_trains_nothing():
    run(SMALL)
    folder = stored_folder()
    shutil.rmtree(folder / "segments")
    shutil.rmtree("results/tiny")
    with pytest.raises(seedbed.UserError, match=f"{folder}: this stored run is damaged.*delete it to train"):
        run(SMALL)


def test_results_without_their_store_are_evaluated_from_the_published_models():
    more = {"evaluation": SMALL["evaluation"] | {"final_episodes": 7}}
    run(SMALL, **more)
    expected = scores()["score"][0]
    run(SMALL)
    before = timeless(RUN / "scalars.csv")
    shutil.rmtree("results/.store")
    shutil.rmtree("results/tiny/.work")
    [status] = Project(".", SMALL | more).status()
    assert (status["state"], status["would_train"]) == ("finished", False)
    assert "train" not in run(SMALL, **more)
    assert scores()["score"][0] == expected and timeless(RUN / "scalars.csv") == before


def test_a_last_copy_is_set_aside_when_another_run_takes_its_folder(capsys):
    run(SMALL)
    before = contents(RUN)
    shutil.rmtree("results/.store")
    run(SMALL, agents=OTHER_GAMMA)
    aside = Path("results/tiny/replaced/runs/CartPole-v1/ppo/seed-0-1")
    assert contents(aside) == before and str(aside) in capsys.readouterr().err
    assert contents(RUN)["model.zip"] != before["model.zip"]


def test_an_import_whose_source_disappears_keeps_its_folder(capsys):
    for seed in range(3):
        write(f"logs/{seed}/1", series([10, 20 + seed], [REWARD]))
    run(OLD_LOGS)
    before = contents(RUN)
    shutil.rmtree("logs/0")
    run(OLD_LOGS, imports=[OLD_LOGS["imports"][0] | {"path": "logs/{seed,[01]}"}])
    assert contents(RUN) == before and scores()["seed"].tolist() == [1]
    assert f"{RUN} is no longer in the experiment or its tables. It is kept" in capsys.readouterr().err
    assert not RUN.with_name("seed-2").exists(), "its source is still there"


def test_an_import_that_loses_a_part_is_set_aside_and_one_that_moved_is_not():
    write("logs/0/1", series([10, 20], [REWARD]))
    write("logs/0/2", series([30, 40], [REWARD]), started=5000)
    run(OLD_LOGS)
    Path("logs").rename("moved")
    moved = [OLD_LOGS["imports"][0] | {"path": "moved/{seed}"}]
    run(OLD_LOGS, imports=moved)
    assert not Path("results/tiny/replaced").exists()
    before = contents(RUN)
    sorted(Path("moved/0").iterdir())[-1].unlink()
    run(OLD_LOGS, imports=moved)
    assert scores()["score"][0] == 20
    assert contents(Path("results/tiny/replaced/runs/CartPole-v1/ppo/seed-0-1")) == before


def test_clean_spares_the_runs_of_a_project_that_was_renamed(tmp_path, monkeypatch):
    shared = SMALL | {"store_dir": str(tmp_path / "store")}
    mine, theirs = Project("mine", shared), Project("theirs", shared | {"seeds": [5]})
    monkeypatch.chdir(theirs.folder)
    plan = plan_experiment(expand(theirs.config))
    register_runs(JobGraph(plan))
    theirs.results.mkdir(parents=True, exist_ok=True)
    paused = train(plan.trained[0], tmp_path / "store", kill_at=[40], finish=False)
    monkeypatch.chdir(tmp_path)
    theirs.folder.rename("renamed")

    before = files_of(paused.folder)
    assert f"The experiment {theirs.results} is no longer there" in mine.run("seedbed", "clean", "--yes")
    assert files_of(paused.folder) == before
    mine.run("seedbed", "clean", "--yes", "--forget", theirs.results)
    assert not paused.folder.exists() and "no longer there" not in mine.run("seedbed", "clean")


@pytest.mark.parametrize("has_store", [True, False])
def test_a_model_that_its_record_does_not_list_stays_published(has_store):
    run(SMALL)
    model = (RUN / "model.zip").read_bytes()
    for record in [RUN / "run.json", *Path("results/.store").glob("*/result.json")]:
        record.write_text(json.dumps(json.loads(record.read_text()) | {"files": []}))
    if not has_store:
        shutil.rmtree("results/.store")
    assert "merge_events" in run(SMALL)
    assert (RUN / "model.zip").read_bytes() == model
