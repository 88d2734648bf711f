"""For tests of what Seedbed puts into words. A few whole texts are golden files, and the rest is checked by value."""

import os
import re
from pathlib import Path

from seedbed.reporting.text.methods import methods

GOLDEN = Path(__file__).parent / "data/golden"


def assert_golden(name, text):
    """With SEEDBED_TEST_UPDATE_GOLDEN=1 it writes the file first, so that `git diff` shows what has changed."""
    file = GOLDEN / f"{name}.txt"
    if os.environ.get("SEEDBED_TEST_UPDATE_GOLDEN"):
        file.write_text(f"{text}\n", encoding="utf-8")
    assert f"{text}\n" == file.read_text(encoding="utf-8")


def methods_by_line(findings):
    """A sentence a line, and X for each version."""
    text = re.sub(r"revision \d+", "revision X", methods(findings))
    for name in ("stable-baselines3", "seedbed"):
        for version in findings.provenance.versions.get(name, []):
            text = text.replace(version, "X")
    return text.replace(". ", ".\n")


def numbers_in(text):
    """Those that are not part of a name."""
    return [float(found.replace(",", "")) for found in re.findall(r"(?<![\w.-])-?\d+(?:,\d{3})*(?:\.\d+)?", text)]


def numbers_after(key, text):
    """Those from the first `key` to the end of its sentence, its line or its HTML element."""
    found = re.search(rf"{re.escape(key)}(.*?)(\.\s|<|$)", text, re.MULTILINE)
    assert found, f"{key!r} is not in:\n{text[-2000:]}"
    return numbers_in(found[1])
