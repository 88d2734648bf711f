"""Whether two agents' scores on an env can be compared, and why not."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum

from seedbed.config.arguments import map_values
from seedbed.config.fingerprint import digest
from seedbed.config.secrets import masked
from seedbed.config.spec import RunSpec, is_from_env
from seedbed.masking import MASK

# Numbers of steps count as alike when the larger is at most this many times the smaller.
ALIKE_BUDGETS = 1.1
# An imported run broke off if it ended before this share of its fellows' steps.
_FAR_SHORT = 0.5


class DefaultScoreSource(StrEnum):
    """Where a default score can come from, in the order of preference."""

    EVALUATION = "evaluations"
    TRAINING = "training episodes"


@dataclass(frozen=True)
class EnvIdentity:
    """The env that a run was on."""

    # Tells the env entries of other experiments apart. Runs of one entry compare, whatever their agents change in it.
    entry: tuple[str, ...]
    # Of what the env is made from.
    digest: str

    @classmethod
    def of(cls, spec: RunSpec, entry: tuple[str, ...] = ()) -> "EnvIdentity | None":
        """None for a script that builds its own env. Secrets do not count, as an archive has variables for them."""
        if spec.env_source is None:
            return None
        kwargs = {key: value for key, value in spec.env_kwargs.items() if key != "render_mode"}
        arguments = masked({"kwargs": kwargs, "wrappers": spec.env_wrappers})
        arguments = map_values(arguments, lambda value, _: MASK if is_from_env(value) or MASK in str(value) else value)
        return cls(entry, digest([spec.env_source, spec.team_return, arguments]))


@dataclass(frozen=True)
class TrainingFacts:
    """What one agent's runs on one env were like. Nothing is known of a table of scores."""

    agent: str = ""
    # None if the config names the source.
    source: DefaultScoreSource | None = None
    # The steps of its longest run.
    steps: int | None = None
    # The steps that the config gave each run. None for another tool's log, and if stop rules ended all runs.
    budget: int | None = None
    # The seed and the steps of its shortest imported run.
    shortest_import: tuple[int | str, int] | None = None
    never_updated: bool = False
    envs: frozenset[EnvIdentity] = frozenset()


class MismatchCause(StrEnum):
    OTHER_ENV = "other env"
    NEVER_UPDATED = "never updated"
    BROKE_OFF = "broke off"
    BUDGET_NOT_KEPT = "budget not kept"
    NO_COMMON_SOURCE = "no common source"


@dataclass(frozen=True)
class Mismatch:
    """Why a pair is not comparable. It is the same whichever of the two comes first."""

    cause: MismatchCause
    # The agent whose runs are the cause.
    agent: str
    # The steps that it took, and those that it should have: its budget, or its fellows' steps.
    steps: int | None = None
    expected_steps: int | None = None
    # Of the run that broke off.
    seed: int | str | None = None


def mismatch(first: TrainingFacts, second: TrainingFacts) -> Mismatch | None:
    """Why the two agents' scores cannot be compared. None if they can."""
    pair = sorted((first, second), key=lambda each: each.agent)
    for find in (_other_env, _never_updated, _broke_off, _budget_not_kept, _no_common_source):
        if found := find(pair[0], pair[1]) or find(pair[1], pair[0]):
            return found
    return None


def _other_env(own: TrainingFacts, other: TrainingFacts) -> Mismatch | None:
    for env in own.envs:
        if env.entry and any(each.entry != env.entry and each.digest != env.digest for each in other.envs):
            return Mismatch(MismatchCause.OTHER_ENV, own.agent)
    return None


def _never_updated(own: TrainingFacts, other: TrainingFacts) -> Mismatch | None:
    if not own.never_updated:
        return None
    return Mismatch(MismatchCause.NEVER_UPDATED, own.agent, own.steps)


def _broke_off(own: TrainingFacts, other: TrainingFacts) -> Mismatch | None:
    if own.shortest_import is None:
        return None
    seed, steps = own.shortest_import
    longest = max(own.steps or 0, other.steps or 0)
    if steps >= _FAR_SHORT * longest:
        return None
    return Mismatch(MismatchCause.BROKE_OFF, own.agent, steps, longest, seed)


def _budget_not_kept(own: TrainingFacts, other: TrainingFacts) -> Mismatch | None:
    if not own.budget or own.budget != other.budget or not own.steps or not other.steps:
        return None
    if own.steps <= ALIKE_BUDGETS * other.steps:
        return None
    return Mismatch(MismatchCause.BUDGET_NOT_KEPT, own.agent, own.steps, own.budget)


def _no_common_source(own: TrainingFacts, other: TrainingFacts) -> Mismatch | None:
    if own.source == DefaultScoreSource.TRAINING and other.source == DefaultScoreSource.EVALUATION:
        return Mismatch(MismatchCause.NO_COMMON_SOURCE, own.agent)
    return None


def mismatch_text(mismatch: Mismatch, label: Callable[[str], str] = str) -> str:
    """One clause with the cause and the key to change.

    :param label: gives the name that is shown for an agent.
    """
    agent = label(mismatch.agent)
    match mismatch.cause:
        case MismatchCause.OTHER_ENV:
            return f"{agent} was trained on an env with another id, kwargs or wrappers (give its import another env)"
        case MismatchCause.NEVER_UPDATED:
            return f"{agent} never updated (raise steps, or lower its learning_starts)"
        case MismatchCause.BROKE_OFF:
            return (
                f"seed {mismatch.seed} of {agent} ended at step {mismatch.steps:,} of {mismatch.expected_steps:,} "
                f"(leave it out, or set score: {{at: {mismatch.steps}}})"
            )
        case MismatchCause.BUDGET_NOT_KEPT:
            return (
                f"{agent} took {mismatch.steps:,} steps on a budget of {mismatch.expected_steps:,} "
                "(make steps a multiple of its n_steps × n_envs)"
            )
        case MismatchCause.NO_COMMON_SOURCE:
            return f"{agent} has only training episodes, against evaluations (choose with score, in its import or logs)"
