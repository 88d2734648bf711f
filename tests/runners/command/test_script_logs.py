"""The logs of a script's starts make one history. The tests write the files that each start would."""

import json
from types import SimpleNamespace

import pytest
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from seedbed.errors import UserError
from seedbed.logs.events.writer import scalar_record, version_record
from seedbed.logs.segments import read_episodes, read_segments
from seedbed.runners.command.logs import ScriptLogs
from seedbed.runners.command.spec import CommandSpec
from seedbed.store.run import RunOptions, StoredRun

RETURN = "charts/episodic_return"


class Script:
    def __init__(self, root, steps=1000, **logs):
        spec = CommandSpec("command", steps=steps, command=["script"], resume=[], logs=logs)
        self.run = StoredRun.create(root / "store", spec, RunOptions())
        self.path = root / "work"
        self.path.mkdir(parents=True)
        self.starts = 0

    def start(self):
        folder = SimpleNamespace(
            path=self.path,
            written=lambda: [file for file in self.path.rglob("*") if file.is_file()],
            name_of=lambda file: file.relative_to(self.path).as_posix(),
        )
        self.logs = ScriptLogs(self.run, folder)
        self.starts += 1

    def write(self, name, content, mode="ab"):
        (self.path / name).parent.mkdir(parents=True, exist_ok=True)
        with (self.path / name).open(mode) as file:
            file.write(content if isinstance(content, bytes) else content.encode())

    def log(self, style, points, tag=RETURN, is_cut=False):
        """Writes one start's points. A cut takes the end off a further point."""
        points = [*points, (points[-1][0] + 1, 12345.0)] if is_cut else points
        kind, _, mode = style.partition(" ")
        name = f"{self.starts}/" if mode == "anew" else ""
        if kind == "events":
            name += "events.out.tfevents.1"
            content = version_record(self.starts)
            content += b"".join(scalar_record(1e4 * self.starts + step, step, tag, value) for step, value in points)
        elif kind == "csv":
            name += "log.csv"
            has_header = mode == "append" and (self.path / name).exists()
            content = "" if has_header else f"env_steps,{tag}\n"
            content += "".join(f"{step},{value}\n" for step, value in points)
        else:
            name += "metrics.jsonl"
            content = "".join(json.dumps({"env_steps": step, tag: value}) + "\n" for step, value in points)
        self.write(name, content[:-5] if is_cut else content, "wb" if mode == "overwrite" else "ab")

    def stored(self, tag=RETURN):
        self.result = self.logs.store()
        return self.shown(tag, self.result.sizes)

    def shown(self, tag=RETURN, sizes=None):
        points, _, damage = read_segments(self.run.segments, sizes or self.run.logs_so_far())
        assert not damage
        return list(zip(*(column.tolist() for column in points.series(tag)), strict=True))


@pytest.fixture
def unhurried(monkeypatch):
    """Lets every poll read."""
    monkeypatch.setattr("seedbed.runners.command.logs._MOST_SHARE_OF_A_CORE", float("inf"))


def curve(first, last, start=1, shift=0):
    """Each start has values of its own."""
    return [(step + shift, start * 1000.0 + step / 50) for step in range(first, last + 1, 50)]


STYLES = ["events anew", "events append", "events overwrite", "csv anew", "csv append", "csv overwrite", "jsonl append"]
SECOND_STARTS = {
    "go on": (curve(650, 1000, 2), curve(50, 600) + curve(650, 1000, 2)),
    "go back": (curve(450, 1000, 2), curve(50, 400) + curve(450, 1000, 2)),
    "go back to the first point": (curve(100, 1000, 2), curve(50, 50) + curve(100, 1000, 2)),
    "begin again": (curve(50, 400, 2), curve(50, 600) + curve(50, 400, 2, shift=600)),
    "repeat from nothing": (curve(50, 1000), curve(50, 1000)),
}


@pytest.mark.parametrize("steps", SECOND_STARTS)
@pytest.mark.parametrize("style", STYLES)
def test_two_starts_make_one_history_after_a_kill_in_mid_line(tmp_path, style, steps):
    second, whole = SECOND_STARTS[steps]
    script = Script(tmp_path)
    script.start()
    script.log(style, curve(50, 600), is_cut=True)
    assert script.logs.poll().steps == 600
    script.start()
    script.log(style, second)
    assert script.logs.poll().steps == 1000
    assert script.shown() == script.stored() == whole


def test_a_new_counter_that_counts_the_whole_budget_needs_a_key(tmp_path):
    def stored(name, **keys):
        script = Script(tmp_path / name, **keys)
        for start, last in ((1, 600), (2, 1000)):
            script.start()
            script.log("events anew", curve(50, last, start))
        return script.stored()

    with pytest.raises(UserError, match="on_restart: offset"):
        stored("default")
    assert stored("offset", on_restart="offset") == curve(50, 600) + curve(50, 1000, 2, shift=600)
    assert stored("latest", on_restart="latest") == curve(50, 1000, 2)


