"""The keys that an agent with a `command` adds."""

from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, field_validator, model_validator

from seedbed.config.schema.common import Section, Text
from seedbed.config.schema.imports import ScriptLogKeys
from seedbed.config.shell import as_program_call, split_command
from seedbed.config.spec import is_from_env
from seedbed.config.validation import InvalidKeyError
from seedbed.runners.command.flags import number_text
from seedbed.runners.command.placeholders import PLACEHOLDERS, check_placeholders, placeholders_in


def _word(item: Any) -> Any:
    if isinstance(item, str) or is_from_env(item):
        return item
    if isinstance(item, int | float) and not isinstance(item, bool):
        return number_text(item)
    # In a list, YAML reads {seed} without quotes as a mapping.
    if isinstance(item, dict) and list(item.values()) == [None]:
        return f"{{{next(iter(item))}}}"
    raise ValueError(f"has {item!r} in place of a word. Put it in quotes")


def _words(given: Any) -> list[Any]:
    if not isinstance(given, str | list):
        raise ValueError(f"must be a text or a list of words, not {given!r}")
    words = split_command(given) if isinstance(given, str) else [_word(item) for item in given]
    if not words:
        raise ValueError("has no words")
    return words


def _command(given: Any) -> list[Any]:
    words = _words(given)
    if not isinstance(words[0], str) or not words[0]:
        raise ValueError("must start with a program, as in `python train.py --seed {seed}`")
    if "checkpoint" in placeholders_in(words):
        raise ValueError("has {checkpoint}, but a first start has none. Move those words to `resume`")
    check_placeholders(words, PLACEHOLDERS)
    return as_program_call(words)


def _resume(given: Any) -> Any:
    if isinstance(given, bool):
        return given
    words = _words(given)
    check_placeholders(words, [name for name in PLACEHOLDERS if not name.startswith("params")])
    return words


class CommandKeys(Section):
    """The keys of an agent that is [a script](scripts.md). Each may also stand under `per_env` and in `sweep`."""

    command: Annotated[list[Any], BeforeValidator(_command, json_schema_input_type=str | list[Any])] | None = None
    """A text or a list of words, with `{seed}`, `{env}`, `{steps}`, `{dir}`, `{port}`, `{params}`, `{params_file}`."""
    flags: Literal["--name value", "--name=value", "name=value"] = "--name value"
    """How `params` are written."""
    resume: Annotated[Any, BeforeValidator(_resume, json_schema_input_type=bool | str | list[Any])] = False
    """`true` if the same command goes on by itself, or the words that later starts add."""
    checkpoints: Text | None = None
    """A pattern of the script's checkpoints in its folder. In `resume`, `{checkpoint}` is the newest match."""
    logs: ScriptLogKeys = ScriptLogKeys()
    """How the script's logs are read; see ScriptLog."""
    same_env: bool = False
    """Says that the script builds the env with the `kwargs` and `wrappers` that the config gives it."""

    @field_validator("checkpoints")
    @classmethod
    def _lies_in_the_folder(cls, pattern: str) -> str:
        pattern = pattern.removeprefix("{dir}/")
        path = PurePosixPath(pattern)
        if path.is_absolute() or not path.parts or {"..", "~"} & set(path.parts):
            raise ValueError("must start at the run's own folder, as `checkpoints/*.pt` does")
        check_placeholders([pattern], ["seed", "env", "steps"])
        return pattern

    @model_validator(mode="after")
    def _checkpoints_are_used(self) -> Self:
        if isinstance(self.resume, list) and "checkpoint" in placeholders_in(self.resume) and not self.checkpoints:
            raise InvalidKeyError("resume", 'has {checkpoint}, which needs a pattern such as `checkpoints: "*.pt"`')
        if self.checkpoints and not self.resume:
            raise InvalidKeyError(
                "checkpoints", 'has no effect without `resume`, such as `resume: "--load {checkpoint}"`'
            )
        return self
