"""What earlier releases stored must open whole, and train nothing again. test_checkpoint_formats.py has the resumes."""

import json
import shutil
from pathlib import Path

import pytest

import seedbed
from helpers import ROOT, Project, carry_out, files_of, timeless, trained_in
from seedbed.config.experiment import load_experiment
from seedbed.plan.plan import plan_experiment
from seedbed.results.usage import store_usage
from seedbed.training.agents import weights_sha256

TRAINING = {"train", "train_member", "play_payoffs"}


def unpack(name):
    shutil.unpack_archive(ROOT / f"tests/data/{name}.tar.xz", filter="data")


def plan(**overrides):
    return plan_experiment(load_experiment([Path("config.yaml")], overrides))


def published(folder):
    """The numbers that the first release gave and that do not depend on the clock, and the bytes of the models."""
    files = [path for part in ("tables", "runs", "games") for path in Path(folder, part).rglob("*")]
    files = [path for path in files if "metrics" not in path.parts]
    tables = {path: timeless(path, without=["still_there"]) for path in files if path.suffix == ".csv"}
    return tables | {path: path.read_bytes() for path in files if path.suffix in (".zip", ".pkl")}


@pytest.mark.parametrize(("archive", "name", "count"), [("format-1", "old", 1), ("format-1-study", "finished", 6)])
def test_stored_results_and_models_open(archive, name, count):
    unpack(archive)
    results, runs = seedbed.load(f"results/{name}"), plan().trained
    assert sorted(results.scores["fingerprint"]) == sorted(run.stored.fingerprint for run in runs)
    ended = [run for run in runs if run.stored.has_ended()]
    assert len(ended) == count
    for run in ended:
        model, env = results.model(run.name.env, run.name.agent)
        assert weights_sha256(model.policy.state_dict()) == run.stored.result().weights_sha256
        assert env.reset().shape == (1, *model.observation_space.shape)


def test_a_stored_game_opens():
    unpack("format-1-study")
    game = seedbed.load("results/finished").game("pennies")
    assert game.play(game.policy("matcher", "random"), game.policy("evader", "own.heads"), episodes=2)[0] in range(
        -7, 8
    )
    assert game.policy("matcher").act([0.0, 0.0]) in (0, 1) and len(game.payoff) == 6


@pytest.mark.parametrize("lost", [[], ["results/finished/.work"], ["results/.store"], ["results/finished"]])
def test_finished_results_train_and_play_nothing_and_keep_their_numbers(lost, monkeypatch):
    unpack("format-1-study")
    before = published("results/finished")
    for folder in lost:
        shutil.rmtree(folder)
    monkeypatch.setattr("seedbed.steps.evaluate._play", lambda *_: pytest.fail("an evaluation was played again"))
    assert not TRAINING & set(carry_out(plan()))
    assert published("results/finished") == before


def test_clean_knows_what_the_stored_experiments_use():
    unpack("format-1-study")
    stored = {path.parent.name for path in Path("results/.store").glob("*/spec.json")}
    assert len(stored) == 18 and stored <= store_usage(Path("results/.store")).fingerprints


@pytest.mark.snakemake
def test_paused_runs_and_a_paused_game_go_on_under_the_fingerprints_that_they_had():
    project = Project("project")
    shutil.unpack_archive(ROOT / "tests/data/format-1-study.tar.xz", project.folder, filter="data")
    paused = ["--config", "name=paused", "seeds=[1]"]
    before = files_of(project.folder / "results")
    states = [row["state"] for row in json.loads(project.run("seedbed", "status", "--json", *paused))]
    assert states == ["paused"] * 6 + ["finished", "paused", "paused"]
    assert files_of(project.folder / "results") == before

    output = project.snakemake("results/paused/tables/scores.csv", *paused)
    assert len(trained_in(output)) == output.count("resumed at step 96") == 8
    assert len(list(project.folder.glob("results/.store/*/spec.json"))) == 18


def test_verify_names_the_fast_engines_revision():
    project = Project("project")
    shutil.unpack_archive(ROOT / "tests/data/format-1-study.tar.xz", project.folder, filter="data")
    output = project.run("seedbed", "verify", "--env", "swing", "--agent", "fast-ppo", ok=False)
    assert "DIFFERS" in output and "fast engine changed from revision 1 to revision 2" in output


def test_a_newer_format_is_refused_in_words():
    unpack("format-1")
    run = plan().trained[0].stored
    path = run.folder / "result.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(seedbed.UserError, match=r"has format 99.*Upgrade Seedbed"):
        run.result()
