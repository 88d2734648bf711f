"""Each library's return and axis are known, in the layout that it writes."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from event_files import scalar, series, write
from helpers import ROOT, report_on
from seedbed.errors import UserError
from seedbed.importers.discovery import find_runs, run_files
from seedbed.importers.options import ReadOptions
from seedbed.importers.sources import read_logs
from seedbed.logs.libraries import LIBRARIES
from seedbed.logs.merge import merge_logs
from seedbed.metrics import EPISODE_TAG, RETURN_TAG, ROLLOUT_TAG
from seedbed.runners.command.logs import ScriptLogs
from seedbed.runners.command.spec import CommandSpec
from seedbed.store.run import RunOptions, StoredRun


def case(name, **keys):
    shutil.copytree(ROOT / "tests/data/logs" / name, ".", dirs_exist_ok=True)
    config = yaml.safe_load(Path("config.yaml").read_text())
    config["imports"][0] |= keys
    return report_on(config)


def imported(path, **keys):
    return report_on({"imports": [{"path": path, "env": "toy", "agent": "a"} | keys]})


def scores(results):
    return {(row.agent, row.seed): row.score for row in results.scores.itertuples()}


def curve(findings, tag, agent):
    band = findings.curves["toy"][tag][agent]
    return band.counter, band.x.tolist()


def save(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def test_cleanrls_final_episodes_count_by_their_mean():
    results, findings = case("cleanrl-final-episodes")
    assert results.scores.groupby("agent")["score"].mean().to_dict() == {"steady": 91, "lucky": 29}
    assert not any("eval" in tag for tag in findings.curves["Toy-v0"])


def test_rsl_rls_iterations_are_env_steps_only_once_converted():
    results, findings = case("rsl-rl-iterations")
    bands = findings.curves["walk"]["Train/mean_reward"].values()
    assert [(band.counter, len(band.x)) for band in bands] == [("Iteration", 20)] * 2
    assert results.scores["steps"].isna().all()
    assert case("rsl-rl-iterations", steps_per=1200)[0].scores["steps"].tolist() == [22800, 22800]


def test_the_returns_of_four_libraries_need_no_key():
    assert list(scores(case("unknown-returns")[0]).values()) == [5] * 4


def test_tensorboards_downloads_that_are_named_by_their_runs_are_one_curve():
    results, findings = case("tensorboard-download")
    assert scores(results) == {("ppo", 1): 5, ("ppo", 2): 10}
    assert list(findings.curves["toy"]) == ["return"]
    _, findings = case("tensorboard-download", tags={"return": RETURN_TAG})
    assert curve(findings, RETURN_TAG, "ppo") == (None, [100, 200, 300, 400, 500])


def test_sample_factorys_hidden_folder_is_read():
    assert scores(case("sample-factory-folder")[0]) == {("first", 0): 5}


def test_seeds_back_to_back_are_split_where_the_import_says_so():
    with pytest.raises(UserError, match="`on_restart: seeds`"):
        case("seeds-back-to-back")
    expected = {(agent, seed): first + seed for agent, first in (("A", 4), ("B", 8)) for seed in range(3)}
    assert scores(case("seeds-back-to-back", on_restart="seeds")[0]) == expected


def test_event_files_that_are_seeds_do_not_take_the_number_of_another_seed():
    for name, value in (("0/a", 1), ("0/b", 2), ("1/a", 3)):
        write(f"logs/{name}", series([100, 200], [RETURN_TAG], value), started=1000.0 * value)
    results, _ = imported("logs/{seed}", on_restart="seeds")
    assert {str(seed): score for (_, seed), score in scores(results).items()} == {"0-0": 1, "0-1": 2, "1": 3}


def test_csvs_without_a_header_are_read_and_their_steps_are_no_env_steps():
    results, findings = case("headerless-csv")
    assert scores(results) == {("d3rlpy", 0): 4, ("torchrl", 0): 4}
    for agent in ("d3rlpy", "torchrl"):
        assert results.run_table("toy", agent, 0)["value"].tolist() == [1.5, 2.5, 4]
    assert curve(findings, "metrics/environment", "d3rlpy") == ("Update", [1000, 2000, 3000])
    assert curve(findings, "eval_reward", "torchrl") == ("Log call", [0, 1, 2])
    shutil.rmtree("results")
    assert sorted(find_runs(Path("."))) == ["d3rlpy", "torchrl/scalars"]


def test_marl_evals_json_has_a_run_for_each_seed():
    results, findings = case("marl-eval-json")
    assert scores(results) == {("ippo", 0): 3, ("ippo", 1): 4}
    assert curve(findings, RETURN_TAG, "ippo") == (None, [100, 200, 300])


def events(*tags, steps=(100, 200)):
    """The first tag has the values 1 and 2."""
    return [scalar(tag, step, value if tag == tags[0] else 7) for value, step in enumerate(steps, 1) for tag in tags]


def marl_eval(**metrics):
    steps = {f"step_{n}": {"step_count": 100 * n} | {key: [n] for key in metrics} for n in (2, 1)}
    return json.dumps({"suite": {"task": {"algo": {"seed_0": steps}}}})


SACRED = {"steps": [100, 200], "values": [1, 2]}
STEPS = (None, [100, 200])
# The files of a run, the tag of ours that its return stands in for, and that curve's axis.
LAYOUTS = {
    "DrQ-v2": ({"tb/1": events("eval/episode_reward", "eval/step", "train/episode_reward")}, RETURN_TAG, STEPS),
    "TorchRL": (
        {"x/scalars/eval/reward.csv": "100,1.0\n200,2.0\n", "x/scalars/train/q_loss.csv": "50,nan\n200,1e-05\n"},
        RETURN_TAG,
        STEPS,
    ),
    "DreamerV3": (
        {"metrics.jsonl": '{"step": 100, "episode/score": 2}\n{"step": 200, "episode/score": 2}\n'},
        EPISODE_TAG,
        STEPS,
    ),
    "EPyMARL": (
        {"sacred/1/metrics.json": json.dumps({"test_total_return_mean": SACRED}), "sacred/1/run.json": "{}"},
        RETURN_TAG,
        STEPS,
    ),
    "MAPPO": (
        {
            "1": [],
            "average_episode_rewards/average_episode_rewards/1": events("average_episode_rewards"),
            "agent0/loss/agent0/loss/1": events("agent0/loss"),
        },
        ROLLOUT_TAG,
        STEPS,
    ),
    "rsl_rl": ({"1": events("Train/mean_reward", steps=(0, 1))}, ROLLOUT_TAG, ("Iteration", [0, 1])),
    "skrl": ({"1": events("Reward / Total reward (mean)")}, ROLLOUT_TAG, ("Vector step", [100, 200])),
    "rl_games": ({"summaries/1": events("rewards/step") + events("rewards/time", steps=(5, 900))}, ROLLOUT_TAG, STEPS),
    "Sample Factory": ({".summary/0/1": events("reward/reward", "reward/reward_max")}, ROLLOUT_TAG, STEPS),
    "Stoix": (
        {"1": events("evaluator/episode_return/mean", steps=(0, 1)) + events("trainer/loss")},
        RETURN_TAG,
        ("Evaluation", [0, 1]),
    ),
    "Stoix's JSON": ({"json/metrics.json": marl_eval(mean_episode_return=1)}, RETURN_TAG, STEPS),
    "ML-Agents": ({"Walker/1": events("Environment/Cumulative Reward")}, ROLLOUT_TAG, STEPS),
    "pfrl": (
        {"scores.txt": "steps\tepisodes\telapsed\tmean\tmedian\tstdev\n100\t3\t.5\t1\t7\t7\n200\t9\t.9\t2\t7\t7\n"},
        RETURN_TAG,
        STEPS,
    ),
    "d3rlpy online": (
        {"evaluation.csv": "1,100,1.0\n2,200,2.0\n", "q_grad.csv": "epoch,step,min\n1,100,0\n"},
        RETURN_TAG,
        STEPS,
    ),
    "d3rlpy's events": ({"1": events("metrics/environment", steps=(1, 2))}, RETURN_TAG, ("Epoch", [1, 2])),
}


@pytest.mark.parametrize("library", LAYOUTS)
def test_a_librarys_folder_gives_its_return_on_its_axis(library):
    files, own_tag, axis = LAYOUTS[library]
    for name, content in files.items():
        (save if isinstance(content, str) else write)(f"run/{name}", content)
    results, findings = imported("run")
    assert scores(results) == {("a", 0): 2}
    assert curve(findings, own_tag, "a") == axis
    assert results.scores["steps"].isna().item() == (axis[0] is not None and library != "Stoix")


@pytest.mark.parametrize("library", LAYOUTS)
def test_a_script_that_writes_such_a_folder_has_that_return(library, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    folder = SimpleNamespace(
        path=work,
        written=lambda: [file for file in work.rglob("*") if file.is_file()],
        name_of=lambda file: file.relative_to(work).as_posix(),
    )
    run = StoredRun.create(tmp_path / "store", CommandSpec("command", steps=200, command=["script"]), RunOptions())
    logs = ScriptLogs(run, folder)
    others = {"cities.csv": "name,size\nRome,3\n", ".hydra/config.yaml": "seed: 1\n", "config.json": "{}"}
    for name, content in (LAYOUTS[library][0] | others).items():
        (save if isinstance(content, str) else write)(work / name, content)
    stored = logs.store()
    assert (stored.why_no_score, stored.so_far.latest_return) == (None, 2)


def test_a_vague_name_is_the_return_only_among_its_librarys_other_tags():
    save("run/a.csv", "step,mean,stdev,train/mean_reward\n100,1,1,1\n200,2,2,2\n")
    assert imported("run")[0].scores["score"].isna().all()


def test_a_folder_for_each_tag_is_one_run_whose_time_counts_once():
    write("run/1", [])
    for tag in ("a", "b"):
        write(f"run/{tag}_{tag}/1", events(tag))
    write("run/other/1", events("a"))
    assert {name: len(files) for name, files in find_runs(Path("run")).items()} == {".": 3, "other": 1}
    assert merge_logs(read_logs(run_files(Path("run")), ReadOptions())[0]).wall_spans == [(1001, 1002)]


WANDB_RUNS = """
import wandb
for seed in (3, 4):
    with wandb.init(config={"ENV_NAME": "spread", "lr": 0.1}) as run:
        run.config.update({"SEED": seed})
        for n in range(1, 4):
            values = {"returned_episode_returns": seed * n, "loss": float("nan"), "weights": wandb.Histogram([1, n])}
            run.log({"env_step": 100 * n} | values)
