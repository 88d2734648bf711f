"""A tag whose steps are not env steps never stands on that axis, and an import with two readings is refused."""

import json
import shutil
from pathlib import Path

import pytest

import seedbed
from event_files import scalar, write
from helpers import report_on
from seedbed.errors import UserError
from seedbed.reporting.html.charts import charts
from seedbed.reporting.text.more_seeds import more_seeds_hint

FORMATS = ["events", "long csv", "json lines", "mlflow"]
FINAL = "eval/episodic_return"
RSL = "Train/mean_reward"


def save(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def log(folder, points, form="events", started=1000.0):
    """Writes points of tag, step and value."""
    if form == "events":
        write(f"{folder}/{started:.0f}", [scalar(*point) for point in points], started)
    elif form == "long csv":
        save(f"{folder}/a.csv", "tag,step,value\n" + "".join(f"{tag},{step},{value}\n" for tag, step, value in points))
    elif form == "json lines":
        records = [{"tag": tag, "step": step, "value": value} for tag, step, value in points]
        save(f"{folder}/a.jsonl", "\n".join(map(json.dumps, records)))
    else:
        for name in {tag for tag, _, _ in points}:
            # A file cannot also be a folder, so rsl_rl has other names in a tracker.
            lines = [f"1700000000000 {value} {step}\n" for tag, step, value in points if tag == name]
            save(f"{folder}/metrics/{name.replace(RSL + '/', RSL + '_')}", "".join(lines))


def cleanrl(finals, tag=FINAL):
    training = [("charts/episodic_return", 1000 * n, n) for n in range(1, 6)]
    return training + [(tag, index, value) for index, value in enumerate(finals)]


def rsl_rl(seconds, iterations=range(20)):
    by_seconds = [(f"{RSL}/time", seconds * n, each) for n, each in enumerate(iterations, 1)]
    return [(tag, n, n) for n in iterations for tag in (RSL, "Perf/total_fps")] + by_seconds


def imported(config=None, draw=False, **keys):
    return report_on({"imports": [{"path": "logs/{agent}", "env": "toy"} | keys]} | (config or {}), draw)


def axes(findings, agent="a"):
    """The axis of each tag's curve, and where the curve ends."""
    bands = {tag: by_agent[agent] for tag, by_agent in findings.curves["toy"].items() if agent in by_agent}
    return {tag: (band.counter, band.x[-1]) for tag, band in bands.items()}


def column(results, name):
    return results.scores[name].astype(object).where(results.scores[name].notna(), None).tolist()


@pytest.mark.parametrize("form", FORMATS)
def test_final_episodes_give_their_mean_and_no_curve(form):
    log("logs/lucky", cleanrl([20] * 9 + [110]), form)
    log("logs/steady", cleanrl([100] * 9 + [10]), form)
    results, findings = imported({"envs": {"toy": {"threshold": 50}}})
    assert (column(results, "score"), column(results, "steps")) == ([29, 91], [5000, 5000])
    assert axes(findings, "lucky") == dict.fromkeys(["episode/return", "charts/episodic_return"], (None, 5000))
    assert column(results, "steps_to_threshold") == [None, None]


@pytest.mark.parametrize(
    ("keys", "score"),
    [
        ({"score": {"tag": FINAL}}, 4),
        ({"tags": {FINAL: "eval/mean_reward"}}, 4),
        ({"steps_per": 4}, 4),
        ({"score": {"tag": FINAL, "last": 2}}, 5),
        ({"score": {"area": True}}, 3),
    ],
)
def test_final_episodes_under_the_keys_of_an_import(keys, score):
    log("logs/a", cleanrl([2, 1, 9]))
    results, findings = imported({"analysis": {"tags": ["*"]}}, **keys)
    assert column(results, "score") == [score] and not any("eval" in tag for tag in axes(findings))


def test_only_the_last_of_several_final_evaluations_counts():
    log("logs/a", cleanrl([50] * 4))
    log("logs/a", cleanrl([1, 3]), started=2000.0)
    results, _ = imported(on_restart="offset")
    assert (column(results, "score"), column(results, "steps")) == ([2], [10000])


def test_numbered_evaluations_are_final_episodes_only_if_they_follow_training():
    points = cleanrl([2, 1, 9], "test/episode_return")
    log("logs/after", points)
    log("logs/during", points[5:7] + points[:5] + points[7:])
    log("logs/real", [(FINAL, 1000 * n, value) for n, value in enumerate([2, 1, 9])])
    results, findings = imported({"analysis": {"tags": ["*"]}}, tags={"test/episode_return": FINAL})
    assert column(results, "score") == [4, 9, 9]
    assert axes(findings, "during")[f"{FINAL} (by log call)"] == ("Log call", 2)
    assert axes(findings, "real")[FINAL] == (None, 2000)


@pytest.mark.parametrize("form", FORMATS)
def test_iterations_and_seconds_are_no_env_steps(form):
    log("logs/a", rsl_rl(3), form)
    log("logs/b", rsl_rl(9), form)
    by_seconds = f"{RSL}_time" if form == "mlflow" else f"{RSL}/time"
    results, findings = imported(score={"tag": RSL})
    assert (column(results, "score"), column(results, "steps")) == ([19, 19], [None, None])
    assert (axes(findings)[RSL], axes(findings)[by_seconds]) == (("Iteration", 19), ("Second", 60))
    assert {chart.x_name for chart in charts(findings)} == {"Iteration", "Second"}
    assert more_seeds_hint(findings) == ""

    results, findings = imported(score={"tag": RSL}, steps_per=1200)
    assert column(results, "steps") == [22800, 22800]
    assert (axes(findings)[RSL], axes(findings)[by_seconds]) == ((None, 22800), ("Second", 60))


def test_seconds_shift_no_iterations_and_choose_no_attempt():
    log("logs/a", rsl_rl(100, range(5)))
    log("logs/a", rsl_rl(1), started=2000.0)
    assert axes(imported(on_restart="longest")[1])[RSL] == ("Iteration", 19)
    found = axes(imported(on_restart="offset")[1])
    assert (found[RSL], found[f"{RSL}/time"]) == (("Iteration", 23), ("Second", 520))


STOIX = "evaluator/episode_return/mean"
# The tags of each, with the step between two points and the expected axis. Then the run's steps.
LIBRARIES = {
    "rl_games": (
        {"rewards/step": (50, None), "rewards/iter": (1, "Iteration"), "rewards/time": (900, "Second")},
        600,
    ),
    "skrl": ({"Reward / Total reward (mean)": (50, "Vector step"), "Loss / Value loss": (50, "Vector step")}, None),
    "stoix": ({STOIX: (1, "Evaluation"), "trainer/loss": (50, None)}, 600),
    "by episode": ({"episode_reward": (1, "Log call")}, None),
    "by epoch": ({"AverageReturn": (2, "Logged step"), "TotalEnvSteps": (2, "Logged step")}, None),
    "a time as a value": ({"train/time": (50, None), "reward": (50, None)}, 600),
    "one-step episodes": ({"rollout/ep_rew_mean": (1, None)}, 12),
    "the same name by env steps": ({RSL: (5000, None)}, 60000),
}


@pytest.mark.parametrize("library", LIBRARIES)
def test_each_tag_has_its_librarys_axis(library):
    tags, steps = LIBRARIES[library]
    log("logs/a", [(tag, gap * n, 100 * n) for n in range(1, 13) for tag, (gap, _) in tags.items()])
    results, findings = imported({"analysis": {"tags": ["*"]}})
    found = axes(findings)
    assert {tag: found[tag] for tag in tags} == {tag: (axis, 12 * gap) for tag, (gap, axis) in tags.items()}
    assert column(results, "steps") == [steps]


def test_steps_per_converts_numbered_evaluations_and_leaves_env_steps():
    log("logs/a", [(tag, gap * n, n) for n in range(4) for tag, gap in ((STOIX, 1), ("trainer/loss", 50))])
    assert axes(imported(steps_per=50)[1]) == dict.fromkeys(["eval/mean_reward", STOIX, "trainer/loss"], (None, 150))


def test_frames_go_before_the_actions_of_drq():
    save("logs/a/train.csv", "episode,episode_reward,frame,step\n1,7,1000,500\n2,7,2000,1000\n")
    save("logs/a/eval.csv", "episode,episode_reward,frame,step\n0,1,0,0\n2,5,2000,1000\n")
    results, findings = imported()
    assert (column(results, "score"), column(results, "steps")) == ([5], [2000])
    assert axes(findings)["eval/mean_reward"] == (None, 2000)
    assert column(imported(step_column="step")[0], "steps") == [1000]


def test_the_step_of_a_wandb_panel_is_env_steps_only_if_the_import_says_so():
    save("logs/a/panel.csv", "Step,x - reward,x - reward__MIN,x - reward__MAX\n30,1,1,1\n60,2,2,2\n")
    assert axes(imported()[1]) == {"reward": ("Tracker step", 60)}
    assert axes(imported(steps_per=1)[1]) == {"reward": (None, 60)}


def test_another_experiment_keeps_the_axes_and_opens_without_its_sources():
    log("logs/a", [("Reward / Bonus", 50 * n, n) for n in range(4)])
    log("logs/b", cleanrl([2, 1, 9]))
    imported({"name": "first"}, steps_per=2)
    shutil.rmtree("logs")
    assert column(seedbed.load("results/first"), "score") == [None, 4]
    results, findings = report_on({"imports": [{"results": "results/first"}]})
    assert (column(results, "score"), column(results, "steps")) == ([None, 4], [300, 10000])
    assert axes(findings) == {"Reward / Bonus": (None, 300)}


def test_final_episodes_that_another_experiment_took_for_a_curve_are_scored_again():
    log("logs/a", cleanrl([2, 1, 9]))
    imported({"name": "first"}, score={"last": 1})
    entry = {"imports": [{"results": "results/first"}]}
    assert column(report_on(entry)[0], "score") == [9]
    path = Path("results/first/runs/toy/a/seed-0/run.json")
    path.write_text(
        json.dumps({key: each for key, each in json.loads(path.read_text()).items() if key != "tag_counters"})
    )
    assert column(report_on(entry | {"name": "second"})[0], "score") == [4]


@pytest.mark.parametrize(
    ("text", "cause", "keys", "scores"),
    [
        (
            "step,total_steps,reward\n10,500,1\n20,1000,2\n",
            "step, total_steps.*step_column",
            {"step_column": "step"},
            [2],
        ),
        (
            "variant,step,reward\nx,10,1\ny,10,3\nx,20,2\ny,20,6\n",
            r"for each variant \(x, y\).*split: \{agent: variant\}",
            {"split": {"agent": "variant"}},
            [2, 6],
        ),
    ],
)
def test_a_log_with_two_readings_is_refused_until_a_key_chooses(text, cause, keys, scores):
    save("logs/a/a.csv", text)
    with pytest.raises(UserError, match=cause):
        imported()
    assert column(imported(**keys)[0], "score") == scores


@pytest.mark.parametrize(
    ("name", "unclear", "transposed"),
    [
        ("a.json", '{"x": {"y": [1]}}', '{"maze": {"PPO-big": [1]}}'),
        ("a.csv", ",y\nx,1\n", ",maze\nPPO-big,1\n"),
    ],
)
def test_scores_whose_names_do_not_show_the_envs_are_refused(name, unclear, transposed):
    def names(**keys):
        return report_on({"imports": [{"scores": name} | keys]})[0].scores[["env", "agent"]].to_numpy().tolist()

    save(name, unclear)
    with pytest.raises(UserError, match=r"\(y\) are envs or agents.*columns"):
        names()
    assert (names(columns="{env}"), names(columns="{agent}")) == ([["y", "x"]], [["x", "y"]])
    save(name, transposed)
    assert names() == [["maze", "PPO-big"]]


def test_one_score_with_a_spread_is_not_left_out():
    save("a.csv", "env,agent,seed,score\ne,a,1,1\ne,a,2,9 ± 2\ne,a,3,3\n")
    with pytest.raises(UserError, match="line 3, column score: '9 ± 2' is not a number"):
        report_on({"imports": [{"scores": "a.csv"}]})


def test_zoo_folders_with_one_seed_are_not_counted_twice_unasked():
    for number in (1, 2):
        save(f"logs/ppo/Toy-v0_{number}/0.monitor.csv", f"r,l,t\n{number},5,1\n{number},5,2\n")
        save(f"logs/ppo/Toy-v0_{number}/Toy-v0/args.yml", "seed: 7\n")
    with pytest.raises(UserError, match=r"both have seed 7.*on_restart: latest.*logs/\{agent\}/\{env\}_\{seed\}"):
        report_on({"imports": [{"zoo": "logs"}]})
    assert column(report_on({"imports": [{"zoo": "logs", "on_restart": "latest"}]})[0], "score") == [2]
    assert column(report_on({"imports": [{"path": "logs/{agent}/{env}_{seed}"}]})[0], "score") == [1, 2]
