"""Reads the `.wandb` file of a W&B run as a table. Its format is W&B's own, so W&B's command prints it."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from seedbed.importers.tabular.json_table import table_of_records
from seedbed.importers.tabular.table import Column, Table
from seedbed.importers.tabular.text_files import WrongKindError
from seedbed.logs.column_names import RUN_NAMES, first_named


def read_wandb_table(path: Path) -> Table:
    """A row for each call to log, and a column for the run's env, agent and seed where its config has them."""
    printed = _inspect(path)
    rows = []
    config: dict[str, Any] = {}
    for record in map(json.loads, printed.stdout.splitlines()):
        if record["type"] == "history":
            rows.append(_row(record["history"].get("item", {})))
        elif record["type"] == "run":
            config |= record["run"].get("config", {}).get("update", {})
        elif record["type"] == "config":
            config |= record["config"].get("update", {})
    if not rows:
        raise WrongKindError(f"{path}: holds nothing that was logged.")
    table = table_of_records(path, rows)
    names = [key for key, value in config.items() if isinstance(value, str | int)]
    for role in ("env", "agent", "seed"):
        if name := first_named(RUN_NAMES[role], names):
            table.columns.setdefault(name, Column(np.arange(len(rows)), np.full(len(rows), str(config[name]), object)))
    if printed.stderr.strip():
        table.warnings.append(f"{path}: {_last_line(printed.stderr)}")
    return table


def _inspect(path: Path) -> subprocess.CompletedProcess[str]:
    if find_spec("wandb") is None:
        raise WrongKindError(f"{path}: only W&B can read this file. Run `pip install wandb`.")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", str(path.absolute())]
    # Offline, it sends nothing. It leaves a log of its own in its folder.
    with TemporaryDirectory() as folder:
        variables = os.environ | {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "WANDB_DIR": folder}
        printed = subprocess.run(
            command, cwd=folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8"
        )
    if printed.returncode:
        raise WrongKindError(f"{path}: W&B cannot read it ({_last_line(printed.stderr)}). Copy it again.")
    return printed


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]


def _row(item: dict[str, Any]) -> dict[str, Any]:
    """Without images, histograms and their like, whose fields are keys of their own.

    W&B's names of the times mark a history that may be only a sample, and this one is whole.
    """
    media = tuple(key.removesuffix("_type") for key in item if key.endswith("._type"))
    row = {key: value for key, value in item.items() if not key.startswith((*media, "_runtime", "_timestamp"))}
    return row | {"wall_time": item.get("_timestamp")}
