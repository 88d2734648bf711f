"""Reads what a job has printed from its log, which is all that a cluster job prints to."""

from pathlib import Path

from seedbed.runners.progress import is_routine

_MOST_BYTES = 200_000
_ERROR_STARTS = ("Error: ", "Traceback (most recent call last):")


def tail_of(log: Path) -> str:
    """Empty if the job has left no log."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _MOST_BYTES))
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def messages_in(output: str, label: str) -> tuple[list[str], str]:
    """The lines on how the run resumed and ended, and the job's error if it had one."""
    lines = output.splitlines()
    # What comes before the job's own error may be a script's output, with tracebacks of its own.
    has_own_error = any(line.startswith(f"Error: {label}") for line in lines)
    starts = f"Error: {label}" if has_own_error else _ERROR_STARTS
    messages: list[str] = []
    for number, line in enumerate(lines):
        if line.startswith(starts) and not any(later.startswith(f"{label}: ") for later in lines[number:]):
            return messages, "\n".join(lines[number:])
        if line.startswith(f"{label}: ") and not is_routine(line.removeprefix(f"{label}: ")):
            messages.append(line)
    return messages, ""
