"""The evaluate step: a trained run's final evaluation and tests. It plays only what no one has played."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from seedbed.config.requests import EvaluationRequest
from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.plan.jobs import Evaluate
from seedbed.process.calls import in_fork
from seedbed.process.preloading import preload
from seedbed.process.script import prepare_libraries
from seedbed.records import read_record_if_intact, write_record
from seedbed.results.commands import commands_snapshot
from seedbed.results.finished import FinishedRun, finished_run
from seedbed.results.scores import ScoredEvaluation, Scores
from seedbed.runners.registry import policy_runner_for
from seedbed.status import Status
from seedbed.steps.own_code import EndedRunCode
from seedbed.store.evaluations import read_evaluation, write_evaluation
from seedbed.store.inputs import with_absolute_paths
from seedbed.store.result import EvaluationResult, Outcome
from seedbed.store.run import StoredRun
from seedbed.usercode.versions import Versions


def evaluate(job: Evaluate) -> None:
    """Writes the run's scores, from the store if it has the run, and else from the models in `runs/`."""
    run = job.source.run
    with job.publishing() as staged:
        staged.follow(run.result_file)
        finished = finished_run(run, job.layout.run(job.key))
        if finished is None:
            raise run.unfinished_error()
        outcome = finished.outcome
        has_policy = job.requests.final.is_played(finished.spec()) and outcome.status != Status.DIVERGED
        earlier = _earlier_scores(job, outcome)
        evaluations, code = [], job.source.code
        for request in job.requests.all():
            result = earlier.result(request) if has_policy else EvaluationResult({})
            if result is None:
                with _naming_the_test(job, request):
                    result = _result(job, finished, request)
            evaluations.append(ScoredEvaluation(request, result.means, result.reductions))
            if code:
                Versions(run.folder.parent).publish((code.for_test(request) or code).lineage, job.layout.folder)
        of_loader = code.for_test(job.requests.final) if code else None
        write_record(staged.layout.scores(job.key), Scores(run.fingerprint, outcome.digest, evaluations, of_loader))


def evaluate_and_store(run: StoredRun, request: EvaluationRequest) -> None:
    """Plays a request with the store's model."""
    spec = run.spec()
    policy = run.folder / policy_runner_for(spec).policy_file(request.model)
    result = _play(spec, policy, request, EndedRunCode.in_store(run), run.options().replay)
    write_evaluation(run, request, result)


@contextmanager
def _naming_the_test(job: Evaluate, request: EvaluationRequest) -> Iterator[None]:
    """A test that is added to finished runs meets no precheck."""
    try:
        yield
    except UserError as error:
        name = next((name for name, test in job.requests.tests.items() if test == request), None)
        if name is None or not request.env_keys():
            raise UserError(f"{job.key}: its final evaluation failed. {error}") from None
        raise UserError(f"{job.key}: tests.{name}: {error}") from None


def _earlier_scores(job: Evaluate, outcome: Outcome) -> Scores:
    fingerprint = job.source.run.fingerprint
    scores = read_record_if_intact(job.layout.scores(job.key), Scores)
    if scores and (scores.fingerprint, scores.digest) == (fingerprint, outcome.digest):
        return scores
    return Scores(fingerprint, outcome.digest, [])


def _result(job: Evaluate, finished: FinishedRun, request: EvaluationRequest) -> EvaluationResult:
    run, spec = finished.stored, finished.spec()
    is_in_store = finished.store_has_this_training()
    if is_in_store and (result := read_evaluation(run, request)):
        return result
    name = policy_runner_for(spec).policy_file(request.model)
    policy = finished.intact_file(name)
    if policy is None:
        raise UserError(
            f"Neither {finished.published} nor {run.folder} has an intact {name}. "
            "Restore it, or delete both folders to train the run again."
        )
    results = job.layout.folder
    code = EndedRunCode(run.folder.parent, results, job.source.code, finished.outcome, commands_snapshot(job.layout))
    result = _play(spec, policy, request, code, job.replay)
    if is_in_store:
        write_evaluation(run, request, result)
    return result


def _play(
    spec: RunSpec, policy: Path, request: EvaluationRequest, code: EndedRunCode, may_probe: bool
) -> EvaluationResult:
    """Each request has a process of its own, so its score depends on neither training nor the requests before it."""
    prepare_libraries(spec.torch_threads)
    spec = with_absolute_paths(request.player.applied_to(spec) if request.player else spec)
    with code.playing(spec, request):
        preload([spec])
        return in_fork(partial(policy_runner_for(spec).evaluate, spec, policy.absolute(), request, may_probe))
