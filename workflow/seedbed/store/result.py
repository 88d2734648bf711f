"""What a run in the store came to."""

from msgspec import field

from seedbed.info_keys import Reductions
from seedbed.records import Record
from seedbed.status import Status, StopReason

# The revision of the trainer that started a run. It rises when a fault is fixed that stored runs may have.
REVISION = 3
# Among an evaluation's means, the share of its episodes that `max_episode_steps` ended, if any.
CUT_SHARE = "cut"


class EvaluationResult(Record, frozen=True):
    """What a final evaluation or a test came to."""

    # The mean of each column over its episodes: return, length and info/KEY.
    means: dict[str, float]
    # None stands for those of the run's training.
    reductions: Reductions | None = None


class GitState(Record, frozen=True):
    commit: str
    # Whether tracked files differ from the commit.
    dirty: bool


class Outcome(Record, frozen=True, kw_only=True):
    """The facts about a trained run that its published record repeats."""

    status: Status
    stop_reason: StopReason
    steps: int
    seconds: float
    checkpoint_seconds: float
    segments: int
    exact: bool
    weights_sha256: str
    best_step: int
    warnings: list[str]
    git: GitState | None
    versions: dict[str, str]
    hardware: dict[str, str]
    # How many episodes of the evaluations during training `max_episode_steps` ended.
    cut_episodes: int = 0
    revision: int = 1
    # How its episodes and its evaluations during training reduced each key of `info`.
    reductions: Reductions = field(default_factory=dict)
    # Globs of the tags that an upgrade found to be wrong. They also chose its best model, so neither counts.
    wrong_tags: list[str] = field(default_factory=list)
    # The snapshot of the user's files that it imported, if it imported any.
    code: str | None = None
    # What its writers know this training by, if it trained with any.
    training_id: str | None = None


class RunResult(Outcome, frozen=True):
    """`result.json`, whose presence says that the run has ended."""

    latest_return: float | None
    # How many bytes of each file in `segments/` belong to the run.
    logs: dict[str, int]
