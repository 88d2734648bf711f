"""Follows a tutorial: writes its files, applies its edits and runs its commands."""

import os
import re
import subprocess
from pathlib import Path


def blocks_in(page, replacements, step):
    """Each code block of a numbered step: the text above it, its language and its content."""
    section = page.split(f"\n## {step}. ")[1].split("\n## ")[0]
    for original, replacement in replacements.items():
        section = section.replace(original, replacement)
    return re.findall(r"(.*?)```(\w+)\n(.*?)```", section, re.DOTALL)


def follow(blocks):
    """Does what the blocks say, and gives what each command printed."""
    outputs = []
    for prose, language, text in blocks:
        if language == "console":
            outputs += [enter(*entry.splitlines()) for entry in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]]
        else:
            file = Path(re.findall(r"`(\w+\.\w+|Snakefile)`", prose)[-1])
            file.write_text(patched(file.read_text(), text) if language == "diff" else text)
    return outputs


def patched(content, diff):
    """A line `@@` stands between two edits. One with only added lines goes to the end."""
    for edit in diff.split("@@\n"):
        lines = edit.splitlines(keepends=True)
        before = "".join(line[1:] for line in lines if not line.startswith("+"))
        after = "".join(line[1:] for line in lines if not line.startswith("-"))
        assert not before or content.count(before) == 1
        content = content.replace(before, after) if before else content + after
    return content


def enter(command, *shown):
    """Runs a command, and interrupts it if the page shows that."""
    if command.startswith("cd "):
        os.chdir(command.removeprefix("cd "))
        return ""
    is_interrupted = "^C" in shown
    # The variable names the process group that a terminal would signal.
    words = ["sh", "-c", f"PRESS_CTRL_C=$$ exec {command}"] if is_interrupted else command.split()
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "timeout": 900}
    ran = subprocess.run(words, start_new_session=is_interrupted, **options)
    assert (ran.returncode != 0) == is_interrupted, ran.stdout
    # Lines with numbers or columns depend on the budget.
    if shown and not re.search(r"\d|  |^\.\.\.$", shown[-1]):
        assert ran.stdout.splitlines()[-1] == shown[-1]
    return ran.stdout
