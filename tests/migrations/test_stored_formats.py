"""What earlier releases stored must open whole, and train nothing again. test_checkpoint_formats.py has the resumes."""

import itertools
import json
import os
import random
import shutil
import traceback
from pathlib import Path

import pytest
import torch
import yaml
from stable_baselines3.common.save_util import load_from_zip_file

import seedbed
from helpers import ROOT, Project, carry_out, files_of, timeless, trained_in
from seedbed.cli.experiment import writing_to
from seedbed.cli.main import build_parser
from seedbed.cli.status import status
from seedbed.cli.upgrade import upgrade
from seedbed.config.experiment import load_experiment, merge_configs, read_configs
from seedbed.config.resolved import as_yaml
from seedbed.migrations import runs
from seedbed.migrations.store import migrate_store
from seedbed.plan.graph import JobGraph
from seedbed.plan.plan import plan_experiment
from seedbed.results.usage import store_usage
from seedbed.runners.sb3.model.agents import weights_sha256
from seedbed.store.checkpoints import checkpoint_files, peek_header
from seedbed.store.usage import stored_runs
from texts import numbers_after

TRAINING = {"train", "train_slot", "play_payoffs"}
ROLE_VIEW = "seedbed.selfplay.view.RoleView"
# A release may improve its intervals and tests. It computes them from the stored scores.
INFERRED = ["low", "high", "low_adjusted", "high_adjusted", "p_improvement_low", "p_improvement_high"]
INFERRED += ["p_value", "p_adjusted", "verdict", "note"]

KEEPING_LINES = {
    "format-1": {},
    "format-1-study": {"env_seeds": "sb3"},
    "format-2-features": {
        "env_seeds": "sb3",
        "envs": {"pong": {"preset": "none"}},
        "agents": {"many": {"normalize": {"gamma": 0.99}}},
    },
}


def unpack(name, folder=".", keep=True):
    shutil.unpack_archive(ROOT / f"tests/data/{name}.tar.xz", folder, filter="data")
    if keep:
        config = Path(folder, "config.yaml")
        config.write_text(as_yaml(merge_configs([read_configs([config]), KEEPING_LINES[name]])))


def plan(**overrides):
    return plan_experiment(load_experiment([Path("config.yaml")], overrides))


def published(folder):
    """The scores and estimates, without what depends on the clock, and the bytes of the models."""
    files = [path for part in ("tables", "runs", "games") for path in Path(folder, part).rglob("*")]
    files = [path for path in files if "metrics" not in path.parts]
    tables = {path: timeless(path, without=["still_there", *INFERRED]) for path in files if path.suffix == ".csv"}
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
        assert weights_sha256(model.policy.state_dict()) == run.stored.result().digest
        assert env.reset().shape == (1, *model.observation_space.shape)


@pytest.mark.parametrize("archive", ["format-1-study", "format-2-features"])
def test_changed_defaults_stop_the_command_with_the_lines_that_keep_the_runs(archive):
    unpack(archive, keep=False)
    before = files_of("results")
    with pytest.raises(seedbed.UserError, match="env_seeds: sb3 -> independent") as refusal:
        carry_out(plan())
    assert yaml.safe_load(str(refusal.value).split("\n\n")[1]) == KEEPING_LINES[archive]
    assert files_of("results") == before


def test_a_stored_game_opens():
    unpack("format-1-study")
    game = seedbed.load("results/finished").game("pennies")
    assert game.play(game.policy("matcher", "random"), game.policy("evader", "own.heads"), episodes=2)[0] in range(
        -7, 8
    )
    assert game.policy("matcher").act([0.0, 0.0]) in (0, 1) and len(game.payoff) == 6


@pytest.mark.parametrize("lost", [[], ["results/finished/.work"], ["results/.store"], ["results/finished"]])
def test_finished_results_train_nothing_and_keep_their_numbers(lost):
    unpack("format-1-study")
    before = published("results/finished")
    for folder in lost:
        shutil.rmtree(folder)
    assert not TRAINING & set(carry_out(plan()))
    assert published("results/finished") == before and not Path("results/finished/replaced").exists()


def test_status_reads_a_game_whose_store_is_gone_and_writes_nothing(capsys):
    unpack("format-1-study")
    shutil.rmtree("results/.store")
    before = files_of("results")
    status(build_parser().parse_args(["status", "--json"]))
    assert {row["state"] for row in json.loads(capsys.readouterr().out)} == {"finished"}
    assert files_of("results") == before


