"""Logs in the forms that other RL libraries write."""

import gzip
import json
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

from event_files import series, write
from helpers import ROOT, report_on
from seedbed.cli.logs import export as export_command
from seedbed.cli.main import build_parser
from seedbed.errors import UserError
from seedbed.importers.tabular import text_files
from seedbed.reporting.figures.canvas import Canvas
from seedbed.reporting.figures.curves import learning_curve
from seedbed.reporting.html.charts import charts

CASES = ROOT / "tests/data/logs"
REWARD = "eval/mean_reward"


def export(path, *flags):
    """The points by run and tag."""
    assert export_command(build_parser().parse_args(["export", str(path), "-o", "out/all.csv", *flags])) == 0
    found = {}
    for row in pd.read_csv("out/all.csv", dtype={"run": str}).itertuples():
        found.setdefault(row.run, {}).setdefault(row.tag, []).append((row.step, row.value))
    return found


def save(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content if isinstance(content, str) else json.dumps(content))


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def case(name):
    shutil.copytree(CASES / name, ".", dirs_exist_ok=True)
    return report_on(yaml.safe_load(Path("config.yaml").read_text()))


def imported(path, **keys):
    return report_on({"imports": [{"path": str(path), "env": "toy", "agent": "a"} | keys]})


def scores(results):
    return results.scores[["env", "agent", "seed", "score"]].to_numpy().tolist()


def test_env_steps_go_before_epochs_and_the_choice_is_reported(capsys):
    found = export(CASES / "epoch-as-env-steps")
    returns = [(4000 * n, 10.5 * n) for n in range(1, 6)]
    assert found["rlkit"]["evaluation/Average Returns"] == found["spinup/ppo_s0"]["AverageEpRet"] == returns
    assert "The steps of spinup/ppo_s0 are from the column TotalEnvInteracts (not Epoch)." in capsys.readouterr().out

    results, findings = imported(CASES / "epoch-as-env-steps/rlkit")
    assert results.scores[["score", "score_source", "steps"]].to_numpy().tolist() == [
        [52.5, "evaluation/Average Returns", 20000]
    ]
    assert findings.curves["toy"][REWARD]["a"].x.tolist() == [4000, 8000, 12000, 16000, 20000]
    assert findings.step_columns == ["The steps of a are from the column exploration/num steps total (not Epoch)."]
    record = json.loads(Path("results/imported/runs/toy/a/seed-0/run.json").read_text())
    assert record["step_column"] == "exploration/num steps total"


def test_frames_go_before_the_log_calls_of_wandb():
    assert export(CASES / "wandb-step")["history"]["reward_mean"] == [(6000, 1.5), (12000, 3), (18000, 4.5)]


@pytest.mark.parametrize("folder", ["fixed", "varied"])
def test_an_episodes_length_is_no_step(folder):
    path = CASES / f"steps-is-episode-length/{folder}/log.csv"
    assert export(path)["log"]["reward"] == [(n, 10 * n) for n in range(1, 7)]
    results, findings = imported(path)
    assert scores(results) == [["toy", "a", 0, 60]] and results.scores["steps"].isna().all()
    assert Canvas(findings).draw(learning_curve, "toy", "reward").axes[0].get_xlabel() == "Episode"


@pytest.mark.parametrize("name", ["long", "by_step"])
def test_a_seed_column_splits_a_table(name):
    found = export(CASES / f"seed-column/{name}.csv")
    assert found == {f"{name}/{seed}": {"reward": [(1000 * n, 10 * n + seed) for n in range(4)]} for seed in (1, 2, 3)}
    assert scores(imported(CASES / f"seed-column/{name}.csv")[0]) == [["toy", "a", n, 30 + n] for n in (1, 2, 3)]


def test_a_wandb_panel_has_a_column_for_each_run():
    path = CASES / "wandb-wide/wandb_export.csv"
    with pytest.raises(UserError, match=r'`columns: "\{agent\}_seed\{seed\} - \{tag\}"`'):
        imported(path)
    results, findings = imported(path, columns="{agent}_seed{seed} - {tag}")
    assert scores(results) == [["toy", "ppo", 1, 4], ["toy", "ppo", 2, 5]]
    assert list(findings.curves["toy"]) == ["return"]
    assert export(path, "--columns", "{agent}_seed{seed} - {tag}")["wandb_export/ppo/2"] == {
        "return": [(100, 3), (200, 4), (300, 5)]
    }


def test_rllibs_addresses_and_lists_are_left_out():
    found = export(CASES / "rllib-node-ip")["trial"]
    assert found["episode_reward_mean"] == [(4000, 10), (8000, 20), (12000, 30)]
    assert set(found) == {"episode_reward_mean", "done", "training_iteration", "timestamp"}


