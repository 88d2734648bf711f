"""From an agent's settings to the spec of a command."""

from dataclasses import replace
from functools import reduce
from typing import Any

from seedbed.config.layers import Layer, merge
from seedbed.config.schema.agents import AgentSettings
from seedbed.config.schema.common import Checkpoint
from seedbed.config.spec import marked_imports
from seedbed.config.validation import ConfigError, validate
from seedbed.runners.command.flags import flat_params
from seedbed.runners.command.keys import CommandKeys
from seedbed.runners.command.placeholders import placeholders_in
from seedbed.runners.command.spec import CommandSpec

# The fields that describe the env and its evaluation, of which a script is told nothing. A `policy` gets them with
# each request to evaluate it.
_ENV_FIELDS = (
    *("env_id", "entry_point", "env_kwargs", "env_wrappers", "info", "own_process", "batched"),
    *("team", "team_return", "team_ids"),
    *("eval_every", "eval_episodes", "eval_deterministic", "eval_n_envs", "eval_max_episode_steps"),
)


def resolve_command(settings: AgentSettings, layers: list[Layer], place: str) -> None:
    own = validate(CommandKeys, settings.runner_keys, place)
    if own.command is None:
        raise ConfigError(f"{place}: needs a `command`, such as `command: python train.py --seed {{seed}}`.")
    settings.runner_keys.update(own.model_dump())
    _check_policy(settings, layers, place)
    if unused := [key for key in _changed_in("checkpoint", layers, place) if key != "every_minutes"]:
        raise ConfigError(f"{place}.checkpoint.{unused[0]}: a script saves its own checkpoints. Remove it.")
    settings.checkpoint = Checkpoint(every_minutes=settings.checkpoint.every_minutes)
    if path := next(marked_imports(settings.params), None):
        raise ConfigError(f"{place}.params: a script gets words, so it cannot be given the object {path}.")
    settings.params = _params(own, [layer.settings.get("params") or {} for layer in layers])
    in_command = {_flag_name(word) for word in own.command if isinstance(word, str) and _is_flag(word)}
    spellings: dict[str, str] = {}
    for name in flat_params(settings.params):
        if (first := spellings.setdefault(name.replace("_", "-"), name)) != name:
            raise ConfigError(
                f"{place}.params.{name}: does not replace {first}, so both would be given. Spell them alike."
            )
        if _flag_name(name) in in_command:
            raise ConfigError(f"{place}.params.{name}: the command sets it too. Remove one of the two.")


def _changed_in(section: str, layers: list[Layer], place: str) -> list[str]:
    """The keys that the agent's own entry sets. The top level and the env may give some for other agents."""
    given = [layer.settings.get(section) or {} for layer in layers if layer.place.startswith(place)]
    defaults = getattr(AgentSettings(), section).model_dump()
    return [key for each in given for key, value in each.items() if value not in (None, defaults[key])]


def _check_policy(settings: AgentSettings, layers: list[Layer], place: str) -> None:
    changed, defaults = _changed_in("evaluation", layers, place), AgentSettings().evaluation.model_dump()
    if unused := [key for key in _changed_in("team", layers, place) if key != "ids" or settings.policy is None]:
        raise ConfigError(
            f"{place}.team.{unused[0]}: a script trains its team by itself. Only its `policy` takes `team.ids`. "
            "Remove it."
        )
    if settings.policy is None:
        if changed:
            raise ConfigError(f"{place}.evaluation: Seedbed evaluates a script only with a `policy`. Add one.")
        settings.evaluation = AgentSettings().evaluation
        return
    if of_training := [key for key in changed if key in ("every", "episodes")]:
        raise ConfigError(
            f"{place}.evaluation.{of_training[0]}: a script's `policy` plays only after training. Remove it, or set "
            "`final_episodes`."
        )
    settings.evaluation.every, settings.evaluation.episodes = defaults["every"], defaults["episodes"]
    settings.policy = settings.policy.replace(":", ".")
    parts = settings.policy.split(".")
    if len(parts) < 2 or not all(part.isidentifier() for part in parts):
        raise ConfigError(
            f"{place}.policy: for a `command` it is the import path of a function `load_policy(folder, env)`, such as "
            f"my_code.load_policy, and not {settings.policy}."
        )


def _params(own: CommandKeys, given: list[dict[str, Any]]) -> dict[str, Any]:
    """Merges the params of the config's levels. A null stays, since some scripts take it as a value."""
    if "params_file" in placeholders_in(own.command or []):
        return reduce(lambda base, over: merge(base, over, null_removes=False), given, {})
    # By dotted name, so that `optim.lr` is one parameter however it was written, and may stand beside `optim: adam`.
    params = {name: value for each in given for name, value in flat_params(each).items()}
    return {name: value for name, value in params.items() if value is not None or own.flags == "name=value"}


def _is_flag(word: str) -> bool:
    return word.startswith("--") or "=" in word


def _flag_name(word: str) -> str:
    return word.partition("=")[0].lstrip("-+").replace("_", "-").removeprefix("no-")


def with_command_fields(spec: CommandSpec, settings: AgentSettings, place: str) -> CommandSpec:
    own = CommandKeys.model_validate(settings.runner_keys)
    spec = replace(
        spec,
        command=own.command or [],
        params=settings.params,
        flags=own.flags,
        resume=[] if own.resume is True else own.resume or None,
        checkpoints=own.checkpoints,
        logs=own.logs.model_dump(exclude_defaults=True),
    )
    if spec.steps is None and "steps" in spec.placeholders:
        raise ConfigError(f"{place}.command: has {{steps}}, but no budget is set. Add `steps: 1e5` at the top level.")
    if (spec.env_kwargs.keys() - {"render_mode"} or spec.env_wrappers) and not own.same_env:
        raise ConfigError(
            f"{place}: the config gives {spec.env_source} kwargs or wrappers, which a script is not "
            "told of, so it may train on another task. If its code or its params build the same env, add "
            "`same_env: true`. Or leave this env out with `only`."
        )
    if "env" in spec.placeholders:
        spec = replace(spec, env=spec.env_source)
    blank = CommandSpec(spec.algo)
    return replace(spec, **{name: getattr(blank, name) for name in _ENV_FIELDS})
