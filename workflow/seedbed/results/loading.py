"""`seedbed.load`: an experiment's tables, runs and models in Python."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from seedbed.config.spec import RunSpec
from seedbed.console import warn
from seedbed.errors import UserError, suggest, truncated_list
from seedbed.files import read_json
from seedbed.records import read_record
from seedbed.results.layout import (
    ABLATIONS,
    DECISIONS,
    GAME_RECORD,
    METRIC_TABLES,
    RESULTS_FORMAT,
    RUN_RECORD,
    TABLES,
    Layout,
    game_key,
    run_key,
)
from seedbed.results.policy import imported_training, published_policy
from seedbed.results.record import ExperimentRecord, TrainedRecord, retrain_command, trained_record
from seedbed.results.tables import read_table
from seedbed.runners.registry import policy_runner_for

if TYPE_CHECKING:
    from seedbed.results.own_code import OwnCode

# The tables that only some experiments have, each with the key that gives it.
_KEYS_OF_TABLES = {DECISIONS: "decide", ABLATIONS: "ablate"}
_TABLES = (*TABLES, *_KEYS_OF_TABLES)


class MetricResults(NamedTuple):
    scores: pd.DataFrame
    summary: pd.DataFrame
    comparisons: pd.DataFrame


class SavedPolicy(NamedTuple):
    spec: RunSpec
    file: Path
    code: "OwnCode"
    fingerprint: str


class Results:
    """An experiment's results.

    Its tables are the attributes `scores`, `curves`, `summary`, `comparisons`, `tests`, `agents` and `thresholds`,
    with `decide` also `decisions`, and with `ablate` also `ablations`.
    """

    def __init__(self, folder: Path) -> None:
        self._layout = Layout(folder)
        self._tables: dict[str, pd.DataFrame] = {}

    def __getattr__(self, name: str) -> pd.DataFrame:
        if name not in _TABLES:
            raise AttributeError(f"Results has no {name!r}. {suggest(name, _TABLES)}")
        if name in _KEYS_OF_TABLES and not self._layout.table(name).exists():
            raise AttributeError(
                f"{self._layout.folder} has no {name}, as its config has no `{_KEYS_OF_TABLES[name]}`."
            )
        if name not in self._tables:
            self._tables[name] = read_table(self._layout.table(name))
        return self._tables[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *TABLES]

    def metric(self, name: str) -> MetricResults:
        """Reads the tables of a further metric.

        :param name: a key of the config's `metrics`, or the name of a test.
        :return: its `scores`, `summary` and `comparisons`, with the columns of the score's own tables.
        """
        paths = [self._layout.metric_table(name, table) for table in METRIC_TABLES]
        if not paths[0].exists():
            known = [path.name for path in self._layout.tables.glob("metrics/*")]
            raise UserError(f"{self._layout.folder} has no metric {name}. {suggest(name, known)}".strip())
        return MetricResults(*map(read_table, paths))

    def _run_folder(self, env: str, agent: str, seed: int | str) -> Path:
        layout = self._layout
        folder = layout.run(run_key(env, agent, seed))
        if not (folder / RUN_RECORD).exists():
            runs = [run for run in layout.published_runs() if (layout.run(run) / RUN_RECORD).exists()]
            raise UserError(f"{layout.folder} has no seed {seed} of {agent} on {env}. It has: {truncated_list(runs)}.")
        return folder

    def record(self, env: str, agent: str, seed: int | str = 0) -> dict[str, Any]:
        """Reads a run's `run.json`.

        :param env: the env's name in the config.
        :param agent: the agent's name in the config.
        :param seed: the run's seed, which for an imported run may be a name.
        :return: the file's content, such as the run's status and where it came from.
        """
        return read_json(self._run_folder(env, agent, seed) / RUN_RECORD)

    def run_table(self, env: str, agent: str, seed: int | str = 0, name: str = "scalars") -> pd.DataFrame:
        """Reads one of a run's CSVs.

        :param env: the env's name in the config.
        :param agent: the agent's name in the config.
        :param seed: the run's seed, which for an imported run may be a name.
        :param name: "scalars", "progress", "episodes" or "evaluations".
        :return: the table, with the file's columns.
        """
        return read_table(self._run_folder(env, agent, seed) / f"{name}.csv")

    def saved_steps(self, env: str, agent: str, seed: int = 0) -> list[int]:
        """Lists the policies that `save_every` has kept of a run.

        :param env: the env's name in the config.
        :param agent: the agent's name in the config.
        :param seed: the run's seed.
        :return: their steps, for `model`. It is empty for another tool's run.
        """
        folder = self._run_folder(env, agent, seed)
        record = trained_record(folder)
        if record is None or not record.run_spec().capabilities.plays:
            return []
        return policy_runner_for(record.run_spec()).saved_steps(folder)

    def _policy_name(self, record: TrainedRecord, best: bool, step: int | None) -> str | int:
        env, agent, seed = record.env, record.agent, record.seed
        if step is None:
            return "best" if best else "final"
        if record.steps == 0:
            raise UserError(f"{agent} on {env} took no steps, so it has only one policy. Leave `step` out.")
        if best:
            raise UserError("Give either best=True or a step, not both.")
        steps = self.saved_steps(env, agent, seed)
        if step not in steps:
            has = f"has policies at step {truncated_list(steps)}" if steps else "has kept no policies during training"
            raise UserError(
                f"Seed {seed} of {agent} on {env} {has}, so none at step {step!r}. To get others, set `save_every` on "
                f"the agent, run `{retrain_command(env, agent)}` and then snakemake."
            )
        return int(step)

    def model(
        self, env: str, agent: str, seed: int = 0, best: bool = False, step: int | None = None
    ) -> tuple[Any, Any]:
        """Loads a run's policy on the CPU, with an env for it. Both are made of the code that trained the run.

        :param env: the env's name in the config.
        :param agent: the agent's name in the config.
        :param seed: the run's seed.
        :param best: loads the policy of the best evaluation during training, in place of the final one.
        :param step: one of `saved_steps`, to load the policy of that step. It excludes `best`.
        :return: the SB3 model, and a vector env of one env that is wrapped as in training, with frozen normalisation
            and raw rewards. A script's `policy` comes as a model that has only `predict`.
        """
        saved = self.saved_policy(env, agent, seed, best, step)
        with saved.code.in_use():
            return policy_runner_for(saved.spec).load(saved.spec, saved.file, saved.code.keep_in_use_for)

    def saved_policy(self, env: str, agent: str, seed: int, best: bool, step: int | None = None) -> SavedPolicy:
        """Finds what `model` loads for the same arguments. It is not public."""
        from seedbed.results.own_code import OwnCode
        from seedbed.usercode.present import is_as_hashed

        folder = self._run_folder(env, agent, seed)
        if "spec" in self.record(env, agent, seed):
            record = read_record(folder / RUN_RECORD, TrainedRecord, RESULTS_FORMAT)
        else:
            record = imported_training(folder, f"{agent} on {env}")
        policy = published_policy(self._layout, record)
        spec, code = policy.spec, OwnCode(self._layout.folder, record.code, policy.files)
        if not spec.capabilities.plays:
            raise UserError(f"{agent} on {env} has logs and no model. A script has one if its agent has a `policy`.")
        if record.code is None and spec.code_hash and not is_as_hashed(spec):
            warn(
                f"{folder}: has no copy of the code that trained it, and your code has been edited since. "
                "The model and its env use the present code, and may not play as recorded."
            )
        file = folder / policy_runner_for(spec).policy_file(self._policy_name(record, best, step))
        return SavedPolicy(spec, file, code, record.fingerprint)

    def figure(self, name: str | None = None, /, **keys: Any) -> Any:
        """Draws a figure as `paper.figures` does.

        :param name: an entry of the config's `paper.figures`, or a kind of figure such as "curves". Without it, `keys`
            describe the whole figure.
        :param keys: override that entry. They are the keys of a figure, and those of `paper` for the page, such as
            `venue`.
        :return: a Matplotlib figure, whose attribute `caption` holds its caption as LaTeX.
        """
        from seedbed.reporting.paper.drawing import figure_on_request

        return figure_on_request(self, self._layout, name, keys)

    def game(self, name: str, seed: int = 0) -> Any:
        """Opens one seed of a game.

        :param name: a key of the config's `games`.
        :param seed: one of the game's seeds.
        :return: a `LoadedGame`, with the game's tables, its env and each role's policies.
        """
        from seedbed.results.loaded_game import LoadedGame

        folder = self._layout.game(game_key(name, seed))
        if not (folder / GAME_RECORD).exists():
            raise UserError(f"{self._layout.folder} has no seed {seed} of a game {name}.")
        return LoadedGame(self._layout.folder, folder)


def load(folder: str | os.PathLike[str]) -> Results:
    """Opens an experiment's results.

    :param folder: `results/NAME`, after `snakemake` or `seedbed report --partial` has written it.
    :return: its tables, runs and models, each read on first use.
    """
    layout = Layout(Path(folder))
    if not layout.experiment_record.exists():
        raise UserError(f"{folder} holds no results. Give results/NAME, after snakemake or `seedbed report --partial`.")
    read_record(layout.experiment_record, ExperimentRecord, RESULTS_FORMAT)  # Refuses a newer format.
    return Results(layout.folder)
