"""How a published run's policy is played, for videos and `seedbed.load`."""

from dataclasses import dataclass

from seedbed.config.fingerprint import digest
from seedbed.config.spec import RunSpec
from seedbed.records import as_plain, read_record_if_intact
from seedbed.results.layout import Layout, run_key
from seedbed.results.record import TrainedRecord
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


def published_policy(layout: Layout, record: TrainedRecord) -> PublishedPolicy:
    """The policy as the run's final evaluation played it."""
    spec, training = record.run_spec(), [record.fingerprint, record.digest]
    scores = read_record_if_intact(layout.scores(run_key(record.env, record.agent, record.seed)), Scores)
    if scores is None or scores.player_code is None or [scores.fingerprint, scores.digest] != training:
        return PublishedPolicy(spec, [], digest(training))
    final, version = scores.evaluations[0].request, Versions(layout.folder).named(scores.player_code)
    return PublishedPolicy(
        final.applied_to(spec), version.files if version else [], digest([*training, as_plain(final)])
    )
