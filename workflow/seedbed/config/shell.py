"""Splits a command's text into words as a shell would, and refuses what only a shell could do."""

import re
import shlex

ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_CONTINUATION = re.compile(r"\\\n|(?<=\s)\\(?=\s)")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", re.DOTALL)
_OPERATOR = re.compile(r"[|&;<>]+|(?<!\S)#")
# Hydra's `${name}` is in lower case, or has a dot or a colon.
_EXPANSION = re.compile(r"\$[A-Za-z_]\w*|\$\{[A-Z_][A-Z0-9_]*\}|\$\(|`")
_OWN_SCRIPT = "For the shell's work, write a script and start it with `bash train.sh {seed}`"
_FIXES = {
    ">": "Remove it: the script's output goes to the run's log",
    "#": "Move the comment out of the command",
}


def split_command(text: str) -> list[str]:
    """Raises ValueError with the fix."""
    text = _CONTINUATION.sub("", text)
    try:
        words = shlex.split(text)
    except ValueError:
        raise ValueError("has a quote that is never closed. Close it, or write the command as a list") from None
    if operator := _OPERATOR.search(_QUOTED.sub("_", text)):
        fix = _FIXES.get(operator[0][0], _OWN_SCRIPT)
        raise ValueError(f"has `{operator[0]}`, but runs with no shell. {fix}. If it is part of a value, quote that")
    expanded = _QUOTED.sub(lambda part: re.sub(r"\\.", "_", part[0]) if part[0][0] == '"' else "_", text)
    if expansion := _EXPANSION.search(expanded):
        raise ValueError(
            f"has `{expansion[0]}`, but runs with no shell. Write the value out, `~/` for your home, or "
            "`{from_env: NAME}` as a parameter. If it is part of a value, put that in single quotes"
        )
    return words


def as_program_call(words: list[str]) -> list[str]:
    """Reads `NAME=value python` as `env NAME=value python`. Raises ValueError for a start that is no program."""
    if words[0] in ("cd", "source", ".", "export", "module"):
        raise ValueError(f"starts with `{words[0]}`, but runs with no shell. {_OWN_SCRIPT}")
    return ["env", *words] if ASSIGNMENT.match(words[0]) else words
