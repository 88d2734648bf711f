"""The keys of an entry of `agents`."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from seedbed.config.schema.common import (
    BudgetKeys,
    Calls,
    CodeKeys,
    Count,
    Positive,
    Section,
    Share,
    Sweep,
    Text,
    Texts,
    dotted_keys,
)
from seedbed.config.schema.runner_keys import RunnerKeys
from seedbed.config.schema.trackers import Writers
from seedbed.config.schema.tuning import InitFrom, Tune


def _resources(given: dict[str, Any]) -> dict[str, Any]:
    for key in ("pack", "threads"):
        if given.get(key) is not None and (not isinstance(given[key], int) or given[key] < 1):
            raise ValueError(f"{key} must be a whole number of 1 or more")
    return given


class Noise(Section):
    """Action noise for algorithms such as DDPG, TD3 and SAC."""

    type: Literal["normal", "ornstein-uhlenbeck"] = "normal"
    """`normal` or `ornstein-uhlenbeck`."""
    std: Positive = 0.1
    """Standard deviation, on actions scaled to -1..1."""


class Normalize(Section):
    """The arguments of SB3's `VecNormalize`. `normalize: true` takes these defaults."""

    norm_obs: bool = True
    """Normalises observations."""
    norm_reward: bool = True
    """Normalises the rewards that the agent learns from; logged returns stay raw."""
    clip_obs: Positive = 10.0
    """Largest normalised observation."""
    clip_reward: Positive = 10.0
    """Largest normalised reward."""
    gamma: Share | None = None
    """Discount of the running return. Default: the agent's."""
    epsilon: Positive = 1e-8
    """Added to the variance."""
    norm_obs_keys: list[str] | None = None
    """Keys of a dict observation to normalise. Default: all."""


class Team(Section):
    """How the players of a team learn. They always share one policy."""

    critic: Literal["own", "state"] = "own"
    """The critic sees the player's `own` observation, or the env's `state`, which makes PPO into MAPPO."""
    ids: bool = False
    """Adds each player's number to its observation, one-hot, so that players can act unlike each other."""
    reward: Literal["own", "mean"] = "own"
    """A player learns from its `own` reward, or from the `mean` of all. Logged returns stay raw."""


class EarlierCode(Section):
    """The [version of your code](editing.md#keeping-last-weeks-version) that an agent runs, beside today's env."""

    git: Annotated[str, Field(min_length=1)]
    """A tag, a branch or a commit of the Git repository that holds the experiment."""


def _normalize(value: Any) -> Any:
    if not isinstance(value, bool | dict | Normalize | None):
        raise ValueError(f"must be true, false or VecNormalize's arguments, not {value!r}")
    if value is True:
        return {}
    if value is False:
        return None
    return value


def _device(device: str) -> str:
    if not re.fullmatch(r"cpu|mps|cuda(:\d+)?", device.lower()):
        raise ValueError(f"must be cpu, cuda, cuda:N or mps, not {device!r}: the device is part of what a run is")
    return device.lower()


class AgentSettings(CodeKeys, BudgetKeys, RunnerKeys):
    """An agent's settings, also for `per_env`, `sweep` and `ablate`."""

    algo: Text | None = None
    """An SB3 or sb3-contrib algorithm (not ARS), a subclass's import path, or `fixed`. Default: the entry's name."""
    policy: Text | None = None
    """An SB3 policy name or an import path; for `fixed` also `random` or a `model.zip`. For a `command`, the import
    path of a function `load_policy(folder, env)`. Default: the MLP policy."""
    params: dict[str, Any] = {}
    """Arguments of the algorithm."""
    code: EarlierCode | None = None
    """An earlier version of your modules; see EarlierCode."""
    n_envs: Count = 1
    """Env copies that collect experience."""
    vec_env: Literal["dummy", "subprocess"] = "dummy"
    """`dummy` steps the copies in the trainer's process, and `subprocess` each in its own."""
    normalize: Annotated[Normalize | None, BeforeValidator(_normalize, json_schema_input_type=Normalize | bool)] = None
    """`true`, or see Normalize. With `CnnPolicy`, only rewards are normalised."""
    env_kwargs: dict[str, Any] = {}
    """Arguments of the env for this agent alone."""
    wrappers: Calls = []
    """Gymnasium wrappers that are part of the agent: returns are measured inside them."""
    vec_wrappers: Calls = []
    """SB3 vector wrappers, applied before `normalize`."""
    frame_stack: Count = 1
    """Observations stacked into one."""
    noise: Noise | None = None
    """See Noise."""
    team: Team = Team()
    """For an env with a `team`; see Team."""
    callbacks: Calls = []
    """SB3 callbacks. Their attributes are checkpointed."""
    writers: Writers = []
    """More outputs for logged values: `wandb`, `mlflow`, or your own classes."""
    required_fields: Texts = []
    """The live CSV writes no row until one has all these keys."""
    log_interval: Count | None = None
    """Rollouts (on-policy) or episodes (off-policy) between logging steps. Default: the algorithm's."""
    engine: Literal["sb3", "fast"] = "sb3"
    """`sb3` is bit-identical to plain SB3; `fast` is the same algorithm in compiled kernels."""
    device: Annotated[str, AfterValidator(_device)] = "cpu"
    """`cpu`, `cuda`, `cuda:N` or `mps`."""
    torch_threads: Count = 1
    """Threads for the networks. The weights depend on it."""
    zoo: bool | str = False
    """`true` for RL Zoo's tuned settings, or the path of a file in its format."""
    zoo_entry: Text | None = None
    """The Zoo's entry to take. Default: the env's."""
    init_from: InitFrom | None = None
    """A `model.zip` to start from, which may hold `{seed}`; or another agent, see Stage."""
    save_every: Count | None = None
    """Steps between the policies kept in `models/`."""
    resources: Annotated[dict[str, int | float | str | None], AfterValidator(_resources)] = {}
    """Snakemake's resources for one run, such as `mem_mb`, `runtime` or `gpu`. `pack: N` puts N runs in one job."""


class Agent(AgentSettings):
    """An entry of `agents`."""

    only: Texts | None = None
    """The envs to train on. Default: all."""
    per_env: dict[str, AgentSettings] = {}
    """Overrides, by env."""
    sweep: Sweep = {}
    """Dotted keys with lists of values. Each combination becomes an agent."""
    ablate: dict[Text, Annotated[dict[str, Any], AfterValidator(dotted_keys)]] = {}
    """By name, dotted keys with one value each, and perhaps `only`. Each adds an agent to compare with this one."""
    tune: Tune | None = None
    """See Tune."""

    @field_validator("only")
    @classmethod
    def _names_an_env(cls, only: list[str]) -> list[str]:
        if not only:
            raise ValueError("names no env. Name one, or remove the key")
        return only
