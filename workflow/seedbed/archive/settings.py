"""Packs the config, and the files that it names."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from seedbed.archive.draft import ArchiveDraft
from seedbed.archive.paths import ArchivePaths, is_inside
from seedbed.archive.secrets import SecretRemover
from seedbed.config.resolved import as_yaml
from seedbed.config.yaml_file import read_yaml
from seedbed.errors import UserError
from seedbed.importers.plan.imports import score_files
from seedbed.importers.plan.zoo import trained_agent, zoo_argument
from seedbed.plan.plan import Plan
from seedbed.records import as_plain
from seedbed.results.layout import Layout
from seedbed.runners.registry import all_runners
from seedbed.store.inputs import files_at, hashed_paths
from seedbed.usercode.sources import is_private

CONFIG = Path("config.yaml")


def config_text(raw: dict[str, Any], places: ArchivePaths, secrets: SecretRemover) -> str:
    """The config as one file whose paths lead into the archive. If that is config.yaml, it keeps its comments."""
    config = copy.deepcopy(raw)
    config.pop("store_dir", None)
    if "results_dir" in config:
        config["results_dir"] = _moved(config["results_dir"], places.results_dir)
    for entry in _entries(config):
        relocate_settings(entry, places)
    for entry in _as_list(config.get("imports")):
        for key in ("path", "zoo", "scores", "results"):
            if entry.get(key):
                entry[key] = _relocated(entry[key], places)
    text = as_yaml(secrets.in_config(config))
    with suppress(UserError, UnicodeDecodeError):
        as_written = CONFIG.read_text(encoding="utf-8") if as_yaml(read_yaml(CONFIG)) == text else text
        if not secrets.has_any(as_written):
            return as_written
    return text


def relocate_settings(entry: dict[str, Any], places: ArchivePaths) -> None:
    """Changes the keys of an env, an agent, a game or a role that name files. None of them is in a fingerprint."""
    # A tracker's settings name the author's account, and may hold a key.
    entry.pop("writers", None)
    for key in ("depends_on", "init_from", "zoo", "policy", "initial"):
        if isinstance(entry.get(key), list):
            entry[key] = [_if_file(key, item, places) for item in entry[key]]
        elif key in entry:
            entry[key] = _if_file(key, entry[key], places)


def _if_file(key: str, value: Any, places: ArchivePaths) -> Any:
    if not isinstance(value, str):
        return value
    if key in ("policy", "initial") and not (value.endswith(".zip") or "/" in value):
        return value
    return _relocated(value, places)


def _relocated(path: str, places: ArchivePaths) -> str:
    return _moved(path, places.of(path))


def _moved(path: str, place: Path) -> str:
    return path if Path(path) == place else place.as_posix()


def _entries(holder: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for section in ("envs", "agents", "games", "roles", "per_env", "ablate"):
        entries = holder.get(section)
        for entry in entries.values() if isinstance(entries, dict) else ():
            if entry:
                yield entry
                yield from _entries(entry)


def _as_list(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def zoo_files(raw: dict[str, Any]) -> list[Path]:
    """The files of hyperparameters that the config names."""
    return [Path(entry["zoo"]) for entry in _entries(raw) if isinstance(entry.get("zoo"), str)]


def files_read_with(file: Path) -> list[Path]:
    """A file, and those beside it that some runner reads with it."""
    return list(dict.fromkeys(each for runner in all_runners() for each in runner.files_with(file)))


def pack_inputs(plan: Plan, draft: ArchiveDraft) -> None:
    """Packs the files of `depends_on`, and the models that runs start from or play."""
    templates = [*plan.deferred, *(template for test in plan.sequential_tests for template in test.templates)]
    planned = as_plain([[run.spec for run in plan.trained], templates, plan.games])
    for path in map(Path, dict.fromkeys(hashed_paths(planned))):
        for file in files_at(path) if path.is_dir() else files_read_with(path):
            if is_private(file.relative_to(path if path.is_dir() else path.parent)):
                raise UserError(
                    f"{file}: looks like a secret, a repository or a virtual env, so it is not packed. But the runs "
                    "depend on it, and would train again without it. List only your data in `depends_on`."
                )
            draft.copy(file)
    pairings = [*plan.experiment.pairings, *plan.experiment.roles]
    for data in (data for each in pairings for data in (*each.env.depends_on, *each.settings.depends_on)):
        if not is_inside(data):
            draft.notes.append(
                f"{draft.places.of(data)} lay outside the experiment's folder. If the code or the `kwargs` name its "
                "old place, `seedbed verify` needs a copy there."
            )


def pack_imports(plan: Plan, draft: ArchiveDraft) -> None:
    """Packs the logs that were read, and no other file of their folders."""
    for run in plan.imported:
        for file in run.source.files:
            draft.copy(Path(file.path))
        if run.source.published:
            _pack_scores_of(Layout(Path(run.source.published.table).parents[1]), draft)
    for entry in plan.experiment.config.imports:
        if entry.scores:
            for path, _ in score_files(entry.scores, "imports"):
                draft.copy(path)
        if entry.results:
            _pack_scores_of(Layout(Path(entry.results).expanduser()), draft)
        if entry.zoo:
            _pack_zoo_arguments(Path(entry.zoo).expanduser(), draft)


def _pack_scores_of(other: Layout, draft: ArchiveDraft) -> None:
    draft.copy(other.experiment_record)
    draft.copy(other.table("scores"))


def _pack_zoo_arguments(root: Path, draft: ArchiveDraft) -> None:
    """Only what names a run. The rest has the author's paths and accounts."""
    for file in [*root.glob("*/*_*/*/args.yml"), *root.glob("*_*/*/args.yml")]:
        text = file.read_text(errors="replace")
        lines = [f"{name}: {value}\n" for name in ("env", "seed") if (value := zoo_argument(text, name))]
        if start := trained_agent(text):
            lines.append(f"trained_agent: {'/'.join(start)}\n")
        draft.write(draft.places.of(file), "".join(lines), file)
