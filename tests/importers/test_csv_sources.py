from pathlib import Path

import numpy as np
import pytest

from event_files import by_tag
from seedbed.errors import UserError
from seedbed.importers.discovery import find_runs, run_files
from seedbed.importers.options import ReadOptions
from seedbed.importers.sources import read_logs
from seedbed.logs.csv_writer import write_progress, write_scalars
from seedbed.logs.points import Points

CLEAN = "step,reward,loss\n1000,1.5,\n2000,-2.25,0.125\n"
EXPECTED = {"reward": [(1000, 1.5), (2000, -2.25)], "loss": [(2000, 0.125)]}


def read(content, name="log.csv", **options):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return by_tag(read_logs([Path(name)], ReadOptions(**options))[0][0].points)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "Résultats, by step and more\n\n".encode("cp1252") + CLEAN.encode(),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", "\r\n,,\r\n\r\n"),
        CLEAN.replace("step", " Global Step "),
        CLEAN.replace("step", "Steps").replace(",\n", ",None\n").replace("\n", "\r\r\n"),
        CLEAN.replace("1000", '"1,000"').replace("-", "−"),
        ",step,reward,loss\n0,1000.0,1.5,\n1,2e3,-2.25,0.125\n",
        "step,reward,loss\n2000,-2.25,0.125\n1000,1.5,\n",
        CLEAN.replace("\n2000", "\n# resumed\nstep,reward,loss\n2000"),
        CLEAN.replace("5\n", "5,,,\n"),
    ],
)
def test_a_csv_as_it_was_saved_gives_the_clean_result(content):
    assert read(content) == EXPECTED


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("step;reward\n1;1,234\n", "line 2, column reward: 1,234 may be a fraction or a thousand"),
        ("step,reward\n1,1 %\n2,3 %\n", "line 2, column reward: '1 %' is not a number"),
        ("step,reward\n1,1,5\n", "line 2: has 3 cells under a header of 2"),
        ("step,reward\n0.5,1\n", "not whole numbers"),
        ("tick,reward\n1,1\n2,0\n", "These columns rise: tick. Name the right one with `step_column:`"),
        ("reward,steps\n1,200\n2,200\n1,200\n", "The column steps never rises"),
        ("a/step,b/step,r\n10,20,1\n20,40,1\n", "unclear which column holds the env steps: a/step, b/step"),
        ("step," + ",".join(f"c{n}" for n in range(10_001)), "over 10,000 columns"),
        ("step,a,a\n1,1,1\n", "has a twice"),
        (b"PK\x03\x04\x00\x00\x81", "not a text file"),
        ("", "empty"),
        ("é", "It starts with: é"),
    ],
)
def test_an_unclear_csv_gets_a_message_that_names_the_cause(content, cause):
    with pytest.raises(UserError, match=r"^log\.csv: ") as raised:
        read(content)
    assert cause in str(raised.value)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1500,#DIV/0!,1", "line 3, column reward: '#DIV/0!' is not a number"),
        ("Total,1,1", "line 3, column step: 'Total' is not a number"),
        ("1500,1,2,3", "line 3 has 4 cells under a header of 3"),
        ('1500,"1,2', "line 3 has a quote that is not closed"),
        ("\0\0\0" * 400, "line 3 has a quote that is not closed, or bytes that are no text"),
        (",1,1", "1 rows have no step"),
    ],
)
def test_a_broken_row_costs_that_row(row, cause):
    Path("log.csv").write_text(CLEAN.replace("\n2000", f"\n{row}\n2000").replace("loss", "loss" + " " * 1000))
    [log], _ = read_logs([Path("log.csv")], ReadOptions())
    assert by_tag(log.points) == EXPECTED
    assert len(log.warnings) == 1 and cause in log.warnings[0]


def test_text_dates_addresses_and_lists_are_left_out():
    header = "step,reward,loss,ip,day,returns,pair\n"
    rows = (
        '1000,1.5,,192.168.100.200,2024-01-05,"[1.0,\n 2.0]",1 2\n2000,-2.25,0.125,10.0.0.1,2024-01-06,[],3 4\n3000,1'
    )
    assert read(header + rows) == EXPECTED


def test_an_empty_cell_is_no_point_and_nan_is_one():
    found = read("step,a,b\n1,nan,\n2,,inf\n3,0.1234567890123456789,-1e-320\n")
    assert str(found) == str({"a": [(1, np.nan), (3, 0.1234567890123456789)], "b": [(2, np.inf), (3, -1e-320)]})


UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
def test_a_tiny_file_keeps_its_letters(encoding):
    for tag in ("plain", "José", "cost €", "“best”", "it’s", "µ", "Größe – °C", "encoding=cp1252 é"):
        # One of the two has an even number of bytes, and so is valid as UTF-16 too.
        for ending in ("", "\n"):
            assert read(f"step,{tag}\n1,2{ending}".encode(encoding)) == {tag: [(1, 2)]}