def test_a_new_counter_shifts_the_rare_evaluations_too_and_a_lost_start_is_replaced(tmp_path):
    script = Script(tmp_path)
    for start, last in ((1, 500), (2, 200), (2, 500)):
        script.start()
        script.log("csv overwrite", curve(50, last, start))
        if last == 500:
            script.write("eval.csv", f"env_steps,eval_return\n400,{start}\n", "wb")
    assert script.stored() == curve(50, 500) + curve(50, 500, 2, shift=500)
    assert script.stored("eval_return") == [(400, 1), (900, 2)]


def test_what_a_start_removes_from_the_end_of_a_file_is_gone(tmp_path):
    script = Script(tmp_path)
    script.start()
    script.log("csv append", curve(50, 600))
    script.start()
    script.log("csv overwrite", curve(50, 200) + curve(700, 1000, 2))
    assert script.stored() == curve(50, 200) + curve(700, 1000, 2)


def test_every_kind_of_log_is_read_with_the_keys_of_an_import(tmp_path):
    script = Script(tmp_path, tags={"payoff": "episode/return"}, steps_per=10)
    script.start()
    script.log("events anew", [(50, 0.5), (100, 0.25)], tag="loss")
    script.write("deep/down/returns.csv", "step,payoff,loss\n40,1,9\n90,3,9\n")
    script.write("seedbed_log.csv", "env_steps,wall_time,tag,value\n1000,5.0,eval/mean_reward,7\n")
    script.write("settings.csv", "name,text\na,b")
    assert script.stored("loss") == [(500, 0.5), (1000, 0.25)]
    assert script.stored("eval/mean_reward") == [(1000, 7)]
    episodes = read_episodes(script.run.segments, script.result.sizes)["episodes"]
    assert episodes == [{"step": 400, "return": 1}, {"step": 900, "return": 3}]
    script.start()
    assert (script.path / "settings.csv").read_text() == "name,text\na,b"


def test_path_chooses_between_logs_that_have_the_same_tags(tmp_path):
    def stored(name, **keys):
        script = Script(tmp_path / name, **keys)
        script.start()
        for start, folder in enumerate(("actor", "tester"), 1):
            rows = "".join(f"{step},{value}\n" for step, value in curve(50, 200, start))
            script.write(f"{folder}/log.csv", f"env_steps,{RETURN}\n{rows}")
        return script.stored()

    with pytest.raises(UserError, match="`path`"):
        stored("all")
    assert stored("chosen", path=["test*"]) == curve(50, 200, 2)


def test_logs_are_complete_only_as_far_as_every_file_has_come(tmp_path, unhurried):
    script = Script(tmp_path)
    script.start()
    script.log("csv append", curve(50, 600))
    complete = []
    for text in ("", "env_steps,eval_return\n", "200,1\n", "400,", "2\n"):
        script.write("eval.csv", text)
        script.logs.poll()
        complete.append(script.logs.is_complete_to(300))
    assert complete == [False, False, False, False, True]


def test_the_digest_ignores_times_and_speeds(tmp_path):
    def digest(name, speed, value):
        script = Script(tmp_path / name)
        script.start()
        row = f"1000,{speed},{speed},{speed},{value}"
        script.write("log.csv", f"env_steps,wall_time,charts/SPS,TotalTime,total_timesteps_seen\n{row}\n")
        return script.logs.store().digest

    assert digest("slow", 1, 5) == digest("fast", 2, 5) != digest("other", 1, 6)


def test_logs_without_a_return_offer_the_likely_tags(tmp_path):
    script = Script(tmp_path)
    script.start()
    assert script.stored() == [] and script.result.why_no_score and script.result.so_far.steps == 0
    script.write("log.csv", "")
    assert "files/log.csv" in script.logs.store().why_no_score
    script.log("csv anew", curve(50, 100), tag="my/team_rew")
    assert "my/team_rew" in script.logs.store().why_no_score


def test_tensorboard_follows_a_run_through_its_polls_and_starts(tmp_path, unhurried):
    script = Script(tmp_path)
    script.start()
    script.run.segments.mkdir()
    board = EventAccumulator(str(script.run.segments), size_guidance={"tensors": 0})

    def shown():
        return [(event.step, event.tensor_proto.float_val[0]) for event in board.Reload().Tensors(RETURN)]

    for first, last in ((50, 200), (250, 400)):
        script.log("events append", curve(first, last))
        script.logs.poll()
        assert shown() == curve(50, last)
    assert script.logs.poll().latest_return == pytest.approx(1004.5)
    script.start()
    script.log("events append", curve(300, 1000, 2))
    assert script.stored() == shown() == curve(50, 250) + curve(300, 1000, 2)
