import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from event_files import scalar, series, write
from helpers import TINY, Project, report_on
from seedbed.config.experiment import expand
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from texts import numbers_after

REWARD = "eval/mean_reward"


def seedbed_command(*words):
    return subprocess.run(["seedbed", *map(str, words)], capture_output=True, text=True)


def imported(*entries):
    return plan_experiment(expand({"name": "x", "imports": list(entries)}))


def test_wildcards_name_the_runs_and_equal_wildcards_are_one_run():
    for folder in ("big_net_env_Pong-v5_seed_1/a", "big_net_env_Pong-v5_seed_1/b", "small_env_Pong-v5_seed_20/a"):
        write(f"old/{folder}/1", series([1]))
    runs = imported({"path": "old/{agent}_env_{env}_seed_{seed}/*"}).runs
    assert [(run.name.agent, run.name.env, run.name.seed, len(run.source.files)) for run in runs] == [
        ("big_net", "Pong-v5", 1, 2),
        ("small", "Pong-v5", 20, 1),
    ]
    with pytest.raises(UserError, match="can be split in two ways"):
        imported({"path": "old/{agent}_{env}_seed_{seed}"})
    assert [run.name.env for run in imported({"path": r"old/{agent}_{env,[^_]{4}-v\d}_seed_{seed}"}).runs] == [
        "Pong-v5"
    ] * 2
    with pytest.raises(UserError, match=r"nothing matches old/\{agent\}-run.*which holds: big_net_env"):
        imported({"path": "old/{agent}-run", "env": "a"})
    with pytest.raises(UserError, match="which env"):
        imported({"path": "old/{agent}"})


def test_a_zoo_folder_takes_its_seed_from_args():
    for folder in ("logs/ppo/ALE-Pong-v5_1", "logs/a2c/Hopper-v5_3"):
        Path(folder).mkdir(parents=True)
        Path(folder, "0.monitor.csv").write_text("r,l,t\n1,1,1\n")
    Path("logs/ppo/ALE-Pong-v5_1/ALE-Pong-v5").mkdir()
    arguments = "!!python/object/apply:collections.OrderedDict\n"
    arguments += "- - - algo\n    - ppo\n  - - env\n    - ALE/Pong-v5\n  - - seed\n    - 4711\n"
    Path("logs/ppo/ALE-Pong-v5_1/ALE-Pong-v5/args.yml").write_text(arguments)
    plan = imported({"zoo": "logs"})
    assert [(run.name.env, run.name.agent, run.name.seed) for run in plan.runs] == [
        ("ALE/Pong-v5", "ppo", 4711),
        ("Hopper-v5", "a2c", 3),
    ]
    assert "counter stands in" in plan.study.warnings[0]


def test_repeats_gaps_and_short_seeds_are_aggregated_honestly():
    write("logs/0/1", [scalar(REWARD, step, value) for step, value in enumerate([1, np.nan, 2, np.inf, 3])])
    write("logs/1/1", [scalar(REWARD, step, value) for step, value in ((0, 2), (0, 4), (0, 9), (1, 6), (2, 8))])
    results, findings = report_on({"imports": [{"path": "logs/{seed}", "env": "e", "agent": "a"}]})
    assert results.run_table("e", "a", 0)["value"].astype(str).fillna("nan").tolist() == [
        "1.0",
        "nan",
        "2.0",
        "inf",
        "3.0",
    ]
    assert results.run_table("e", "a", 1, "progress")[REWARD].tolist() == [2, 4, 9, 6, 8]
    assert results.curves["n"].tolist() == [2, 1, 2, 0, 1]
    np.testing.assert_array_equal(results.curves["mean"], [3, 6, 5, np.nan, 3])
    assert findings.curves["e"][REWARD]["a"].shown()[0].tolist() == [0, 1, 2]
    assert any("seed 1 at 2" in text for text in findings.warnings) and any(
        "2 values of" in text for text in findings.warnings
    )


@pytest.mark.snakemake
def test_imported_and_trained_agents_share_tables_and_a_growing_source_is_read_again():
    entry = {
        "path": "old/{agent}/{seed}",
        "env": "CartPole-v1",
        "tags": {"charts/*_return": "eval/*_reward"},
        "score": {"tag": REWARD, "last": 2},
    }
    project = Project(".", TINY | {"imports": [entry, {"scores": "paper.csv"}]})
    Path("paper.csv").write_text("env,agent,seed,score\nCartPole-v1,paper,0,123.5\n")
    write("old/theirs/0/1", series([10, 20, 30], ["charts/mean_return"]))
    for attempt in (1, 2):
        write(f"old/unclear/0/{attempt}", series([10, 20], ["charts/mean_return"]), started=attempt * 100)
    output = project.snakemake(ok=False)
    assert "config.yaml: imports.0: unclear on CartPole-v1, seed 0: the step counter starts again" in output
    assert "Traceback" not in output and (project.results / "runs/CartPole-v1/theirs/seed-0/scalars.csv").exists()

    project.configure(imports=[entry | {"on_restart": "offset"}, {"scores": "paper.csv"}]).snakemake()
    assert project.table("scores").set_index("agent")["score"].drop("ppo").to_dict() == {
        "theirs": 25,
        "unclear": 15,
        "paper": 123.5,
    }
    assert project.table("curves")["agent"].unique().tolist() == ["ppo", "theirs", "unclear"]
    assert numbers_after("theirs ended at step", (project.results / "report.html").read_text())[:2] == [30, 192]
    write("old/theirs/0/2", series([40], ["charts/mean_return"]), started=2000)
    project.tables()
    assert project.table("scores").set_index("agent").at["theirs", "score"] == 35


