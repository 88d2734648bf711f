"""`seedbed.load`: an experiment's tables, runs and models in Python."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from seedbed.config.spec import RunSpec
from seedbed.errors import UserError, some, suggest
from seedbed.files import read_json, require_format
from seedbed.logs.tabular.csv_writer import restore_text
from seedbed.names import folder_name, run_path
from seedbed.pipeline.layout import RESULTS_FORMAT, TABLES, Layout

_TEXT_COLUMNS = {
    "env",
    "agent",
    "other",
    "tag",
    "test",
    "note",
    "fingerprint",
    "score_source",
    "stop_reason",
    "row",
    "column",
    "role",
    "member",
}


def read_table(path: Path) -> pd.DataFrame:
    """Names come back as they were typed, even NA, 007 or =1+1."""
    converters: dict[str, Callable[[str], Any]] = dict.fromkeys(_TEXT_COLUMNS, restore_text)
    frame = pd.read_csv(
        path, converters=None if path.name == "progress.csv" else converters, float_precision="round_trip"
    )
    for column in frame.columns.difference(list(_TEXT_COLUMNS)):
        if pd.api.types.is_string_dtype(frame[column]):
            frame[column] = frame[column].map(restore_text, na_action="ignore")
    return frame.rename(columns=restore_text)


class Results:
    """Its tables are `scores`, `curves`, `summary`, `comparisons`, `tests`, `agents` and `thresholds`."""

    def __init__(self, folder: Path) -> None:
        self._layout = Layout(folder)
        self._tables: dict[str, pd.DataFrame] = {}

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in TABLES:
            raise AttributeError(f"Results has no {name!r}. {suggest(name, TABLES)}")
        if name not in self._tables:
            self._tables[name] = read_table(self._layout.folder / "tables" / f"{name}.csv")
        return self._tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *TABLES]

    def _run_folder(self, env: str, agent: str, seed: int | str) -> Path:
        folder = self._layout.run(run_path(env, agent, seed))
        if not (folder / "run.json").exists():
            runs = (
                path.parent.relative_to(self._layout.run(""))
                for path in sorted(self._layout.run("").glob("*/*/*/run.json"))
            )
            raise UserError(f"{self._layout.folder} has no seed {seed} of {agent} on {env}. It has: {some(runs)}.")
        return folder

    def record(self, env: str, agent: str, seed: int | str = 0) -> dict[str, Any]:
        """The run's `run.json`."""
        return read_json(self._run_folder(env, agent, seed) / "run.json")

    def run_table(self, env: str, agent: str, seed: int | str = 0, name: str = "scalars") -> pd.DataFrame:
        """One of the run's CSVs: scalars, progress, episodes or evaluations."""
        return read_table(self._run_folder(env, agent, seed) / f"{name}.csv")

    def model(self, env: str, agent: str, seed: int = 0, best: bool = False) -> tuple[Any, Any]:
        """The SB3 model, and a vector env of one env that is wrapped and normalised as in training."""
        from seedbed.training.agents import load_trained, plain_class
        from seedbed.training.envs.building import playing_envs
        from seedbed.training.randomness import derived_seed, own_generators

        record = self.record(env, agent, seed)
        if "spec" not in record:
            raise UserError(f"{agent} on {env} was imported, so it has logs and no model.")
        spec = RunSpec(**record["spec"])
        with own_generators(spec.seed):
            trained = load_trained(
                plain_class(spec.algo), self._run_folder(env, agent, seed) / ("best_model.zip" if best else "model.zip")
            )
        return trained.model, playing_envs(spec, 1, derived_seed("load", seed), trained.statistics)

    def game(self, name: str, seed: int = 0) -> Any:
        """The game's tables, its env and each role's final mixture; see docs/python.md."""
        from seedbed.pipeline.loaded_game import LoadedGame

        folder = self._layout.game(f"{folder_name(name)}/seed-{seed}")
        if not (folder / "game.json").exists():
            raise UserError(f"{self._layout.folder} has no seed {seed} of a game {name}.")
        return LoadedGame(folder)


def load(folder: str | os.PathLike[str]) -> Results:
    """Opens `results/NAME`."""
    marker = Path(folder, "experiment.json")
    if not marker.exists():
        raise UserError(f"{folder} holds no results. Give results/NAME, after snakemake or `seedbed report --partial`.")
    require_format(marker, read_json(marker).get("format"), RESULTS_FORMAT)
    return Results(Path(folder))
