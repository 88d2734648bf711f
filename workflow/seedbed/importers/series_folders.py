"""Knows the folders in which TorchRL and d3rlpy keep a CSV without a header for each tag."""

import re
from pathlib import Path

TORCHRL_FOLDER = "scalars"
# d3rlpy writes these only while it learns from an env. Otherwise its step counts updates.
D3RLPY_ONLINE_FILES = ("rollout_return.csv", "evaluation.csv", "time_environment_step.csv")
_D3RLPY_FILES = ("environment.csv", "time_algorithm_update.csv", *D3RLPY_ONLINE_FILES)
_VALUE = r"(?P<value>[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|nan|inf))"
TORCHRL_LINE = re.compile(rf"(?P<step>\d+)(?:\.0)?,{_VALUE}", re.IGNORECASE | re.ASCII)
D3RLPY_LINE = re.compile(rf"\d+,(?P<step>\d+),{_VALUE}", re.IGNORECASE | re.ASCII)


def series_folder_of(path: Path) -> Path | None:
    """The folder of the run's series, if the file is one of them. A slash in TorchRL's tag makes a subfolder."""
    if path.suffix != ".csv":
        return None
    folder = next((parent for parent in path.parents if parent.name == TORCHRL_FOLDER), None)
    if folder:
        return folder if _begins_with(TORCHRL_LINE, path) else None
    if any((path.parent / name).is_file() for name in _D3RLPY_FILES) and _begins_with(D3RLPY_LINE, path):
        return path.parent
    return None


def series_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("[!.]*.csv") if series_folder_of(path) == folder)


def _begins_with(line: re.Pattern[str], path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return line.fullmatch(file.readline(1000).strip()) is not None