def test_json_lines_are_read():
    expected = {"train_return": [(500, 10), (1000, 20), (1500, 30)]}
    assert export(CASES / "json-logs") == {"run": expected}
    assert export(CASES / "json-logs/run/metrics.jsonl") == {"metrics": expected}


def test_a_monitor_file_that_was_appended_to_is_read_in_the_order_written():
    results, _ = case("monitor-appended")
    returns = results.run_table("toy", "ppo", 0, "episodes")["return"]
    assert scores(results) == [["toy", "ppo", 0, 200]] and returns.is_monotonic_increasing


def test_a_zoo_folder_that_continues_another_is_the_same_run():
    results, _ = case("zoo-continuation")
    assert scores(results) == [["Toy-v0", "ppo", 1234, 200]]
    episodes = results.run_table("Toy-v0", "ppo", 1234, "episodes")
    assert episodes["step"].tolist() == list(range(50, 50 * len(episodes) + 1, 50)) and episodes["return"][0] == 10


def test_monitor_files_are_read_beside_a_progress_file():
    found = export(CASES / "baselines-monitor-hidden")["run"]
    assert found["episode/return"] == [(10, 10), (20, 20), (30, 30), (40, 40)]
    assert found["mean 100 episode reward"] == [(20, 15), (40, 25)]
    results, findings = imported(CASES / "baselines-monitor-hidden/run")
    assert scores(results) == [["toy", "a", 0, 25]] and "% time spent exploring" in findings.curves["toy"]


def rllib(n):
    runners = {"episode_return_mean": n, "hist_stats": {"episode_lengths": [1, 2]}}
    settings = {"env": "Toy", "seed": None, "num_steps": 5}
    return {
        "env_runners": runners,
        "num_env_steps_sampled_lifetime": 100 * n,
        "training_iteration": n,
        "config": settings,
    }


