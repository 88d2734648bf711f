"""The evaluate step: a trained run's final evaluation and tests. It plays only what no one has played."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from seedbed.config.requests import EvaluationRequest
from seedbed.config.spec import RunSpec
from seedbed.errors import UserError
from seedbed.files import read_json_or, write_json
from seedbed.plan.jobs import Evaluate
from seedbed.records import read_record_if_intact, write_record
from seedbed.results import first_release
from seedbed.results.commands import commands_snapshot
from seedbed.results.record import published_copy
from seedbed.results.scores import Evaluation, Means, Scores
from seedbed.status import Status
from seedbed.steps.audit import audit
from seedbed.steps.own_code import EndedRunCode
from seedbed.steps.script import prepare_libraries
from seedbed.store.code.versions import Versions
from seedbed.store.models import is_whole_model
from seedbed.store.result import Outcome
from seedbed.store.run import StoredRun


def evaluate(job: Evaluate) -> None:
    """Writes the run's scores, from the store if it has the run, and else from the models in `runs/`."""
    run, file = job.source.run, job.layout.scores(job.key)
    with job.stamping() as files:
        outcome, spec = _outcome(job)
        found = audit(run, job.layout.run(job.key), spec, outcome)
        earlier = _earlier_scores(job, outcome, trust_first_release=not found.rescored_because)
        evaluations = []
        for request in job.requests.all():
            means = {} if outcome.status == Status.DIVERGED else earlier.means(request)
            if means is None:
                with _naming_the_test(job, request):
                    means = _means(job, outcome, request)
            evaluations.append(Evaluation(request, means))
            if test := job.source.code and job.source.code.for_test(request):
                Versions(run.folder.parent).publish(test.lineage, job.layout.folder)
        write_record(file, Scores(run.fingerprint, outcome.weights_sha256, evaluations))
        files.append(file)


def stored_evaluation(run: StoredRun, request: EvaluationRequest) -> Means:
    """Plays a request with the store's model, once."""
    file = run.evaluation_file(request)
    means = read_json_or(file, None)
    if means is None:
        means = _play(run.spec(), run.folder, request, EndedRunCode.in_store(run))
        write_json(file, means, durable=True)
    return means


@contextmanager
def _naming_the_test(job: Evaluate, request: EvaluationRequest) -> Iterator[None]:
    """A test that is added to finished runs meets no precheck."""
    try:
        yield
    except UserError as error:
        name = next((name for name, test in job.requests.tests.items() if test == request), None)
        if name is None or not request.env_keys():
            raise
        raise UserError(f"{job.key}: tests.{name}: {error}") from None


def _outcome(job: Evaluate) -> tuple[Outcome, RunSpec]:
    run = job.source.run
    try:
        return run.require_result(), run.spec()
    except UserError:
        if record := published_copy(job.layout.run(job.key), run.fingerprint):
            return record, record.run_spec()
        raise


def _earlier_scores(job: Evaluate, outcome: Outcome, trust_first_release: bool) -> Scores:
    fingerprint = job.source.run.fingerprint
    scores = read_record_if_intact(job.layout.scores(job.key), Scores)
    if scores and (scores.fingerprint, scores.weights_sha256) == (fingerprint, outcome.weights_sha256):
        return scores
    evaluations = []
    if trust_first_release and not job.source.run.has_ended():
        evaluations = first_release.evaluations(job.layout, job.key, fingerprint)
    return Scores(fingerprint, outcome.weights_sha256, evaluations)


def _means(job: Evaluate, outcome: Outcome, request: EvaluationRequest) -> Means:
    run, folder = job.source.run, job.layout.run(job.key)
    if run.has_ended() and (means := read_json_or(run.evaluation_file(request), None)) is not None:
        return means
    record = published_copy(folder, run.fingerprint)
    if record and record.weights_sha256 != outcome.weights_sha256:
        record = None
    code = EndedRunCode(run.folder.parent, job.layout.folder, job.source.code, outcome, commands_snapshot(job.layout))
    if record and is_whole_model(folder / request.model_file, record.run_spec()):
        means = _play(record.run_spec(), folder, request, code)
    elif run.has_ended() and is_whole_model(run.folder / request.model_file, run.spec()):
        means = _play(run.spec(), run.folder, request, code)
    else:
        raise UserError(
            f"{job.key}: cannot be evaluated, since neither {folder} nor {run.folder} has an intact "
            f"{request.model_file}. Restore it, or delete both folders to train the run again."
        )
    if run.has_ended():
        write_json(run.evaluation_file(request), means, durable=True)
    return means


def _play(spec: RunSpec, folder: Path, request: EvaluationRequest, code: EndedRunCode) -> Means:
    prepare_libraries(spec.torch_threads)
    with code.playing(spec, request):
        from seedbed.training.agents import prepare_torch
        from seedbed.training.evaluation import final_evaluation

        prepare_torch(spec)
        return final_evaluation(spec, folder, request)
