"""Brings one older run's records up to date. Final scores that may be wrong are dropped, so jobs evaluate again."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

from msgspec.structs import replace

from seedbed.config.schema.trackers import own_writers
from seedbed.errors import truncated_list
from seedbed.info_keys import Reductions
from seedbed.migrations.old_json import read_json_or
from seedbed.migrations.reductions import may_reduce_otherwise, published_reductions, stored_reductions
from seedbed.migrations.resuming import UpgradeWarnings
from seedbed.migrations.run_groups import Migration, OldRun, RunGroup
from seedbed.migrations.store import EARLIER_REQUEST
from seedbed.records import read_record_if_intact, write_record
from seedbed.results.layout import RESULTS_FORMAT, RUN_RECORD, Layout
from seedbed.results.manifests import rewrite
from seedbed.results.record import published_copy
from seedbed.results.scores import Scores
from seedbed.runners.sb3.files import MODELS, is_whole_model, list_files, wrapper_stats_file
from seedbed.status import StopReason
from seedbed.store.checkpoints import checkpoint_files, peek_header
from seedbed.store.result import Outcome, RunResult
from seedbed.store.run import FORMAT, StoredRun
from seedbed.store.tracking import Receipt, ReceiptFile, StepRange, TrackedRun
from seedbed.usercode.copies import Copies
from seedbed.usercode.versions import Version

# Warnings that no longer hold, or that are worked out anew here.
_OUTDATED = re.compile(
    r"The run reads .+, which depends_on|An earlier release (stored|got)|This run of an earlier release"
    r"|\S+ reuses its observation array|The info key .+ is true or false"
)
_KNOWN_FAULTS = re.compile(r"An earlier release got this run wrong: (.+)\. `seedbed retrain")

OutcomeT = TypeVar("OutcomeT", bound=Outcome)


@dataclass(frozen=True)
class Audit:
    """What a release got wrong in a run."""

    # Why the logged returns are wrong, though a new evaluation is right.
    wrong_measures: list[str] = field(default_factory=list)
    # The names of the wrappers whose statistics evaluations lacked. A checkpoint may still have them.
    lacked_statistics: list[str] = field(default_factory=list)
    # Faults that only training it again can fix.
    faults: list[str] = field(default_factory=list)
    # Whether a resume replayed one episode, which does not prove it exact.
    needed_a_replay: bool = False
    has_wrong_tests: bool = False


@dataclass(frozen=True)
class EnvInspection:
    """What building the env has shown of all of a group's runs."""

    version: Version | None = None
    snapshot: str | None = None
    # Whether a final evaluation may come out otherwise in a process that has not trained.
    is_to_rescore: bool = False
    audit: Audit = Audit()
    # For the runs of the trainer's first revision.
    first_audit: Audit = Audit()


def missing_stats_message(wrapper: str) -> str:
    return f"evaluations lacked the statistics that {wrapper} had learned"


