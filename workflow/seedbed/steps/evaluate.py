"""The evaluate step: a trained run's final evaluation and tests. It plays only what no one has played."""

from collections.abc import Iterator
from contextlib import contextmanager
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
from seedbed.results.record import published_copy
from seedbed.results.scores import ScoredEvaluation, Scores
from seedbed.status import Status
from seedbed.steps.own_code import EndedRunCode
from seedbed.store.evaluations import read_evaluation, write_evaluation
from seedbed.store.inputs import with_absolute_paths
from seedbed.store.models import is_whole_model
from seedbed.store.reading import open_run
from seedbed.store.result import EvaluationResult, Outcome, RunResult
from seedbed.store.run import StoredRun
from seedbed.usercode.versions import Versions


def evaluate(job: Evaluate) -> None:
    """Writes the run's scores, from the store if it has the run, and else from the models in `runs/`."""
    run = job.source.run
    with job.publishing() as staged:
        staged.follow(run.result_file)
        outcome = _outcome(job)
        earlier = _earlier_scores(job, outcome)
        evaluations = []
        for request in job.requests.all():
            result = EvaluationResult({}) if outcome.status == Status.DIVERGED else earlier.result(request)
            if result is None:
                with _naming_the_test(job, request):
                    result = _result(job, outcome, request)
            evaluations.append(ScoredEvaluation(request, result.means, result.reductions))
            if code := job.source.code:
                Versions(run.folder.parent).publish((code.for_test(request) or code).lineage, job.layout.folder)
        write_record(staged.layout.scores(job.key), Scores(run.fingerprint, outcome.weights_sha256, evaluations))


def evaluate_and_store(run: StoredRun, request: EvaluationRequest) -> None:
    """Plays a request with the store's model."""
    result = _play(run.spec(), run.folder, request, EndedRunCode.in_store(run), run.options().replay)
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


def _outcome(job: Evaluate) -> Outcome:
    run = job.source.run
    try:
        return open_run(run).result
    except UserError:
        if record := published_copy(job.layout.run(job.key), run.fingerprint):
            return record
        raise


def _earlier_scores(job: Evaluate, outcome: Outcome) -> Scores:
    fingerprint = job.source.run.fingerprint
    scores = read_record_if_intact(job.layout.scores(job.key), Scores)
    if scores and (scores.fingerprint, scores.weights_sha256) == (fingerprint, outcome.weights_sha256):
        return scores
    return Scores(fingerprint, outcome.weights_sha256, [])


def _result(job: Evaluate, outcome: Outcome, request: EvaluationRequest) -> EvaluationResult:
    run, folder = job.source.run, job.layout.run(job.key)
    # The store may hold another training of the run than the results do.
    stored = read_record_if_intact(run.result_file, RunResult)
    is_in_store = stored is not None and stored.weights_sha256 == outcome.weights_sha256
    if is_in_store and (result := read_evaluation(run, request)):
        return result
    record = published_copy(folder, run.fingerprint)
    if record and record.weights_sha256 != outcome.weights_sha256:
        record = None
    code = EndedRunCode(run.folder.parent, job.layout.folder, job.source.code, outcome, commands_snapshot(job.layout))
    spec = record.run_spec() if record else run.spec()
    if is_in_store and is_whole_model(run.folder / request.model_file, spec):
        result = _play(spec, run.folder, request, code, job.replay)
    elif record and is_whole_model(folder / request.model_file, spec):
        result = _play(spec, folder, request, code, job.replay)
    else:
        raise UserError(
            f"Neither {folder} nor {run.folder} has an intact {request.model_file}. "
            "Restore it, or delete both folders to train the run again."
        )
    if is_in_store:
        write_evaluation(run, request, result)
    return result


def _play(
    spec: RunSpec, folder: Path, request: EvaluationRequest, code: EndedRunCode, may_probe: bool
) -> EvaluationResult:
    """Each request has a process of its own, so its score depends on neither training nor the requests before it."""
    prepare_libraries(spec.torch_threads)
    spec, folder = with_absolute_paths(spec), folder.absolute()
    with code.playing(spec, request):
        preload([spec])
        from seedbed.runners.sb3.model.agents import prepare_torch
        from seedbed.runners.sb3.playing.evaluation import evaluate_saved, import_as_in_training

        def play() -> EvaluationResult:
            prepare_torch(spec)
            import_as_in_training(spec)
            return evaluate_saved(spec, folder, request, may_probe)

        return in_fork(play)
