import gzip
import subprocess
import sys
from pathlib import Path

import pytest

from seedbed.errors import UserError
from seedbed.importers.options import ReadOptions
from seedbed.importers.plan.tables import runs_of_table
from seedbed.importers.tabular import text_files
from seedbed.importers.tabular.text_files import read_start, read_text

TABLE = "seed,step,coût €\n0,1,2\n1,1,3\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32-le", "cp1252"])
def test_the_start_and_the_whole_of_a_file_are_the_same_text(encoding):
    Path("a.csv").write_bytes(TABLE.encode(encoding))
    Path("a.csv.gz").write_bytes(gzip.compress(TABLE.encode(encoding)))
    for path in (Path("a.csv"), Path("a.csv.gz")):
        assert read_start(path, 1000) == read_text(path) == TABLE


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_a_tables_runs_are_found_when_its_start_ends_within_a_letter(encoding):
    # One of these two lengths puts the end of the start between the halves of an emoji.
    for padding in ("", " "):
        text = f"seed,step,reward,note\n0,1,2,{padding}{'🙂' * 20_000}\n1,1,3,x\n"
        Path("a.csv").write_bytes(text.encode(encoding))
        runs = runs_of_table(Path("a.csv"), {}, None, ReadOptions(), [])
        assert [names for names, _ in runs] == [{"seed": "0"}, {"seed": "1"}]


def test_a_file_of_several_chunks_and_gzip_members_is_read_whole(monkeypatch):
    monkeypatch.setattr(text_files, "_CHUNK_BYTES", 7)
    Path("a.csv.gz").write_bytes(gzip.compress(TABLE.encode()) * 3)
    assert read_text(Path("a.csv.gz")) == TABLE * 3


@pytest.mark.parametrize("content", [gzip.compress(TABLE.encode())[:-12], TABLE.encode()], ids=["cut", "plain"])
def test_a_damaged_gzip_file_is_named(content):
    Path("a.csv.gz").write_bytes(content)
    with pytest.raises(UserError, match=r"a\.csv\.gz: cannot be unpacked"):
        read_text(Path("a.csv.gz"))


def test_a_small_file_that_inflates_past_the_limit_cannot_fill_the_memory():
    Path("a.csv.gz").write_bytes(gzip.compress(b"1,1\n" * 2_500_000) * 30)
    script = (
        "import pathlib, resource; from seedbed.importers.tabular import text_files\n"
        "text_files.MAX_BYTES = 250_000_000\n"
        "resource.setrlimit(resource.RLIMIT_DATA, (200_000_000, 200_000_000))\n"
        "text_files.read_text(pathlib.Path('a.csv.gz'))"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "UserError: a.csv.gz: holds over 0.25 GB" in ran.stderr.splitlines()[-1]
