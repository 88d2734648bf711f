"""A cluster job prints to its log, and not to the terminal. This finds what a local job would have shown."""

from pathlib import Path

from seedbed.training.progress import is_routine

_MOST_BYTES = 200_000
_ERROR_STARTS = ("Error: ", "Traceback (most recent call last):")


def news_in(log: Path, label: str) -> tuple[list[str], str]:
    """The lines on how the run resumed and ended, and the job's error if it had one."""
    try:
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _MOST_BYTES))
            lines = file.read().decode(errors="replace").splitlines()
    except OSError:
        return [], ""
    news: list[str] = []
    for number, line in enumerate(lines):
        if line.startswith(_ERROR_STARTS) and not any(later.startswith(f"{label}: ") for later in lines[number:]):
            return news, "\n".join(lines[number:])
        if line.startswith(f"{label}: ") and not is_routine(line.removeprefix(f"{label}: ")):
            news.append(line)
    return news, ""