def test_format_2_opens_whole_trains_nothing_and_then_follows_its_data():
    unpack("format-2-features")
    before = published("results/finished")
    Path("results/finished/tables/agents.csv").write_text("mine")
    assert not TRAINING & set(carry_out(plan()))
    assert published("results/finished") == before
    assert [file.read_text() for file in Path("results/finished/replaced").rglob("*.*")] == ["mine"]
    results = seedbed.load("results/finished")
    assert results.record("slope", "many")["accepted_edits"] and not results.record("slope", "many")["warnings"]
    assert results.model("pong", "screens")[1].reset().shape == (1, 210, 160, 3)
    assert carry_out(plan()) == []

    Path("steep.csv").write_text("3\n3\n")
    done = carry_out(plan())
    assert "evaluate" in done and not TRAINING & set(done)
    Path("gentle.csv").write_text("0\n0\n")
    assert {run.name.env for run in JobGraph(plan()).to_train.values()} == {"slope"}


def test_data_edited_before_the_upgrade_stops_the_command_and_trains_again_with_yes():
    unpack("format-2-features")
    before = published("results/finished")
    Path("gentle.csv").write_text("0\n0\n")
    with pytest.raises(seedbed.UserError, match=r"slope/many: it did not record the content of gentle\.csv"):
        carry_out(plan())
    assert published("results/finished") == before
    upgrade(build_parser().parse_args(["upgrade", "--yes"]))
    due = {run.name.key for run in JobGraph(plan()).to_train.values()}
    assert due == {f"slope/{agent}/seed-{seed}" for agent in ("many", "random") for seed in (0, 1)}


def test_the_paused_runs_of_format_2_end_on_the_unbroken_weights(capsys):
    unpack("format-2-features")
    paused = [run for run in stored_runs(Path("results/.store")) if run.checkpoint_step() and not run.has_ended()]
    paused = [run for run in paused if Path("unbroken", run.fingerprint).exists()]
    headers = [peek_header(checkpoint_files(run.checkpoints)[0]) for run in paused]
    carry_out(plan(name="paused", steps="160"))
    output = capsys.readouterr().out

    assert {run.spec().env_id or run.spec().entry_point for run in paused} == {"ALE/Pong-v5", "hills.Slope", ROLE_VIEW}
    for run, header in zip(paused, headers, strict=True):
        result = run.result()
        assert f"{run.label()}: resumed at step {header['step']}" in output and result.segments > 1
        weights = load_from_zip_file(run.folder / "model.zip", load_data=False)[1]["policy"]
        unbroken = torch.load(Path("unbroken", run.fingerprint, "policy.pth"))
        # Another processor or library gives other last bits.
        is_like_here = (header["versions"] | {"seedbed": seedbed.__version__}, header["hardware"]) == (
            result.versions,
            result.hardware,
        )
        assert result.exact or not is_like_here, result.warnings
        torch.testing.assert_close(weights, unbroken, rtol=0, atol=0 if result.exact else 0.05)


def after_a_kill_at(kill_at):
    """Migrates in a fork that dies before its write of that number. Gives whether it did."""
    if (child := os.fork()) == 0:
        writes = itertools.count()

        def dying(replace):
            return lambda *paths, **keys: os._exit(1) if next(writes) == kill_at else replace(*paths, **keys)

        os.replace, os.unlink, os.rename = map(dying, (os.replace, os.unlink, os.rename))
        runs.in_new_process = lambda work: work()
        try:
            with writing_to(plan()):
                os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(2)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.mark.parametrize("archive", ["format-1-study", "format-2-features"])
def test_a_migration_that_is_killed_again_and_again_loses_nothing(archive):
    unpack(archive)
    before, draw = published("results/finished"), random.Random(archive)
    # A step that was cut short starts over, so the kills come ever later.
    codes = []
    while 0 not in codes:
        codes.append(after_a_kill_at(draw.randrange(10 * len(codes), 10 * len(codes) + 40)))
        assert codes[-1] != 2
    assert len(codes) > 3
    assert not TRAINING & set(carry_out(plan()))
    assert published("results/finished") == before and not Path("results/finished/replaced").exists()


def test_clean_knows_what_the_stored_experiments_use():
    unpack("format-1-study")
    migrate_store(Path("results/.store"))
    stored = {path.parent.name for path in Path("results/.store").glob("*/spec.json")}
    assert len(stored) == 18 and stored <= store_usage(Path("results/.store")).fingerprints


@pytest.mark.snakemake
@pytest.mark.slow
def test_paused_runs_and_a_paused_game_go_on_under_the_fingerprints_that_they_had():
    project = Project("project")
    unpack("format-1-study", project.folder)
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
    unpack("format-1-study", project.folder)
    output = project.run("seedbed", "verify", "--env", "swing", "--agent", "fast-ppo", ok=False)
    assert "DIFFERS" in output and numbers_after("fast engine changed", output)[:2] == [1, 3]


def test_a_newer_format_is_refused_in_words():
    unpack("format-1")
    Path("results/old/format.json").write_text('{"format": 99}')
    with pytest.raises(seedbed.UserError, match=r"has format 99.*Upgrade Seedbed"):
        carry_out(plan())
    run = plan().trained[0].stored
    path = run.folder / "result.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    with pytest.raises(seedbed.UserError, match=r"has format 99.*Upgrade Seedbed"):
        run.result()
