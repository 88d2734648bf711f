"""The third level: checks whether the present code repeats a stored run: its training, and its final evaluation."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from seedbed.config.requests import EvaluationRequest
from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.files import copy_file
from seedbed.logs.points import Points
from seedbed.plan.code import PlannedCode
from seedbed.plan.plan import Plan
from seedbed.results.scores import Means
from seedbed.runners.progress import NEVER
from seedbed.runners.registry import runner_for
from seedbed.smoke_test.comparing import first_difference, other_causes
from seedbed.smoke_test.scratch import scratch_store, train_in_scratch
from seedbed.status import StopReason
from seedbed.store.evaluations import read_evaluation
from seedbed.store.reading import read_run
from seedbed.store.result import Outcome
from seedbed.store.run import RunOptions, StoredRun
from seedbed.usercode.copies import Copies
from seedbed.usercode.sources import SourceFile
from seedbed.usercode.versions import Version, Versions


@dataclass(frozen=True)
class FinalScore:
    model: Path
    request: EvaluationRequest
    means: Means


@dataclass(frozen=True)
class ReplaySample:
    """A run that earlier code made."""

    label: str
    spec: RunSpec
    points: Points
    # How far its logs go.
    steps: int
    # None if it has not ended.
    outcome: Outcome | None
    final: FinalScore | None = None

    def steps_to_train(self, quick: bool) -> int:
        """All that it has, or with `quick` its start: past an update and the end of an episode."""
        if not quick:
            return self.steps
        updates = self.points.matching(["train/*"]).step
        episodes, _ = self.points.series("episode/return")
        later = episodes[episodes >= updates.min()] if len(updates) else []
        return min(int(later[0]) + 1, self.steps) if len(later) else self.steps

    @property
    def seconds(self) -> float:
        """How long its training took."""
        _, seconds = self.points.series("time/train_seconds")
        if len(seconds):
            return float(seconds[-1])
        return self.outcome.seconds if self.outcome else 0.0


@dataclass(frozen=True)
class ReplayResult:
    steps: int
    # In sentences. None if the run was repeated.
    difference: str | None
    # The files that count and that reading the source does not find.
    imported: list[SourceFile]
    data: list[SourceFile]


def replay_check(
    sample: ReplaySample, plan: Plan, code: PlannedCode, snapshot: str | None, quick: bool
) -> ReplayResult:
    """Trains a stored run again with edited code, and compares the two.

    :param snapshot: the name of the store's copy of that code.
    :param quick: trains only past the first update and the end of an episode.
    """
    last_step, copies = sample.steps_to_train(quick), plan.code.copies
    if last_step == sample.steps and sample.outcome and sample.outcome.stop_reason != StopReason.MAX_SECONDS:
        last_step = NEVER  # It must end by itself, where the stored run did.
    options = RunOptions(label=sample.label, stop_at_step=last_step, code=code.use)
    # A whole run's checkpoints may not fit into the system's temporary folder.
    with scratch_store(plan.layout.work) as store:
        Copies(store).take_snapshot(copies, snapshot)
        plan.code.store_commits(Copies(store))
        Versions(store).write(code.use.lineage, [Version(code.use.code_hash, 0.0, [code.present])])
        try:
            run = train_in_scratch(store, sample.spec, options, snapshot)
            steps = run.require_result().steps
            is_whole = last_step == NEVER or (sample.outcome is not None and steps == sample.steps)
            difference = _difference_in_training(sample, run, is_whole)
            difference = difference or _difference_in_score(sample, run, options, is_whole)
        except UserError as error:
            steps, difference = 0, f"The new code failed. {error}"
        [version] = Versions(store).of(code.use.lineage)
        copies.take_files(Copies(store), version.files)
    return ReplayResult(steps, difference, version.source_hashes[0].imported, version.source_hashes[0].data)


def _difference_in_training(sample: ReplaySample, run: StoredRun, is_whole: bool) -> str | None:
    again = read_run(run)
    # What the edit has added to the logs changes no run.
    points = again.points.take(np.isin(again.points.tags, list(sample.points.rows_by_tag()))[again.points.tag])
    runner = runner_for(sample.spec.algo)
    before_step = None if is_whole else min(again.result.steps, sample.steps)
    difference = first_difference(runner.repeatable(sample.points), runner.repeatable(points), before_step)
    if difference:
        sentence = difference.sentence("the stored run has", "the new code gave")
    elif runner.hashes_weights and sample.outcome and is_whole and sample.outcome.digest != again.result.digest:
        sentence = f"The weights differ at step {sample.steps}."
    else:
        return None
    if sample.outcome and (causes := other_causes(sample.outcome, again.result)):
        sentence += f" The cause may also be that {'; '.join(causes)}."
    if not sample.spec.capabilities.resumes_exactly:
        sentence += " It may also never repeat itself, edited or not: `seedbed verify` tells."
    return sentence


def _difference_in_score(sample: ReplaySample, run: StoredRun, options: RunOptions, is_whole: bool) -> str | None:
    """The final evaluation may reach what training did not, such as the reward at a goal."""
    final = sample.final
    if final is None or (final.request.player and not is_whole):
        return None
    # A loader plays what the new code has written, since no hash of weights has shown that to be the same.
    if not final.request.player:
        for file in runner_for(sample.spec.algo).files_with(final.model):
            copy_file(file, run.folder / file.name)
    options = replace(options, evaluations=[final.request])
    train_in_scratch(run.folder.parent, sample.spec, options, run.planned_snapshot())
    evaluation = read_evaluation(run, final.request)
    means = evaluation.means if evaluation else {}
    for key, stored in final.means.items():
        if repr(means.get(key)) != repr(stored):
            return (
                f"Training is the same, but the final model, of step {sample.steps}, had the {key} {stored}, "
                f"and with the new code it has {means.get(key)}."
            )
    return None
