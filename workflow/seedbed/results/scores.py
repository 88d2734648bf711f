"""The evaluations of a trained run, as an experiment keeps them beside the store's."""

from msgspec import field

from seedbed.config.requests import EvaluationRequest
from seedbed.config.spec import DIGEST_KEY
from seedbed.info_keys import Reductions
from seedbed.records import Record
from seedbed.store.result import EvaluationResult
from seedbed.usercode.versions import CodeUse

# The mean of each column over an evaluation's episodes: return, length and info/KEY. Empty for a diverged run.
Means = dict[str, float]


class ScoredEvaluation(Record, frozen=True):
    request: EvaluationRequest
    means: Means
    # None stands for those of the run's training.
    reductions: Reductions | None = None


class Scores(Record, frozen=True):
    """Evaluations of the run that has this fingerprint and whose result has this digest."""

    fingerprint: str
    digest: str = field(name=DIGEST_KEY)
    # The final evaluation comes first.
    evaluations: list[ScoredEvaluation]
    # The version of the code of its `player`, if it has one.
    player_code: CodeUse | None = None

    def result(self, request: EvaluationRequest) -> EvaluationResult | None:
        """The result of a request, or None if it has not been played."""
        for evaluation in self.evaluations:
            if evaluation.request == request:
                return EvaluationResult(evaluation.means, evaluation.reductions)
        return None

    def means(self, request: EvaluationRequest) -> Means | None:
        result = self.result(request)
        return result.means if result else None