class OldRunFiles:
    """One marked run, in the store and in the experiment's results."""

    def __init__(self, job: Migration, group: RunGroup, old: OldRun) -> None:
        self._group, self._old = group, old
        self._layout = Layout(Path(job.results))
        self.stored = StoredRun(Path(job.store, old.fingerprint))
        self._result = read_record_if_intact(self.stored.result_file, RunResult)
        copies = (published_copy(self._layout.run(key), old.fingerprint) for key in old.published)
        # None for a run that has not ended.
        self.outcome: Outcome | None = self._result or next(copies, None)
        # Where its models are.
        self._folder = self.stored.folder
        if self.outcome and not self._result:
            self._folder = self._layout.run(old.published[0])

    def _progress(self) -> dict[str, Any]:
        for file in checkpoint_files(self.stored.checkpoints):
            with suppress(OSError, ValueError):
                return peek_header(file)["progress"]
        return {}

    def revision(self) -> int | None:
        """None for a run that has nothing to go on from."""
        if self.outcome:
            return self.outcome.revision
        progress = self._progress()
        return progress.get("revision", 1) if progress else None

    def was_resumed(self) -> bool:
        if self.outcome:
            return self.outcome.segments > 1
        return len(list(self.stored.segments.glob("events.*"))) > 1

    def reduces_otherwise(self) -> bool:
        """Whether a stored evaluation may have a mean of `info` that today's defaults would not give."""
        stored = [read_json_or(file, {}) for file in self.stored.folder.glob("evaluations/*.json")]
        for key in self._old.published:
            if scores := read_record_if_intact(self._layout.scores(key), Scores):
                stored += [evaluation.means for evaluation in scores.evaluations]
        episodes = max((request.episodes for request in self._group.options.evaluations), default=1)
        return any(may_reduce_otherwise(self._group.spec.info, means, episodes) for means in stored)

    def problems(self, found: EnvInspection) -> list[str]:
        """Why its numbers may be wrong in a way that only training again can fix."""
        if self.revision() is None:
            return []
        problems = self._faults(found)
        if newer := self._newer_inputs(found):
            problems.append(
                f"it did not record the content of {truncated_list(newer)}, which is newer. "
                "`seedbed verify` tells whether more than the date has changed"
            )
        return problems

    def migrate(self, found: EnvInspection) -> None:
        run, layout = self.stored, self._layout
        if run.is_locked():
            return
        is_to_rescore = self._is_to_rescore(found)
        if self._result is not None:
            if is_to_rescore and (run.folder / "evaluations").exists():
                (run.folder / "evaluations").rename(run.folder / f"evaluations-before-{uuid4().hex[:8]}")
            self._write_receipts(self._result)
            result = self._migrated(self._result, found, stored_reductions(run, self._result.logs))
            write_record(run.result_file, result, FORMAT, durable=True)
        elif run.checkpoint_step():
            run.write(UpgradeWarnings(list(self._warnings(found))))
        for key in self._old.published:
            folder = layout.run(key)
            if self._result is not None or is_to_rescore:
                layout.scores(key).unlink(missing_ok=True)
            if self._result is None and (record := published_copy(folder, run.fingerprint)):
                migrated = self._migrated(record, found, published_reductions(folder, self._group.spec.info))
                Copies(layout.folder).take_snapshot(Copies(run.folder.parent), migrated.code)
                write = partial(write_record, record=migrated, version=RESULTS_FORMAT)
                rewrite(layout, layout.run_manifests(key)[0], folder / RUN_RECORD, write)
        Path(self._old.marker).unlink(missing_ok=True)

    def _first_audit(self, found: EnvInspection) -> Audit:
        if self.revision() != 1:
            return Audit()
        # Format 2 also read the user's source for faults, and what it found still holds.
        if earlier := read_json_or(self._folder / "audit.json", None):
            return Audit(earlier["rescored_because"], [], earlier["faults"], earlier["has_unchecked_resume"])
        return found.first_audit

    def _has_statistics(self) -> bool:
        """A run that has not ended will save them."""
        return self.outcome is None or wrapper_stats_file(self._folder / MODELS["final"]).exists()

    def _wrong_measures(self, found: EnvInspection) -> list[str]:
        first = self._first_audit(found)
        recovered = first.lacked_statistics if self._has_statistics() else []
        return [*found.audit.wrong_measures, *first.wrong_measures, *map(missing_stats_message, recovered)]

    def _wrong_tags(self, found: EnvInspection) -> list[str]:
        if self._first_audit(found).wrong_measures:
            return ["eval/*", "episode/*", "rollout/ep_*"]  # A second monitor changed the returns of training too.
        return ["eval/*"] if self._wrong_measures(found) else []

    def _faults(self, found: EnvInspection) -> list[str]:
        first = self._first_audit(found)
        faults = [*self._old.faults, *found.audit.faults, *first.faults]
        if not self._has_statistics():
            faults += map(missing_stats_message, first.lacked_statistics)
        if self.outcome is None:
            faults += self._wrong_measures(found)  # Its curves would be wrong up to here, and right from here on.
        elif self.outcome.stop_reason == StopReason.THRESHOLD:
            faults += [f"it stopped at a score that was wrong, as {cause}" for cause in self._wrong_measures(found)]
        for text in self.outcome.warnings if self.outcome else self._progress().get("warnings", []):
            if known := _KNOWN_FAULTS.match(text):
                faults += known[1].split("; ")
            elif "reuses its observation array" in text:
                faults.append("a reset overwrote its episodes' last observations, from which it bootstrapped")
        return list(dict.fromkeys(faults))

    def _is_to_rescore(self, found: EnvInspection) -> bool:
        has_other_means = self._group.options.replay and self.reduces_otherwise()
        if not (found.is_to_rescore or has_other_means or found.audit.has_wrong_tests or self._wrong_measures(found)):
            return False
        return all(is_whole_model(self._folder / name, self._group.spec) for name in MODELS.values())

    def _newer_inputs(self, found: EnvInspection) -> list[str]:
        """The paths of the inputs that the run did not record and that are newer than it is."""
        trained = self._folder / ("model.zip" if self.outcome else "spec.json")
        if found.version is None or not trained.exists():
            return []
        hashes = found.version.source_hashes[-1]
        unrecorded = list(hashes.data)
        if (self.outcome.code if self.outcome else self.stored.imported_so_far()) is None:
            # Beside a `code_version`, format 1 hashed no module at all.
            unrecorded += hashes.files if self._group.spec.code_version else hashes.imported
        trained_at = trained.stat().st_mtime
        return [
            file.path
            for file in unrecorded
            if any(place.exists() and place.stat().st_mtime > trained_at for place in file.places(Path.cwd()))
        ]

    def _warnings(self, found: EnvInspection) -> Iterator[str]:
        """For what is left once its scores are played again, or where the user has chosen to keep it."""
        if self.outcome and (causes := self._wrong_measures(found)):
            yield (
                f"An earlier release measured this run wrongly: {'; '.join(causes)}. Its final score is played anew, "
                f"and its curves of {', '.join(self._wrong_tags(found))} are left out. `seedbed retrain` renews them."
            )
        if faults := self._faults(found):
            yield f"An earlier release got this run wrong: {'; '.join(faults)}. `seedbed retrain` fixes it."
        if self._has_unchecked_resume(found):
            yield (
                "An earlier release resumed this run, and that resume was not checked, so the run may differ from an "
                "unbroken one. `seedbed verify` tells."
            )
        if newer := self._newer_inputs(found):
            yield (
                f"An earlier release stored this run without recording {truncated_list(newer)}, which may have "
                "changed since. `seedbed verify` tells, and `seedbed retrain` trains it again."
            )

    def _has_unchecked_resume(self, found: EnvInspection) -> bool:
        return self.was_resumed() and self._first_audit(found).needed_a_replay

    def _migrated(self, outcome: OutcomeT, found: EnvInspection, reductions: Reductions) -> OutcomeT:
        warnings = [text.replace("retrain --old", "retrain") for text in outcome.warnings if not _OUTDATED.match(text)]
        code = outcome.code
        if code is None and found.version is not None and not found.version.edits:
            code = found.snapshot
        return replace(
            outcome,
            warnings=list(dict.fromkeys([*warnings, *self._warnings(found)])),
            exact=outcome.exact and not self._has_unchecked_resume(found),
            code=code,
            files=list(
                dict.fromkeys([*outcome.files, *list_files(self._folder)])
            ),  # Statistics may have been recovered.
            wrong_tags=self._wrong_tags(found),
            reductions=outcome.reductions or reductions,
        )

    def _write_receipts(self, result: RunResult) -> None:
        """The writers that a run of format 1 trained with have all of it."""
        run = self.stored
        earlier = run.requests().get(EARLIER_REQUEST)
        if result.training_id is None and earlier is not None:
            tracked = TrackedRun.of_ended(run.fingerprint, result, run.spec(), self._group.options)
            for call in own_writers(earlier.options.writers):
                ReceiptFile(run.folder.parent, tracked, call).write(Receipt([StepRange(0)]))