def test_merge_keeps_wall_times_and_what_is_no_scalar_and_is_not_read_again():
    from torch.utils.tensorboard import SummaryWriter

    for suffix, steps in ((".a", range(10)), (".b", range(6, 8))):
        with SummaryWriter("run", filename_suffix=suffix) as writer:
            for step in steps:
                writer.add_scalar("r", step, step, walltime=2e9 + step)
                writer.add_histogram("weights", np.arange(5.0), step)
                writer.add_image("view", np.zeros((3, 4, 4)), step)
                writer.add_text("note", f"{suffix}{step}", step)
    sources = {path: path.read_bytes() for path in Path("run").iterdir()}
    for output in ("run", "run", "run/merged"):
        assert seedbed_command("merge", "run", "-o", output).returncode == 0
    events = EventAccumulator(
        "run/merged", dict.fromkeys(["histograms", "images", "tensors"], 0), purge_orphaned_data=False
    ).Reload()
    assert [(each.step, each.wall_time) for each in events.Scalars("r")] == [(step, 2e9 + step) for step in range(8)]
    assert (
        [each.step for each in events.Histograms("weights")]
        == [each.step for each in events.Images("view")]
        == list(range(8))
    )
    assert [each.tensor_proto.string_val[0] for each in events.Tensors("note/text_summary")][5:] == [
        b".a5",
        b".b6",
        b".b7",
    ]
    assert all(path.read_bytes() == content for path, content in sources.items())
    for _ in range(2):
        assert seedbed_command("export", ".", "-o", "all.csv", "--tags", "r*").returncode == 0
        assert pd.read_csv("all.csv")[["run", "step"]].to_numpy().tolist() == [["run", step] for step in range(8)]
    results, _ = report_on({"imports": [{"path": "all.csv", "run": "{agent}", "env": "e", "score": {"tag": "r"}}]})
    assert results.scores[["agent", "score"]].to_numpy().tolist() == [["run", 7]]


def test_a_value_that_equals_the_threshold_meets_it():
    write("logs/1", [scalar("eval/is_success", step, value) for step, value in ((10, 0.85), (20, 0.9))])
    envs = {"e": {"threshold": {"tag": "eval/is_success", "value": 0.9}}}
    results, _ = report_on({"envs": envs, "imports": [{"path": "logs", "env": "e", "agent": "a"}]})
    assert results.scores[["reached", "steps_to_threshold"]].to_numpy().tolist() == [[True, 20]]
    assert results.thresholds[["median_steps", "median_seconds"]].to_numpy().tolist() == [[20, 1]]


def test_export_never_overwrites_a_source():
    Path("progress.csv").write_text("step,a\n1,2\n")
    ran = seedbed_command("export", ".", "-o", "progress.csv")
    assert (ran.returncode, Path("progress.csv").read_text()) == (1, "step,a\n1,2\n")
    assert "one of the logs" in ran.stderr


@pytest.mark.parametrize("mode", ["", "latest", "longest", "offset"])
def test_real_logs_merge_as_an_independent_reader_found(real_logs, mode):
    ran = seedbed_command("export", real_logs, "-o", "all.csv", *(["--on-restart", mode] if mode else []))
    assert (ran.returncode, ran.stderr.count("the step counter starts again")) == ((0, 0) if mode else (1, 9))
    found = (
        pd.read_csv("all.csv")
        .groupby(["run", "tag"])
        .agg(points=("step", "size"), first_step=("step", "first"), last_step=("step", "last"), sum=("value", "sum"))
    )
    expected = (
        pd.read_csv(real_logs / "expected.csv", keep_default_na=False)
        .query("on_restart == @mode")
        .set_index(["run", "tag"])
    )
    found = found[found.index.get_level_values("run").isin(expected.index.get_level_values("run"))]
    pd.testing.assert_frame_equal(found, expected[found.columns].sort_index(), rtol=1e-6)


def test_real_csv_logs_equal_their_event_files(real_logs):
    for csv, events in (
        ("sb3-progress-csv/progress.csv", "sb3-progress-csv"),
        (
            "mlagents-tf1/latenight_def_1_defensive_bumper_learning.csv",
            "mlagents-tf1/latenight_def_1_defensive_bumper_learning",
        ),
    ):
        tables = []
        for source in (csv, events):
            seedbed_command("export", real_logs / source, "-o", "out.csv")
            tables.append(pd.read_csv("out.csv"))
        both = tables[0].merge(tables[1], on=["tag", "step"])
        assert len(both) > 20
        np.testing.assert_allclose(both["value_x"], both["value_y"], rtol=1e-5, atol=1e-7)


def test_real_logs_become_a_figure_from_a_short_config(real_logs):
    path = f"{real_logs}/torch-seeds/3.Rainbow_DQN/runs/DQN/{{agent}}_env_{{env}}_number_1_seed_{{seed}}"
    results, findings = report_on(
        {"imports": [{"path": path, "tags": {"step_rewards_*": REWARD}}, {"zoo": f"{real_logs}/sb3-zoo-monitor"}]}
    )
    assert [band.runs for band in findings.curves["LunarLander-v2"][REWARD].values()] == [3] * 6
    assert results.scores.query("env == 'CartPole-v1'")["score"].tolist() == pytest.approx(
        [
            np.load(real_logs / f"sb3-zoo-monitor/{algo}/CartPole-v1_1/evaluations.npz")["results"][-1].mean()
            for algo in ("a2c", "dqn", "ppo")
        ]
    )
