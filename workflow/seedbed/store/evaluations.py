"""The files in which the store keeps a run's final evaluation and tests."""

from typing import Any

from seedbed.config.requests import EvaluationRequest
from seedbed.files import write_json
from seedbed.records import as_plain, from_plain, read_record_if_intact
from seedbed.store.result import EvaluationResult
from seedbed.store.run import StoredRun

# A file has the means by column, and beside them this key.
_REDUCTIONS = "reductions"


def read_evaluation(run: StoredRun, request: EvaluationRequest) -> EvaluationResult | None:
    """None if the request has not been played."""
    means = read_record_if_intact(run.evaluation_file(request), dict[str, Any])
    if means is None:
        return None
    reductions = means.pop(_REDUCTIONS, None)
    return from_plain({"means": means, "reductions": reductions}, EvaluationResult)


def write_evaluation(run: StoredRun, request: EvaluationRequest, result: EvaluationResult) -> None:
    content = dict(result.means)
    if result.reductions:
        content[_REDUCTIONS] = as_plain(result.reductions)
    write_json(run.evaluation_file(request), content, durable=True)
