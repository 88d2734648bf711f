"""What was found in a run that the first revision of the trainer started, which had faults on some envs."""

from msgspec import field

from seedbed.config.spec import RunSpec
from seedbed.records import Record
from seedbed.store.result import FIRST_REVISION, Outcome

# Stock envs that pickle whole, and that none of the faults touched.
_PLAIN_ENVS = ("CartPole", "Pendulum", "Acrobot", "MountainCar", "FrozenLake", "Taxi", "Blackjack", "CliffWalking")


class Audit(Record, frozen=True):
    # Why its final evaluations were played again. What it logged in training has these faults still.
    rescored_because: list[str] = field(default_factory=list)
    # Faults that only training it again can mend.
    faults: list[str] = field(default_factory=list)
    # Whether it was resumed by replaying one episode, which does not prove a resume exact.
    has_unchecked_resume: bool = False
    # Why it could not be looked at, if it could not.
    failure: str | None = None


def needs_audit(spec: RunSpec, outcome: Outcome) -> bool:
    """Whether a run may have one of the faults, as far as can be told without building its env."""
    if outcome.revision > FIRST_REVISION:
        return False
    if spec.import_paths():
        return True
    return outcome.segments > 1 and not (spec.env_id or "").startswith(_PLAIN_ENVS)
