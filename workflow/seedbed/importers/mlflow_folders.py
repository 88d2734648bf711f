"""Knows the folder in which MLflow keeps a run."""

import re
from pathlib import Path

from seedbed.logs.column_names import RUN_NAMES, first_named

# The time in milliseconds, the value and the step. The oldest releases wrote no step, and newer ones may add more.
METRIC_LINE = re.compile(r"(\d{10,13}) (\S+)(?: (-?\d+)(?: .*)?)?")


def is_mlflow_run(folder: Path) -> bool:
    if not (folder / "metrics").is_dir():
        return False
    for path in metric_files(folder)[:1]:
        with path.open(errors="replace") as file:
            return METRIC_LINE.fullmatch(file.readline(1000).strip()) is not None
    return False


def is_deleted_or_a_model(folder: Path) -> bool:
    """Whether the run was deleted, or the folder is that of a model, which repeats its run's metrics."""
    meta = folder / "meta.yaml"
    text = meta.read_text(errors="replace") if meta.exists() else ""
    return "lifecycle_stage: deleted" in text or "source_run_id:" in text


def metric_files(folder: Path) -> list[Path]:
    return sorted(path for path in (folder / "metrics").rglob("[!.]*") if path.is_file())


def name_files(folder: Path) -> dict[str, Path]:
    """The files of the run's name and of the parameters that name its env, agent and seed, by column."""
    parameters = sorted(path.name for path in folder.glob("params/*") if path.is_file())
    names = [first_named(RUN_NAMES[role], parameters) for role in ("env", "agent", "seed")]
    files = {name: folder / "params" / name for name in names if name}
    if (run_name := folder / "tags" / "mlflow.runName").exists():
        files["run_name"] = run_name
    return files


def mlflow_run_of(path: Path) -> Path | None:
    """The run's folder, if the file is one of those above."""
    runs = [parent.parent for parent in path.parents if parent.name in ("metrics", "params", "tags")]
    return next(filter(is_mlflow_run, runs), None)