NUMPY = {"py/object": "numpy.float64", "dtype": "float64"}
TIMES = ["2024-05-01T10:00:00.5", "2024-05-01T10:00:07"]
# Each has the returns 1 and 2 at the env steps 100 and 200.
LIBRARIES = {
    "garage": {"progress.csv": "Evaluation/Iteration,TotalEnvSteps,Evaluation/AverageReturn\n0,100,1\n1,200,2\n"},
    "rlkit": {
        "progress.csv": "eval/num steps total,expl/num steps total,expl/Average Returns,eval/Average Returns,epoch\n"
        "5,100,7,1,0\n10,200,7,2,1\n"
    },
    "spinup": {
        "progress.txt": "Epoch\tAverageEpRet\tAverageTestEpRet\tTotalEnvInteracts\n1\t7\t1\t100\n2\t7\t2\t200\n"
    },
    "ppo1": {"progress.csv": "EpisodesSoFar,EpRewMean,TimestepsSoFar\n3,1,100\n9,2,200\n"},
    "ppo2": {"progress.csv": "misc/serial_timesteps,eprewmean,misc/total_timesteps\n25,1,100\n50,2,200\n"},
    "rllib": {"result.json": lines(rllib(1), rllib(2)), "params.json": {"lr": 1}},
    "dreamer": {
        "metrics.jsonl": lines(
            {"step": 100, "eval_return": 1}, {"step": 150, "fps": 3}, {"step": 200, "eval_return": 2}
        )
    },
    "sacred": {"metrics.json": {"test_return_mean": {"steps": [100, 200], "values": [1, 2], "timestamps": TIMES}}},
    "pymarl": {
        "metrics.json": {},
        "info.json": {
            "test_return_mean": [NUMPY | {"value": 1}, NUMPY | {"value": 2}],
            "test_return_mean_T": [100, 200],
        },
    },
    "wandb": {"history.csv": ",_step,global_step,charts/episodic_return,_runtime\n0,0,100,2,5\n1,1,200,2,6\n"},
    "mlflow": {
        "metrics/eval/return": "1700000000000 1.0 1\n1700000005000 2.0 2\n",
        "metrics/timesteps_total": "1700000000000 100 1\n1700000005000 200 2\n17000000",
    },
    "drq": {
        "train.csv": "episode,episode_reward,step\n1,7,90\n2,7,180\n",
        "eval.csv": "episode_reward,step\n1,100\n2,200\n",
    },
    "published drq": {"a.csv": "episode,episode_reward,step,true_step\n16,1,-20,0.0001\n32,2,-40,0.0002\n"},
    "columns": {
        "a.jsonl": lines({"step": 100, "reward": "1"}, {"step": 200, "reward": "2", "note": "x"}),
        "info.json": {},
    },
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_librarys_folder_gives_its_steps_and_its_score_with_no_options(library):
    for name, content in LIBRARIES[library].items():
        save(f"run/{name}", content)
    results, _ = imported("run")
    [[score, source, steps]] = results.scores[["score", "score_source", "steps"]].to_numpy()
    table = results.run_table("toy", "a", 0)
    assert (score, steps) == (2, 200)
    assert table[table["tag"] == source.removesuffix(" (last 100)")]["step"].tolist() == [100, 200]


def test_notes_and_settings_do_not_hide_a_log():
    save("run/progress.txt", "Things to do")
    save("run/result.json", {"steps": 5, "best": 3})
    write("run/tb/1", series([1, 2], [REWARD]))
    assert scores(imported("run")[0]) == [["toy", "a", 0, 2]]


def test_mlflows_parameters_name_its_runs_and_deleted_runs_stay_out():
    for folder, seed, stage in (("a1", 3, "active"), ("b2", 4, "active"), ("c3", 4, "deleted")):
        save(f"mlruns/1/{folder}/metrics/reward", f"1700000000000 0 0\n1700000001000 {seed} 50\n")
        save(f"mlruns/1/{folder}/meta.yaml", f"lifecycle_stage: {stage}\n")
        for name, value in (("env_id", "Toy"), ("algo", "sac"), ("seed", str(seed)), ("lr", "0.1")):
            save(f"mlruns/1/{folder}/params/{name}", value)
    results, _ = report_on({"imports": [{"path": "mlruns/1/*"}]})
    assert scores(results) == [["Toy", "sac", 3, 3], ["Toy", "sac", 4, 4]]
    assert export("mlruns") == {"1/a1": {"reward": [(0, 0), (50, 3)]}, "1/b2": {"reward": [(0, 0), (50, 4)]}}


def test_tianshous_table_has_a_column_for_each_seed():
    header = "env_step,rew,rew:shaded,rew:seed_3_0226-2054/test_rew.csv,rew:seed_11_0227/test_rew.csv\n"
    save("Ant/ppo/test_rew_2seeds.csv", header + "0,2,1,1,3\n500,6,1,5,7\n")
    results, _ = report_on({"imports": [{"path": "{env}/{agent}/test_rew_*.csv"}]})
    assert scores(results) == [["Ant", "ppo", 3, 5], ["Ant", "ppo", 11, 7]]


def test_dreamers_published_curves_name_their_runs():
    runs = [{"task": "pong", "method": "v3", "seed": seed, "xs": [1e4, 2e4], "ys": [-21, seed]} for seed in (0, 1)]
    Path("atari.json.gz").write_bytes(gzip.compress(json.dumps(runs).encode()))
    results, _ = report_on({"imports": [{"path": "atari.json.gz"}]})
    assert scores(results) == [["pong", "v3", 0, 0], ["pong", "v3", 1, 1]]


def test_a_long_table_splits_by_the_usual_columns_or_by_those_named():
    rows = [
        f"{env},{agent},{seed},{step},{seed + step}"
        for step in (0, 5)
        for env in "XY"
        for agent in "ab"
        for seed in (1, 2)
    ]
    expected = [[env, agent, seed, seed + 5] for env in "XY" for agent in "ab" for seed in (1, 2)]
    save("a.csv", "\n".join(["Task,Algorithm,seed,step,reward", *rows]))
    assert scores(report_on({"imports": [{"path": "a.csv"}]})[0]) == expected
    assert export("a.csv")["a/Y/b/2"] == {"reward": [(0, 2), (5, 7)]}
    save("a.csv", "\n".join(["level,variant,trial,step,reward", *rows]))
    split = {"env": "level", "agent": "variant", "seed": "trial"}
    assert scores(report_on({"imports": [{"path": "a.csv", "split": split}]})[0]) == expected
    with pytest.raises(UserError, match=r"has no column levl, which `split\.env` names\. Did you mean level"):
        report_on({"imports": [{"path": "a.csv", "split": split | {"env": "levl"}}]})


def test_a_total_is_no_run_and_names_that_look_alike_are_pointed_out(capsys):
    save("a.csv", "env,step,reward\nZoe\u0308,1,1\nZoë,2,2\nZOË,1,3\nTotal,4,6\n")
    assert export("a.csv") == {"a/Zoë": {"reward": [(1, 1), (2, 2)]}, "a/ZOË": {"reward": [(1, 3)]}}
    said = capsys.readouterr().err
    assert said.count("has Zoë, ZOË, which count as unlike names") == 1 and "left out line 5" in said


def test_a_row_without_a_name_is_skipped_but_an_only_run_needs_no_seed():
    save("a.csv", "agent,seed,step,r\na,1,1,1\na,2,1,2\na,,2,9\na,1,2,3\nold,,1,4\n")
    assert export("a.csv") == {"a/a/1": {"r": [(1, 1), (2, 3)]}, "a/a/2": {"r": [(1, 2)]}, "a/old/0": {"r": [(1, 4)]}}
    save("merged-cells.csv", "agent,step,r\na,1,1\n,2,2\nb,1,3\n,2,4\n")
    with pytest.raises(UserError, match="line 3, column agent: is empty"):
        imported("merged-cells.csv")


def test_the_seeds_of_episodes_and_the_tasks_of_a_curriculum_split_nothing():
    save("a.csv", "step,reward,seed,task,env\n10,1,501,easy,0\n20,2,77,easy,1\n30,3,9,hard,0\n")
    assert scores(imported("a.csv")[0]) == [["toy", "a", 0, 3]]


def test_runs_that_only_a_run_column_tells_apart_are_never_pooled_unasked():
    save("a.csv", "run_id,step,reward\nx,1,1\nx,2,2\ny,1,3\ny,2,4\n")
    with pytest.raises(UserError, match=r"holds several runs \(x, y\).*split: \{seed: run_id\}"):
        imported("a.csv")
    assert scores(imported("a.csv", split={"seed": "run_id"})[0]) == [["toy", "a", "x", 2], ["toy", "a", "y", 4]]


def test_a_counter_never_shares_an_axis_with_env_steps_unless_it_is_converted():
    save("rllab/progress.csv", "Iteration,eval/return\n1,5\n2,6\n")
    write("ours/1", series([1000, 2000], [REWARD]))
    entries = [{"path": name, "env": "toy", "agent": name} for name in ("ours", "rllab")]
    config = {"envs": {"toy": {"threshold": 5}}, "imports": entries}
    results, findings = report_on(config, draw=True)
    assert {(chart.tag, chart.x_name, *(each.agent for each in chart.traces)) for chart in charts(findings)} == {
        (REWARD, "Env steps", "ours"),
        (f"{REWARD} (by iteration)", "Iteration", "rllab"),
        ("eval/return", "Iteration", "rllab"),
    }
    assert results.scores["steps_to_threshold"].isna().tolist() == [False, True]
    assert any("rllab on toy counts iterations" in text for text in findings.warnings)

    entries[1]["steps_per"] = 1000
    results, findings = report_on(config)
    assert [band.x.tolist() for band in findings.curves["toy"][REWARD].values()] == [[1000, 2000]] * 2
    assert results.scores["steps_to_threshold"].tolist() == [1000, 1000]


def test_log_calls_are_a_counter():
    save("a.csv", "_step,reward\n0,1\n1,2\n2,3\n")
    assert imported("a.csv")[1].curves["toy"]["reward"]["a"].counter == "Log call"


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{"step": 1, "r": 1.5}\r\n\r\n{"r": 2, "step": 2, "x": null}',
        '[\n {"step": 1, "r": 1.5},\n {"step": 2, "r": 2}\n]',
        '{"step": 1, "r": 1.5}\n{"step": 2, "r": 2}\n{"step": 3, "r"',
        '{"step": "1", "r": "1,5"}\n{"step": 2.0, "r": "2"}\n',
    ],
)
def test_json_lines_as_they_were_saved_give_the_clean_result(text):
    save("a.jsonl", text)
    assert export("a.jsonl") == {"a": {"r": [(1, 1.5), (2, 2)]}}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("notes.log", "The run went well.\n", "found no header"),
        ("model.pt", "PK\x03\x04\0\0\x08", "is not a text file"),
        ("events.out.tfevents.1", "version 1 of a pointer to a large file\n", "is no event file"),
        ("events.out.tfevents.1", "", "no (points|scalars)"),
        ("progress.csv", "step,reward\n", "no (points|scalars)"),
        ("a.json", '{"Pong": [1, 2], "Qbert": [1]}', "import it with `scores:`"),
        ("a.json", "{'step': [1], 'r': [2]}", "line 1, column 2: is not valid JSON"),
        ("a.jsonl", '{"step": 1, "a": ' + '{"a": ' * 40 + "1" + "}" * 41, "nested over 32 levels"),
        ("a.json", "[" * 100_000, "nested over 32 levels"),
        ("a.jsonl", lines(*({"step": n, f"c{n}": 1} for n in range(10_001))), "over 10,000 columns"),
    ],
    ids=lambda value: value[:24],
)
def test_a_file_without_points_is_never_a_success_or_a_damaged_event_file(name, content, cause, capsys):
    save(name, content)
    with pytest.raises(UserError, match=cause):
        imported(name)
    with pytest.raises(UserError) as raised:
        export(name)
    print(raised.value, file=sys.stderr)
    said = capsys.readouterr().err
    assert name in said and "checksum" not in said and not Path("out/all.csv").exists()


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_a_file_past_the_limit_of_size_is_refused(name, monkeypatch):
    monkeypatch.setattr(text_files, "MAX_BYTES", 1000)
    content = b"step,r\n" + b"1,1\n" * 1000
    Path(name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    with pytest.raises(UserError, match=r"holds over .* GB"):
        imported(name)
