"""What a run in the store came to."""

from msgspec import field

from seedbed.config.spec import DIGEST_KEY
from seedbed.info_keys import Reductions
from seedbed.logs.foreign import ForeignLogs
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
    checkpoint_seconds: float = 0.0
    segments: int
    # Whether it ended where an unbroken run would. None if its runner cannot tell.
    exact: bool | None
    # Tells what this training made from what any other would. For SB3, it is the hash of the final weights.
    digest: str = field(name=DIGEST_KEY)
    # What the runner made beside the logs, by the path from the run's folder. The published folder gets a copy.
    files: list[str] = field(default_factory=list)
    best_step: int = 0
    warnings: list[str] = field(default_factory=list)
    git: GitState | None = None
    versions: dict[str, str] = field(default_factory=dict)
    hardware: dict[str, str] = field(default_factory=dict)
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
    # None if Seedbed wrote its logs.
    foreign_logs: ForeignLogs | None = None


class RunResult(Outcome, frozen=True):
    """`result.json`, whose presence says that the run has ended."""

    latest_return: float | None
    # How many bytes of each file in `segments/` belong to the run.
    logs: dict[str, int]