@pytest.mark.parametrize("encoding", UNICODE)
def test_unicode_is_never_read_as_windows_1252(encoding):
    for tag in ("奖励", "награда", "σ²", "🙂", "Ã©"):
        assert read(f"step,{tag}\n1,2\n".encode(encoding)) == {tag: [(1, 2)]}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_at_the_end_of_a_long_file_is_kept(encoding):
    text = "step,tag,value\n" + "1,r,2\n" * 5000 + "3,é €,4\n"
    assert read(text.encode(encoding))["é €"] == [(3, 4)]


def test_a_title_in_another_code_page_does_not_hide_the_numbers():
    assert read("Úspešnosť\n".encode("cp1250") + CLEAN.encode()) == EXPECTED


def test_our_csvs_have_these_bytes():
    points = Points.from_rows([(2, np.nan, "b;c", np.nan), (1, 5.5, "=a", 0.1), (1, 6.0, "=a", 1e300)])
    write_scalars(Path("scalars.csv"), points)
    write_progress(Path("progress.csv"), points)
    assert Path("scalars.csv").read_bytes() == (
        b"step,wall_time,tag,value\n2,,\"b;c\",nan\n1,5.500000,'=a,0.1\n1,6.000000,'=a,1e+300\n"
    )
    assert Path("progress.csv").read_bytes() == (
        b'step,wall_time,\'=a,"b;c"\n1,5.500000,0.1,\n1,6.000000,1e+300,\n2,,,nan\n'
    )


def test_options_settle_what_is_unclear():
    assert read("tick;r\n1;1,234\n", step_column="tick", decimal=",") == {"r": [(1, 1.234)]}


def test_tensorboards_download_has_its_tag_in_its_name():
    assert read("Wall time,Step,Value\n5.5,10,0.5\n", "run-PPO_1-tag-rollout_ep_rew_mean.csv") == {
        "rollout/ep_rew_mean": [(10, 0.5)]
    }


@pytest.mark.parametrize("write", [write_scalars, write_progress])
def test_our_own_csvs_come_back_unchanged(write):
    tags = ["<script>", "=1+1", "'=quoted", "$x_{$", "50% & more", "a'; b", 'say "hi", twice', "-x", "@y"]
    points = Points.from_rows(
        [(step, 5.0, tag, value) for step, value in ((1, 0.1), (1, 1e300), (2, np.inf)) for tag in tags]
    )
    write(Path("ours.csv"), points)
    text = Path("ours.csv").read_text()
    assert ",'=1+1," in text and '"a\'; b"' in text
    assert read(text) == by_tag(points)


def test_monitor_files_are_interleaved_by_time_and_joined_with_evaluations():
    Path("0.monitor.csv").write_text('#{"t_start": 100.0}\nr,l,t,is_success\n1,10,1,True\n3,30,9,False\n')
    Path("1.monitor.csv").write_text('#{"t_start": 103.0}\r\nr,l,t\r\n2,20,1\r\n')
    np.savez(
        "evaluations.npz", timesteps=[50], results=[[[1.0], [2.0]]], ep_lengths=[[4, 6]], successes=[[True, False]]
    )
    [log], evaluations = read_logs(run_files(Path()), ReadOptions())
    assert by_tag(log.points) == {
        "episode/return": [(10, 1), (30, 2), (60, 3)],
        "episode/length": [(10, 10), (30, 20), (60, 30)],
        "episode/is_success": [(10, 1), (60, 0)],
        "eval/mean_reward": [(50, 1.5)],
        "eval/mean_ep_length": [(50, 5)],
        "eval/success_rate": [(50, 0.5)],
    }
    assert evaluations[1] == {"step": 50, "return": 2, "length": 6, "info/is_success": 0}
    assert read("5.0,7,0.1\n6.0,8,0.2\n", "bare.monitor.csv")["episode/return"] == [(7, 5), (15, 6)]


class Trap:
    def __reduce__(self):
        return Path("unpickled").touch, ()


def test_nothing_imported_is_unpickled():
    np.savez("evaluations.npz", timesteps=[1], results=np.array([Trap()], object))
    with pytest.raises(UserError, match="Pickled data is never loaded"):
        read_logs([Path("evaluations.npz")], ReadOptions())
    assert not Path("unpickled").exists()


def test_the_folders_that_seedbed_derives_hold_no_runs():
    for folder in ("runs", "live", "tensorboard", "tables", "replaced"):
        Path(folder).mkdir()
        Path(folder, "progress.csv").write_text(CLEAN)
    assert len(find_runs(Path())) == 5
    Path("config.resolved.yaml").touch()
    assert list(find_runs(Path())) == ["runs"]
