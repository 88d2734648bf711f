"""How `imports:` enters the plan."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from msgspec import structs

from seedbed.config.experiment import Experiment
from seedbed.config.schema.imports import Import
from seedbed.config.schema.metrics import MetricConfig, measure_of
from seedbed.config.validation import ConfigError
from seedbed.errors import UserError, truncated_list
from seedbed.importers.discovery import natural_order, run_files, sole_table
from seedbed.importers.formats import CSV, format_by_name
from seedbed.importers.options import ReadOptions
from seedbed.importers.patterns import Wildcards, match_paths
from seedbed.importers.plan.results import published_run_at, published_runs
from seedbed.importers.plan.tables import is_untagged_download, runs_of_table
from seedbed.importers.plan.zoo import zoo_runs
from seedbed.logs.column_names import TENSORBOARD_VALUE
from seedbed.names import folder_name
from seedbed.plan.metrics import headline_keys
from seedbed.plan.runs import ImportedRun, ImportedSource, LogFile, PublishedScore, RunName
from seedbed.plan.trained import existing_file
from seedbed.stats.study import ImportedScore
from seedbed.status import Status


@dataclass
class Imports:
    """What the entries of `imports:` find."""

    runs: list[ImportedRun] = field(default_factory=list)
    scores: list[ImportedScore] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Each entry's own `score`, by env and then by the entry's place.
    score_keys: dict[str, dict[str, MetricConfig]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Part:
    """Files of one run. In a table of several runs, `labels` picks its own."""

    name: RunName
    files: list[Path]
    labels: list[str] = field(default_factory=list)
    published: PublishedScore | None = None
    # Whether each of its folders is known to go on from the one before.
    is_continued: bool = False
    # Stands in for the import's `columns`.
    columns: str | None = None


def plan_imports(experiment: Experiment, trained: list[RunName]) -> Imports:
    """Finds the imported runs and scores, none of which may have the name of another or of a trained run."""
    found = Imports()
    place_by_run = dict.fromkeys(trained, "agents")
    for index, entry in enumerate(experiment.config.imports):
        place = f"imports.{index}"
        try:
            if entry.scores:
                names = _add_scores(found, entry, place)
            elif entry.results:
                names = _add_results(found, experiment, entry, place)
            else:
                find_parts = _zoo_parts if entry.zoo else _pattern_parts
                names = _add_runs(found, experiment, entry, place, list(find_parts(entry, place, found.warnings)))
        except ConfigError:
            raise
        except UserError as error:
            raise ConfigError(f"{place}: {error}") from None
        for name in names:
            if entry.score:
                found.score_keys.setdefault(name.env, {})[place] = entry.score
            if place_by_run.setdefault(name, place) != place:
                raise ConfigError(
                    f"{place}: seed {name.seed} of {name.agent} on {name.env} also comes from {place_by_run[name]}. "
                    "Give one of them another agent name."
                )
    return found


def _given_names(entry: Import) -> dict[str, str]:
    return entry.model_dump(include={"env", "agent"}, exclude_none=True)


def _options(entry: Import, columns: str | None = None) -> ReadOptions:
    return ReadOptions(
        entry.step_column, entry.decimal, entry.steps_per, tuple(entry.split.items()), entry.columns or columns
    )


def score_files(pattern: str, place: str) -> list[tuple[Path, Wildcards]]:
    """The files that an import's `scores` names, each with the text that its wildcards matched.

    :param pattern: a path, which may hold `*` and `{name}`.
    :param place: the import's entry in the config, for messages.
    """
    if Path(pattern).expanduser().is_file() or not set("*{") & set(pattern):
        return [(existing_file(pattern, f"{place}.scores"), {})]
    return match_paths(os.path.expanduser(pattern))


def _add_scores(found: Imports, entry: Import, place: str) -> list[RunName]:
    from seedbed.importers.tabular.scores import read_scores

    files: dict[RunName, Path] = {}
    for path, wildcards in score_files(entry.scores or "", place):
        if path.is_dir():
            raise UserError(f"{path}: is a folder. Give `scores` a file, or a pattern such as {path}/{{agent}}.json.")
        rows, warnings = read_scores(path, _given_names(entry) | wildcards, _options(entry))
        found.warnings += warnings
        # The files of one pattern are one source.
        source = Path(entry.scores or "").name
        for row in rows:
            if (other := files.setdefault(RunName(row.env, row.agent, row.seed), path)) != path:
                raise UserError(f"{other} and {path} both have seed {row.seed} of {row.agent} on {row.env}. Keep one.")
            found.scores.append(ImportedScore(row.env, row.agent, row.seed, row.score, row.status, source))
    return list(files)


def _add_results(found: Imports, experiment: Experiment, entry: Import, place: str) -> list[RunName]:
    folder = existing_file(entry.results or "", f"{place}.results")
    if folder.resolve() == experiment.folder.resolve():
        raise UserError(f"{folder} is this experiment's own folder. Give the experiment another name.")
    runs = published_runs(folder, entry.envs, entry.agents)
    given = _given_names(entry)
    for role in given:
        if len(names := dict.fromkeys(getattr(run.name, role) for run in runs)) > 1:
            raise UserError(f"`{role}` would give one name to {truncated_list(names)}. Pick one with `{role}s`.")
    parts = []
    run_names = []
    for run in runs:
        name = replace(run.name, **given)  # type: ignore[arg-type]
        run_names.append(name)
        if run.log is not None and run.status != Status.DIVERGED:
            parts.append(_Part(name, [run.log], published=run.score))
        else:
            source = run.score.source or folder.name
            found.scores.append(ImportedScore(name.env, name.agent, name.seed, run.score.value, run.status, source))
    if parts:
        _add_runs(found, experiment, entry, place, parts)
    return run_names


def _add_runs(found: Imports, experiment: Experiment, entry: Import, place: str, parts: list[_Part]) -> list[RunName]:
    for old, new in entry.tags.items():
        if new.count("*") > old.count("*"):
            raise ConfigError(f"{place}.tags: {new} has a * that {old} does not fill. Remove it.")
    own_output = experiment.folder.resolve()
    runs: dict[RunName, _Part] = {}
    for part in parts:
        if files := [file for file in part.files if not file.resolve().is_relative_to(own_output)]:
            whole = runs.setdefault(part.name, replace(part, files=[], labels=[]))
            whole.files.extend(files)
            whole.labels.extend(part.labels)
    if not runs:
        raise ConfigError(f"{place}: {entry.path or entry.zoo} holds no event file, table or monitor file to import.")
    added = []
    for name in sorted(runs, key=lambda name: natural_order(Path(name.env, name.agent, str(name.seed)))):
        asked = entry.score or (None if entry.results else headline_keys(experiment.config, name.env))
        source = ImportedSource(
            place=f"{experiment.source}: {place}",
            files=[_source_file(file) for file in dict.fromkeys(runs[name].files)],
            labels=runs[name].labels,
            renames=entry.tags,
            score=measure_of(asked or MetricConfig()),
            on_restart=entry.on_restart or ("offset" if runs[name].is_continued else None),
            options=_options(entry, runs[name].columns),
            published=None if asked else runs[name].published,
        )
        added.append(ImportedRun(name, source))
    if entry.on_restart == "seeds":
        has_seeds = any(name.seed != 0 for name in runs)
        added = [each for run in added for each in _as_seeds(run, has_seeds)]
    found.runs += added
    return [run.name for run in added]


def _as_seeds(run: ImportedRun, has_seeds: bool) -> list[ImportedRun]:
    """A run for each time that the step counter begins. They count from 0, or as 7-0, 7-1 and so on within seed 7."""
    from seedbed.importers.sources import read_logs
    from seedbed.logs.merge import merge_logs

    name, source = run.name, run.source
    logs, _ = read_logs([Path(file.path) for file in source.files], source.options, source.labels)
    count = merge_logs(logs, "seeds").attempts
    if count == 1:
        return [run]
    seeds = [f"{name.seed}-{index}" if has_seeds else index for index in range(count)]
    return [
        ImportedRun(replace(name, seed=seed), structs.replace(source, attempt=index))
        for index, seed in enumerate(seeds)
    ]


def _source_file(path: Path) -> LogFile:
    status = path.stat()
    return LogFile(str(path), status.st_size, status.st_mtime_ns)


def _run_name(names: Wildcards, place: str) -> RunName:
    for key in ("env", "agent"):
        if key not in names:
            raise ConfigError(
                f"{place}: does not say which {key} its runs are of. Add {{{key}}} to the path, or `{key}: NAME`."
            )
    seed = names.get("seed", "0")
    return RunName(names["env"], names["agent"], int(seed) if seed.isdecimal() else seed)


def _pattern_parts(entry: Import, place: str, warnings: list[str]) -> Iterator[_Part]:
    pattern = entry.path or ""
    empty, untagged = [], []
    for path, wildcards in match_paths(os.path.expanduser(pattern)):
        if not _may_be_a_run(path, pattern):
            continue
        names = _given_names(entry) | wildcards
        files = run_files(path)
        table = sole_table(files)
        if not files:
            empty.append(path)
        elif published := published_run_at(path):
            # A folder's name is not always the env's or the agent's.
            own = {folder_name(text): text for text in (published.name.env, published.name.agent)}
            names |= {role: own.get(text, text) for role, text in wildcards.items()}
            yield _Part(_run_name(names, place), files, published=published.score)
        elif table and (runs := runs_of_table(table, names, entry.run, _options(entry), warnings)):
            yield from (_Part(_run_name(own_names, place), files, [label]) for own_names, label in runs)
        elif is_untagged_download(path, pattern) and not (entry.run or entry.columns):
            untagged.append(path)
            yield _Part(_run_name(names, place), files, columns=TENSORBOARD_VALUE)
        elif entry.run:
            raise ConfigError(f"{place}.run: {path} is no single table of runs. Remove `run:` from the import.")
        else:
            yield _Part(_run_name(names, place), files)
    if untagged and "return" not in entry.tags:
        warnings.append(
            f"{place}: {truncated_list(untagged, 3)} name no tag, so their values count as `return`. "
            "`tags: {return: eval/mean_reward}` says which return it is, or gives them any other name."
        )
    if empty:
        warnings.append(f"{place}: {truncated_list(empty)} match the path but hold no logs.")


def _may_be_a_run(path: Path, pattern: str) -> bool:
    # ML-Agents writes X.csv beside the folder X, and both are one run.
    if pattern.endswith("}") and format_by_name(path.name) == CSV and path.with_suffix("").is_dir():
        return False
    # A wildcard at the end also matches files that are no logs.
    return path.is_dir() or format_by_name(path.name) is not None or not pattern.endswith(("*", "}"))


def _zoo_parts(entry: Import, place: str, warnings: list[str]) -> Iterator[_Part]:
    root = existing_file(entry.zoo or "", f"{place}.zoo")
    own_warnings: list[str] = []
    for name, folders in zoo_runs(root, entry, own_warnings):
        files = [file for folder in folders for file in run_files(folder)]
        yield _Part(name, files, is_continued=len(folders) > 1)
    warnings += [f"{place}: {text}" for text in own_warnings]
