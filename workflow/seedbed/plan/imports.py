"""How `imports:` enters the plan."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from seedbed.analysis.study import ImportedScore
from seedbed.config.experiment import Experiment
from seedbed.config.metrics import Metric
from seedbed.config.models import Import
from seedbed.config.validation import ConfigError
from seedbed.errors import UserError, some
from seedbed.logs.discovery import kind_of, natural_order, run_files
from seedbed.logs.patterns import match_name, match_paths
from seedbed.plan.metrics import headline_keys, measure_of
from seedbed.plan.runs import ImportedRun, ImportedSource, RunName, SourceFile
from seedbed.plan.trained import existing_file


@dataclass
class Imports:
    """What the entries of `imports:` find."""

    runs: list[ImportedRun] = field(default_factory=list)
    scores: list[ImportedScore] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Each entry's own `score`, by env and then by the entry's place.
    score_keys: dict[str, dict[str, Metric]] = field(default_factory=dict)


@dataclass(frozen=True)
class _Part:
    """Files of one run. In a CSV of many runs, `run_names` picks its rows."""

    name: RunName
    files: list[Path]
    run_names: list[str] = field(default_factory=list)


def plan_imports(experiment: Experiment, trained: list[RunName]) -> Imports:
    """Finds the imported runs and scores, none of which may have the name of another or of a trained run."""
    found = Imports()
    owners = dict.fromkeys(trained, "agents")
    for index, entry in enumerate(experiment.config.imports):
        place = f"imports.{index}"
        try:
            names = _add_scores(found, entry, place) if entry.scores else _add_runs(found, experiment, entry, place)
        except ConfigError:
            raise
        except UserError as error:
            raise ConfigError(f"{place}: {error}") from None
        for name in names:
            if entry.score:
                found.score_keys.setdefault(name.env, {})[place] = entry.score
            if owners.setdefault(name, place) != place:
                raise ConfigError(
                    f"{place}: seed {name.seed} of {name.agent} on {name.env} also comes from {owners[name]}. "
                    "Give one of them another agent name."
                )
    return found


def _given_names(entry: Import) -> dict[str, str]:
    return entry.model_dump(include={"env", "agent"}, exclude_none=True)


def _add_scores(found: Imports, entry: Import, place: str) -> list[RunName]:
    from seedbed.logs.tabular.scores import read_scores

    path = existing_file(entry.scores or "", f"{place}.scores")
    rows, warnings = read_scores(path, _given_names(entry), entry.decimal)
    found.scores += [ImportedScore(row.env, row.agent, row.seed, row.score, row.status, path.name) for row in rows]
    found.warnings += warnings
    return [RunName(row.env, row.agent, row.seed) for row in rows]


def _add_runs(found: Imports, experiment: Experiment, entry: Import, place: str) -> list[RunName]:
    for old, new in entry.tags.items():
        if new.count("*") > old.count("*"):
            raise ConfigError(f"{place}.tags: {new} has a * that {old} does not fill. Remove it.")
    find_parts = _zoo_parts if entry.zoo else _pattern_parts
    own_output = experiment.folder.resolve()
    runs: dict[RunName, _Part] = {}
    for part in find_parts(entry, place, found.warnings):
        if files := [file for file in part.files if not file.resolve().is_relative_to(own_output)]:
            whole = runs.setdefault(part.name, _Part(part.name, []))
            whole.files.extend(files)
            whole.run_names.extend(part.run_names)
    if not runs:
        raise ConfigError(f"{place}: {entry.path or entry.zoo} holds no event file, CSV or monitor file to import.")
    for name in sorted(runs, key=lambda name: natural_order(Path(name.env, name.agent, str(name.seed)))):
        source = ImportedSource(
            place=f"{experiment.source}: {place}",
            files=[_source_file(file) for file in dict.fromkeys(runs[name].files)],
            run_names=runs[name].run_names,
            renames=entry.tags,
            score=measure_of(entry.score or headline_keys(experiment.config, name.env) or Metric()),
            on_restart=entry.on_restart,
            step_column=entry.step_column,
            decimal=entry.decimal,
        )
        found.runs.append(ImportedRun(name, source))
    return list(runs)


def _source_file(path: Path) -> SourceFile:
    status = path.stat()
    return SourceFile(str(path), status.st_size, status.st_mtime_ns)


def _run_name(entry: Import, wildcards: dict[str, str], place: str) -> RunName:
    named = _given_names(entry) | wildcards
    for key in ("env", "agent"):
        if key not in named:
            raise ConfigError(
                f"{place}: does not say which {key} its runs are of. Add {{{key}}} to the path, or `{key}: NAME`."
            )
    seed = named.get("seed", "0")
    return RunName(named["env"], named["agent"], int(seed) if seed.isdecimal() else seed)


def _pattern_parts(entry: Import, place: str, warnings: list[str]) -> Iterator[_Part]:
    pattern = entry.path or ""
    empty = []
    for path, wildcards in match_paths(os.path.expanduser(pattern)):
        if entry.run:
            yield from _parts_of_table(entry, path, wildcards, place)
        elif _may_be_a_run(path, pattern):
            files = run_files(path)
            if not files:
                empty.append(path)
            yield _Part(_run_name(entry, wildcards, place), files)
    if empty:
        warnings.append(f"{place}: {some(empty)} match the path but hold no logs.")


def _may_be_a_run(path: Path, pattern: str) -> bool:
    # ML-Agents writes X.csv beside the folder X, and both are one run.
    if pattern.endswith("}") and kind_of(path) == "tables" and path.with_suffix("").is_dir():
        return False
    # A wildcard at the end also matches files that are no logs.
    return path.is_dir() or kind_of(path) is not None or not pattern.endswith(("*", "}"))


def _parts_of_table(entry: Import, path: Path, wildcards: dict[str, str], place: str) -> list[_Part]:
    from seedbed.logs.tabular.csv_logs import CsvOptions, runs_in

    run_names = runs_in(path, CsvOptions(entry.step_column, entry.decimal))
    parts = []
    for run_name in run_names:
        if (more := match_name(entry.run or "", run_name)) is not None:
            parts.append(_Part(_run_name(entry, wildcards | more, place), [path], [run_name]))
    if not parts:
        raise ConfigError(f"{place}.run: nothing matches {entry.run}. {path} holds the runs: {some(run_names)}.")
    return parts


def _zoo_parts(entry: Import, place: str, warnings: list[str]) -> Iterator[_Part]:
    root = existing_file(entry.zoo or "", f"{place}.zoo")
    seen = set()
    unseeded = []
    for folder in sorted([*root.glob("*/*_*"), *root.glob("*_*")], key=natural_order):
        named = re.fullmatch(r"(?P<env>.+)_(?P<counter>\d+)(?P<uuid>(_[0-9a-f-]{36})?)", folder.name)
        if not named or not folder.is_dir():
            continue
        arguments = "".join(path.read_text(errors="replace") for path in folder.glob("*/args.yml"))
        seed = zoo_argument(arguments, "seed")
        if seed is None or not seed.isdecimal():
            seed = named["counter"]
            unseeded.append(folder)
        env = entry.env or zoo_argument(arguments, "env") or named["env"]
        name = RunName(env, entry.agent or folder.resolve().parent.name, int(seed))
        if name in seen:
            warnings.append(
                f"{place}: {folder} repeats seed {seed}. It counts as another run, which may be no independent one."
            )
            name = RunName(name.env, name.agent, f"{seed}-{named['counter']}{named['uuid']}")
        seen.add(name)
        yield _Part(name, run_files(folder))
    if unseeded:
        warnings.append(
            f"{place}: no args.yml gives a seed for {some(unseeded, 3)}, so the folder's counter stands in."
        )


def zoo_argument(text: str, name: str) -> str | None:
    """args.yml is a pickled OrderedDict in YAML's clothes, so it is searched, never loaded."""
    found = re.search(rf"^(?:[ -]*- {name}\s+- |{name}: )['\"]?([^\s'\"]+)", text, re.MULTILINE)
    return found[1] if found else None
