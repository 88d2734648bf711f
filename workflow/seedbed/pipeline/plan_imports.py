"""Finds the runs that `imports:` names."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from seedbed.config.models import Import
from seedbed.config.validation import ConfigError
from seedbed.errors import UserError, some
from seedbed.logs.discovery import kind_of, natural_order, run_files
from seedbed.logs.patterns import match_name, match_paths
from seedbed.pipeline.plan import Plan, PlannedRun, existing_file

Key = tuple[str, str, int | str]
# A run, its files, and its names in a CSV of many runs.
Match = tuple[Key, list[Path], list[str]]


def add_imports(plan: Plan) -> None:
    owners: dict[Key, str] = {(run.env, run.agent, run.seed): "agents" for run in plan.runs}
    for index, entry in enumerate(plan.experiment.config.imports):
        place = f"imports.{index}"
        try:
            keys = _add_scores(plan, entry, place) if entry.scores else _add_runs(plan, entry, place)
        except ConfigError:
            raise
        except UserError as error:
            raise ConfigError(f"{place}: {error}") from None
        for key in keys:
            if owners.setdefault(key, place) != place:
                raise ConfigError(
                    f"{place}: seed {key[2]} of {key[1]} on {key[0]} also comes from {owners[key]}. "
                    "Give one of them another agent name."
                )


def _add_scores(plan: Plan, entry: Import, place: str) -> list[Key]:
    from seedbed.logs.tabular.scores import read_scores

    path = existing_file(entry.scores or "", f"{place}.scores")
    rows, warnings = read_scores(path, entry.model_dump(include={"env", "agent"}, exclude_none=True), entry.decimal)
    plan.imported_scores += [vars(row) | {"score_source": path.name} for row in rows]
    plan.warnings += warnings
    return [(row.env, row.agent, row.seed) for row in rows]


def _add_runs(plan: Plan, entry: Import, place: str) -> list[Key]:
    for old, new in entry.tags.items():
        if new.count("*") > old.count("*"):
            raise ConfigError(f"{place}.tags: {new} has a * that {old} does not fill. Remove it.")
    runs: dict[Key, tuple[list[Path], list[str]]] = {}
    own_output = plan.layout.folder.resolve()
    for key, files, names in _zoo_runs(plan, entry, place) if entry.zoo else _pattern_runs(plan, entry, place):
        if files := [file for file in files if not file.resolve().is_relative_to(own_output)]:
            parts = runs.setdefault(key, ([], []))
            parts[0].extend(files)
            parts[1].extend(names)
    if not runs:
        raise ConfigError(f"{place}: {entry.path or entry.zoo} holds no event file, CSV or monitor file to import.")
    settings = entry.model_dump(include={"tags", "score", "on_restart", "step_column", "decimal"})
    for key, (files, names) in sorted(runs.items(), key=lambda item: natural_order(Path(*map(str, item[0])))):
        # Size and time are here so that a source that grows changes the plan.
        seen = [[str(file), file.stat().st_size, file.stat().st_mtime_ns] for file in dict.fromkeys(files)]
        plan.runs.append(
            PlannedRun(
                *key, source={"files": seen, "runs": names, "place": f"{plan.experiment.source}: {place}"} | settings
            )
        )
    return list(runs)


def _key(entry: Import, wildcards: dict[str, Any], place: str) -> Key:
    named = entry.model_dump(include={"env", "agent"}, exclude_none=True) | wildcards
    for name in ("env", "agent"):
        if name not in named:
            raise ConfigError(
                f"{place}: does not say which {name} its runs are of. Add {{{name}}} to the path, or `{name}: NAME`."
            )
    seed = str(named.get("seed", 0))
    return named["env"], named["agent"], int(seed) if seed.isdecimal() else seed


def _pattern_runs(plan: Plan, entry: Import, place: str) -> Iterator[Match]:
    empty = []
    for path, wildcards in match_paths(os.path.expanduser(entry.path or "")):
        if entry.run:
            from seedbed.logs.tabular.csv_logs import CsvOptions, runs_in

            names = runs_in(path, CsvOptions(entry.step_column, entry.decimal))
            fitting = {name: more for name in names if (more := match_name(entry.run, name)) is not None}
            if not fitting:
                raise ConfigError(f"{place}.run: nothing matches {entry.run}. {path} holds the runs: {some(names)}.")
            yield from ((_key(entry, wildcards | more, place), [path], [name]) for name, more in fitting.items())
        elif path.is_dir() or kind_of(path) or not (entry.path or "").endswith(("*", "}")):
            # ML-Agents writes X.csv beside the folder X, and both are one run.
            if kind_of(path) == "tables" and path.with_suffix("").is_dir() and (entry.path or "").endswith("}"):
                continue
            files = run_files(path)
            empty += [] if files else [path]
            yield _key(entry, wildcards, place), files, []
    if empty:
        plan.warnings.append(f"{place}: {some(empty)} match the path but hold no logs.")


def _zoo_runs(plan: Plan, entry: Import, place: str) -> Iterator[Match]:
    root = existing_file(entry.zoo or "", f"{place}.zoo")
    seen, unseeded = set(), []
    for folder in sorted([*root.glob("*/*_*"), *root.glob("*_*")], key=natural_order):
        named = re.fullmatch(r"(.+)_(\d+)(_[0-9a-f-]{36})?", folder.name)
        if not named or not folder.is_dir():
            continue
        arguments = "".join(path.read_text(errors="replace") for path in folder.glob("*/args.yml"))
        seed = _zoo_argument(arguments, "seed")
        if seed is None or not seed.isdecimal():
            seed = named[2]
            unseeded.append(folder)
        wildcards = {
            "env": entry.env or _zoo_argument(arguments, "env") or named[1],
            "agent": entry.agent or folder.resolve().parent.name,
        }
        if (key := _key(entry, wildcards | {"seed": seed}, place)) in seen:
            plan.warnings.append(
                f"{place}: {folder} repeats seed {seed}. It counts as another run, which may be no independent one."
            )
            key = _key(entry, wildcards | {"seed": f"{seed}-{named[2]}{named[3] or ''}"}, place)
        seen.add(key)
        yield key, run_files(folder), []
    if unseeded:
        plan.warnings.append(
            f"{place}: no args.yml gives a seed for {some(unseeded, 3)}, so the folder's counter stands in."
        )


def _zoo_argument(text: str, name: str) -> str | None:
    """args.yml is a pickled OrderedDict in YAML's clothes, so it is searched, never loaded."""
    found = re.search(rf"^(?:[ -]*- {name}\s+- |{name}: )['\"]?([^\s'\"]+)", text, re.MULTILINE)
    return found[1] if found else None
