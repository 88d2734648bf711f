"""Brings a run's settings, models and code along, if another Seedbed experiment trained it."""

import os
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from seedbed.config.resolved import load_resolved
from seedbed.config.secrets import secrets_of
from seedbed.errors import UserError
from seedbed.files import copy_file
from seedbed.masking import mask_known
from seedbed.plan.runs import ImportedSource
from seedbed.records import as_json, as_plain
from seedbed.results.layout import RUN_FILES, RUN_RECORD, Layout
from seedbed.results.manifests import Staging
from seedbed.results.policy import published_policy
from seedbed.results.record import ImportedRecord, Original, RunRecord, read_run_record
from seedbed.runners.registry import runner_for
from seedbed.usercode.copies import Copies


def source_record(source: ImportedSource) -> RunRecord | None:
    """The `run.json` beside the logs, if Seedbed wrote them."""
    first = Path(source.files[0].path)
    return read_run_record(first.parent) if first.name in RUN_FILES else None


def with_original(
    record: ImportedRecord, source: ImportedSource, results: Layout, key: str, staged: Staging
) -> tuple[ImportedRecord, list[Path]]:
    """Stages the models, and copies the code. What the source has lost is kept from an earlier import of the run.

    :param key: the run's place below `runs/` in `results`.
    :return: the record with its original, and the models that were read.
    """
    folders = list(dict.fromkeys(Path(file.path).parent for file in source.files))
    folder, theirs = folders[0], source_record(source)
    if theirs is None:
        return record, []
    staged.follow(folder / RUN_RECORD)
    other = Layout(Path(os.path.abspath(folder / "../../../..")))
    try:
        # Logs that are joined from several runs have no one training.
        original = _original_of(theirs, other, results) if len(folders) == 1 else None
    except UserError as error:
        original = None
        record = replace(record, warnings=[*record.warnings, f"Its settings and models were not imported. {error}"])
    models = []
    if original:
        original = replace(original, is_altered=bool(original.is_altered or source.renames or source.options.steps_per))
        places, sizes, trained = [folder], dict(record.source_sizes), original.record
        if earlier := _earlier_import(results.run(key), original):
            places.append(results.run(key))
            evaluation, code = original.evaluation or earlier.evaluation, original.code or earlier.code
            original = replace(original, experiment=earlier.experiment, evaluation=evaluation, code=code)
        spec = trained.run_spec()
        for name in trained.files:
            if not (folder / name).exists():
                staged.follow(folder / name)
            copies = (place / name for place in places)
            if model := next((file for file in copies if runner_for(spec.algo).is_intact(spec, file)), None):
                copy_file(model, staged.layout.run(key) / name)
                sizes[str(folder / name)] = model.stat().st_size
                models.append(model)
        record = replace(record, original=original, source_sizes=sizes)
    secrets = [*secrets_of(as_plain(theirs)), *(theirs.secrets if isinstance(theirs, ImportedRecord) else [])]
    if other.resolved_config.is_file():
        secrets += _secrets_in_config(other.resolved_config.read_bytes())
    text = as_json([theirs, original])
    repeated = [secret for secret in dict.fromkeys(secrets) if mask_known(text, [secret]) != text]
    return replace(record, secrets=repeated), models


def _original_of(theirs: RunRecord, other: Layout, results: Layout) -> Original | None:
    """Also copies its code from the other experiment's results to these."""
    if isinstance(theirs, ImportedRecord):
        original, loader = theirs.original, []
    else:
        policy = published_policy(other, theirs)
        original, loader = Original(other.folder.name, theirs, policy.evaluation, theirs.code, False), policy.files
    if original is None:
        return None
    for name in original.record.files:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise UserError(f"Its {RUN_RECORD} lists {name}, which lies outside its folder.")
    original.record.run_spec()  # Its runner may not be installed here.
    copies, own = Copies(other.folder), Copies(results.folder)
    if original.code and not copies.has_snapshot(original.code):
        return replace(original, code=None)
    files = {file.path: file for file in [*copies.snapshot(original.code), *loader]}.values()
    own.take_files(copies, files)
    return replace(original, code=own.add_snapshot(files))


def _earlier_import(folder: Path, original: Original) -> Original | None:
    """The original of the run that the folder holds, if that is the same training."""
    record = read_run_record(folder)
    if not isinstance(record, ImportedRecord) or record.original is None:
        return None
    held, new = record.original.record, original.record
    return record.original if (held.fingerprint, held.digest) == (new.fingerprint, new.digest) else None


@lru_cache(maxsize=1)
def _secrets_in_config(content: bytes) -> list[str]:
    return list(secrets_of(load_resolved(content)))
