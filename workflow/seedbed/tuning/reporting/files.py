"""Writes the folder of a search under `tuning/`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seedbed.config.resolved import as_yaml
from seedbed.config.sweeps import nest, swept_text
from seedbed.files import write_file
from seedbed.logs.csv_writer import line, write_lines
from seedbed.tuning.reporting.trials import has_optuna
from seedbed.tuning.schedule import score_of, status_of
from seedbed.tuning.state import SearchFindings

_COLUMNS = ("trial", "wave", "seed", "steps", "score", "status")


def write_search(folder: Path, search: SearchFindings) -> None:
    """Writes the trials so far, the winner once there is one, and Optuna's study into a new folder."""
    write_lines(folder / "trials.csv", [*_COLUMNS, *search.design.space], map(line, _rows(search)))
    if search.state.winner is not None:
        write_file(folder / "best.yaml", _as_agent_keys(search, search.state.winner))
    if has_optuna():
        from seedbed.tuning.export import write_study

        write_study(folder / "optuna.db", search)


def _rows(search: SearchFindings) -> Iterator[list[Any]]:
    design, state = search.design, search.state
    for observation in sorted(state.observations, key=lambda seen: (seen.assignment.trial, seen.assignment.seed_index)):
        trial = state.trials[observation.assignment.trial]
        yield [
            trial.number,
            trial.wave,
            search.seeds[observation.assignment.seed_index],
            observation.steps,
            score_of(design, observation),
            status_of(design, state, observation),
            *(_cell_value(trial.values[key]) for key in design.space),
        ]


def _cell_value(value: Any) -> Any:
    if isinstance(value, list | dict | bool):
        return swept_text(value)
    return value


def _as_agent_keys(search: SearchFindings, winner: int) -> str:
    """A null stays, since it unsets a key that the agent would inherit."""
    comment = f"# Trial {winner} won. To keep its settings, merge these keys into the agent and remove `tune`.\n"
    if winner == 0:  # Writing out a subclass's defaults would give it new runs.
        return comment + as_yaml(nest(search.design.own_values))
    return comment + as_yaml(nest(search.state.trials[winner].values))
