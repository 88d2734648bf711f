"""`seedbed status --disk`."""

import json
import os
from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from seedbed.cli.clean import Cleaning
from seedbed.cli.experiment import experiment_of
from seedbed.console import aligned
from seedbed.disk_space import Content, megabytes, size_of
from seedbed.errors import UserError
from seedbed.plan.plan import plan_experiment
from seedbed.results.layout import Layout
from seedbed.results.usage import published_fingerprints
from seedbed.store.run import StoredRun

_KINDS = ("models", "checkpoints", "logs", "other")
_LOG_SUFFIXES = (".csv", ".json", ".jsonl", ".log", ".txt")

# A row's experiment, and its agent or what else it holds. The store's own rows have no experiment.
_Row = tuple[str | None, str]
_Files = list[tuple[str, Content]]


def disk(arguments: Namespace) -> None:
    """Prints what the store and the experiments on it take, and what `clean` would free. It changes no file."""
    if arguments.watch or arguments.diff:
        raise UserError("--disk goes with neither --watch nor --diff. Leave one out.")
    plan = plan_experiment(experiment_of(arguments))
    cleaning = Cleaning(plan.experiment.store, plan)
    files = _files_by_row(cleaning)
    order = sorted(files, key=lambda row: (row[0] is None, row[0], row[1].startswith("("), row[1]))
    rows = {row: _sizes(files[row]) for row in order}
    total = _sizes([file for each in files.values() for file in each])
    freed, with_checkpoints = (cleaning.freed(cleaning.targets(checkpoints)) for checkpoints in (False, True))
    if arguments.json:
        listed = [{"experiment": experiment, "agent": agent} | sizes for (experiment, agent), sizes in rows.items()]
        report = {"rows": listed, "total": total, "clean": freed, "clean_checkpoints": with_checkpoints}
        print(json.dumps(report, indent=1))
        return
    table = [["experiment", "agent", *total]]
    for (experiment, agent), sizes in [*rows.items(), (("total, in MB", ""), total)]:
        shown = [megabytes(size) if size or kind == "total" else "" for kind, size in sizes.items()]
        table.append([experiment or "(store)", agent, *shown])
    print("\n".join(aligned(table, text_columns=2)))
    if sum(sizes["total"] for sizes in rows.values()) > total["total"]:
        print("What several rows share counts once in the total.")
    print(f"`seedbed clean` would free {megabytes(freed)} MB, and with --checkpoints {megabytes(with_checkpoints)} MB.")


def _sizes(files: _Files) -> dict[str, int]:
    sizes = {wanted: size_of(content for kind, content in files if kind == wanted) for wanted in _KINDS}
    return sizes | {"total": size_of(content for _, content in files)}


def _files_by_row(cleaning: Cleaning) -> dict[_Row, _Files]:
    """A stored run is in the row of each agent that uses it."""
    store = cleaning.store.resolve()
    # The rows of all that lies in a folder, and whether that is a run's.
    owners: dict[Path, tuple[set[_Row], bool]] = {
        store: ({(None, "(other files)")}, False),
        store / "code": ({(None, "(code)")}, False),
    }
    users: dict[str, set[_Row]] = defaultdict(set)
    for folder, fingerprints in cleaning.usage.experiments.items():
        layout, name = Layout(folder), _shown(folder)
        owners[folder] = ({(name, "(other files)")}, False)
        owners[folder / "code"] = ({(name, "(code)")}, False)
        owners |= {each: ({(name, _agent(layout, each))}, True) for each in _published_folders(layout)}
        agents = defaultdict(set)
        for fingerprint, place in [*published_fingerprints(layout), *_linked_fingerprints(layout)]:
            agents[fingerprint].add(_agent(layout, place))
        for fingerprint in fingerprints:
            named = agents[fingerprint] or {StoredRun(store / fingerprint).options().agent}
            users[fingerprint].update((name, agent) for agent in named)
    for run in cleaning.runs:
        rest = "(other runs)" if run.fingerprint in cleaning.used else "(unused runs)"
        owners[store / run.fingerprint] = (users[run.fingerprint] or {(None, rest)}, True)
    files: dict[_Row, _Files] = defaultdict(list)
    for file, content in cleaning.space.files.items():
        folder = next(parent for parent in file.parents if parent in owners)
        rows, is_of_run = owners[folder]
        for row in rows:
            files[row].append((_kind(file.relative_to(folder)) if is_of_run else "other", content))
    return files


def _shown(folder: Path) -> str:
    return str(folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder)


def _published_folders(layout: Layout) -> Iterable[Path]:
    return [*map(layout.run, layout.published_runs()), *map(layout.game, layout.published_games())]


def _linked_fingerprints(layout: Layout) -> Iterator[tuple[str, Path]]:
    """The links for TensorBoard also name trials, and runs that have not ended."""
    for top, folders, _ in os.walk(layout.live):
        for link in filter(Path.is_symlink, (Path(top, name) for name in folders)):
            yield link.resolve().parent.name, link


def _agent(layout: Layout, place: Path) -> str:
    """Whose folder or link this is."""
    match place.relative_to(layout.folder).parts:
        case ("games", game, *_) | ("live", "games", game, _, _, _):
            return f"{game} (game)"
        case ("live", "tuning", _, agent, _, *_):
            return f"{agent} (trials)"
    return place.parent.name


def _kind(file: Path) -> str:
    """:param file: from the folder of a run or a game."""
    if file.parts[0] == "checkpoints":
        return "checkpoints"
    if file.parts[0] == "segments" or file.name.startswith("events.") or file.suffix in _LOG_SUFFIXES:
        return "logs"
    # A script's files may have any name.
    return "other" if file.parts[0] in ("work", "set-aside", "starts") else "models"
