"""How a published run's policy is played, for videos and `seedbed.load`."""

from dataclasses import dataclass
from pathlib import Path

from seedbed.config.fingerprint import digest
from seedbed.config.requests import EvaluationRequest
from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.records import as_plain, read_record_if_intact
from seedbed.results.layout import Layout, run_key
from seedbed.results.record import ImportedRecord, TrainedRecord, read_run_record, trained_record
from seedbed.results.scores import Scores
from seedbed.usercode.sources import SourceFile
from seedbed.usercode.versions import Versions


@dataclass(frozen=True)
class PublishedPolicy:
    # It has the capability `plays` if there is a policy.
    spec: RunSpec
    # The code of its loader, beside that of its training.
    files: list[SourceFile]
    # Changes with what it would play.
    digest: str
    # The final evaluation, if that is known.
    evaluation: EvaluationRequest | None


def published_policy(layout: Layout, record: TrainedRecord) -> PublishedPolicy:
    """The policy as the run's final evaluation played it."""
    spec, training = record.run_spec(), [record.fingerprint, record.digest]
    key = run_key(record.env, record.agent, record.seed)
    published, scores = read_run_record(layout.run(key)), read_record_if_intact(layout.scores(key), Scores)
    final, version = None, None
    if isinstance(published, ImportedRecord) and published.original:
        final = published.original.evaluation
    elif scores and [scores.fingerprint, scores.digest] == training:
        final = scores.evaluations[0].request
        version = Versions(layout.folder).named(scores.player_code) if scores.player_code else None
    if final is None or final.player is None:
        return PublishedPolicy(spec, [], digest(training), final)
    return PublishedPolicy(
        final.applied_to(spec), version.files if version else [], digest([*training, as_plain(final)]), final
    )


def imported_training(folder: Path, name: str) -> TrainedRecord:
    """The record of the training behind an imported run, or the reason why the run has no model.

    :param name: the run, in words.
    """
    record = trained_record(folder)
    if record is None:
        raise UserError(
            f"{name} was imported as logs, so it has no model. If Seedbed trained it, run snakemake here while that "
            "experiment is in its place."
        )
    # A run of a library has a model, even if its record lists no files.
    if (record.files or record.run_spec().library) and not any((folder / file).exists() for file in record.files):
        raise UserError(
            f"{name} was imported, and came without its models. An archive has them only if it was made with --models, "
            "and an experiment of Seedbed 0.1 needs `seedbed upgrade` first."
        )
    return record
