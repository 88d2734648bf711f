"""Opens a finished run: in the store, or else in its published folder, which may have become the last copy."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.results.record import TrainedRecord, published_copy
from seedbed.runners.registry import runner_for
from seedbed.store.reading import DamagedRunError, open_run
from seedbed.store.result import Outcome
from seedbed.store.run import StoredRun


@dataclass(frozen=True)
class FinishedRun:
    """A run that has ended, be it by diverging."""

    outcome: Outcome
    # The copy that the outcome comes from.
    folder: Path
    stored: StoredRun
    published: Path | None

    @property
    def is_in_store(self) -> bool:
        return self.folder == self.stored.folder

    def spec(self) -> RunSpec:
        """Works without the store."""
        record = self._published_record()
        return record.run_spec() if record else self.stored.spec()

    def store_has_this_training(self) -> bool:
        """Also where its logs are damaged. The store may hold another training of the run than the results do."""
        with suppress(UserError):
            return self.stored.require_result().digest == self.outcome.digest
        return False

    def intact_file(self, name: str) -> Path | None:
        """An undamaged copy of one of the files that the outcome lists."""
        spec = self.spec()
        copies = (folder / name for folder in self._folders())
        return next((file for file in copies if runner_for(spec.algo).is_intact(spec, file)), None)

    def _folders(self) -> Iterator[Path]:
        if self.store_has_this_training():
            yield self.stored.folder
        if self.published and self._published_record():
            yield self.published

    def _published_record(self) -> TrainedRecord | None:
        record = published_copy(self.published, self.stored.fingerprint) if self.published else None
        return record if record and record.digest == self.outcome.digest else None


def finished_run(stored: StoredRun, published: Path | None) -> FinishedRun | None:
    """None if neither has the run. The published copy also takes the place of a damaged one in the store.

    :param published: the run's folder in the results. None for a trial or a member of a game.
    """
    if stored.has_ended():
        with suppress(DamagedRunError):
            return FinishedRun(open_run(stored).result, stored.folder, stored, published)
    if published and (record := published_copy(published, stored.fingerprint)):
        return FinishedRun(record, published, stored, published)
    if result := stored.result():  # Whatever reads its logs reports the damage.
        return FinishedRun(result, stored.folder, stored, published)
    return None


def is_finished(stored: StoredRun, published: Path | None) -> bool:
    """Whether `finished_run` would find the run. It reads no file for one that the store has.

    :param published: the run's folder in the results. None for a trial or a member of a game.
    """
    return stored.has_ended() or finished_run(stored, published) is not None