"""


def test_wandbs_offline_runs_are_named_by_their_configs():
    pytest.importorskip("wandb")
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "WANDB_DIR": "."}
    subprocess.run([sys.executable, "-c", WANDB_RUNS], env=os.environ | offline, check=True)
    before = sorted(Path("wandb").rglob("*"))
    results, findings = report_on({"imports": [{"path": "wandb/offline-run-*", "agent": "ippo"}]})
    assert scores(results) == {("ippo", 3): 9, ("ippo", 4): 12}
    assert findings.curves["spread"][ROLLOUT_TAG]["ippo"].x.tolist() == [100, 200, 300]
    assert {"returned_episode_returns", "loss"} == set(results.run_table("spread", "ippo", 3)["tag"]) - {"_step"}
    assert sorted(Path("wandb").rglob("*")) == before

    save("run-x.wandb", "It is no run.")
    with pytest.raises(UserError, match=r"run-x\.wandb: W&B cannot read it"):
        read_logs([Path("run-x.wandb")], ReadOptions())


def test_an_event_file_that_wandb_links_to_counts_once():
    target = write("run/tb/1", events(RETURN_TAG))
    Path("run/wandb/files").mkdir(parents=True)
    Path("run/wandb/files", target.name).symlink_to(target.absolute())
    assert scores(imported("run")[0]) == {("a", 0): 2}


def test_the_docs_have_each_library_with_a_name_of_each_kind():
    lines = (ROOT / "docs/import-formats.md").read_text().split("\n## ")[0].splitlines()
    rows = {line.split(" | ")[0].removeprefix("| "): line for line in lines if line.startswith("| ")}
    for library in LIBRARIES:
        row = rows[library.name]
        for names in (library.evaluation, library.rollout + library.episode, library.steps, library.files):
            assert not names or any(f"`{name}`" in row for name in names), row
        assert (library.counter or "").lower() in row
    assert len(LIBRARIES) == [*rows].index("Format") - 1
