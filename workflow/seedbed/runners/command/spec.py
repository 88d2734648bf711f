"""The spec of a run that a script trains."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from seedbed.config.arguments import values_of
from seedbed.config.shell import ASSIGNMENT
from seedbed.config.spec import FROM_ENV, Capabilities, RunSpec
from seedbed.runners.command.flags import flag_words, flat_params
from seedbed.runners.command.placeholders import PARAMS, fill, placeholders_in
from seedbed.variables import placeholder

# The folder of a run in which its script works, and in which the results have what it wrote.
FILES = "files"
_SCRIPT_SUFFIXES = (".py", ".sh", ".jl", ".R")


@dataclass(frozen=True)
class CommandSpec(RunSpec):
    """The fields of `RunSpec` that describe the env stay empty, since the script builds it."""

    # Words, with their placeholders. One may be a `{from_env: NAME}`.
    command: list[Any] = field(default_factory=list)
    # The value of `{env}`, if a word has it.
    env: str | None = None
    params: dict[str, Any] = field(default_factory=dict)
    flags: str = "--name value"
    # The words that later starts add. None if the script cannot resume.
    resume: list[Any] | None = None
    checkpoints: str | None = None
    # The keys of `LogKeys` that are off their defaults.
    logs: dict[str, Any] = field(default_factory=dict)
    # The import path of its loader. Only a request's `Player` sets it, with the env's fields, so no run's spec has it.
    policy: str | None = None

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(pauses=self.resume is not None, plays=self.policy is not None)

    @property
    def placeholders(self) -> set[str]:
        return placeholders_in([*self.command, *(self.resume or []), self.checkpoints])

    def values(self) -> dict[str, object]:
        """Those of the placeholders that are the same at each start."""
        return {"seed": self.seed, "env": self.env, "steps": self.steps}

    def words(self, values: Mapping[str, object], is_resuming: bool = False) -> list[Any]:
        """The command with its params. A placeholder without a value stays, and so does a `{from_env: NAME}` word."""
        template = list(self.command)
        if not self.placeholders & {"params", "params_file"}:
            template.append(PARAMS)
        if is_resuming:
            template += self.resume or []
        words = []
        for word in template:
            if word == PARAMS:
                words += flag_words(self.params, self.flags, is_sacred="with" in self.command)
            else:
                words.append(fill(word, values) if isinstance(word, str) else word)
        return words

    def effective_fields(self) -> dict[str, Any]:
        in_file = self.params if "params_file" in self.placeholders else None
        unseen = dict.fromkeys(("flags", "resume", "checkpoints", "logs"))
        return self.to_dict() | unseen | {"command": self.words(self.values()), "params": in_file}

    def program_words(self) -> list[str]:
        """All the texts that may name a file or a module of the project."""
        words = [word for word in [*self.command, *(self.resume or [])] if isinstance(word, str)]
        texts = [value for value, _ in values_of(self.params) if isinstance(value, str)]
        return [*(fill(word, {"env": self.env}) for word in words), *texts]

    def program_call(self) -> list[str]:
        """The program and the words after it, without an `env NAME=value` before them."""
        words = [fill(word, self.values()) for word in self.command if isinstance(word, str)]
        if PurePath(words[0]).name != "env":
            return words
        start = next((index for index, word in enumerate(words) if index and not ASSIGNMENT.match(word)), 0)
        return words if words[start].startswith("-") else words[start:]

    # What the report says of the run.

    def algorithm_name(self) -> str:
        """The script or the module that an interpreter starts, or else the program."""
        call = self.program_call()
        return PurePath(started_module(call) or started_script(call) or call[0]).name

    def settings(self) -> dict[str, Any]:
        found = {
            "algo": self.algo,
            "command": _as_typed(self.command),
            "steps": self.steps,
            "resume": None if self.resume is None else (_as_typed(self.resume) or True),
        }
        return found | {f"params.{name}": value for name, value in flat_params(self.params).items()}

    def minor_settings(self) -> dict[str, Any]:
        return {"flags": self.flags} | {f"logs.{key}": value for key, value in self.logs.items()}

    def changed_settings(self) -> dict[str, Any]:
        return {key: value for key, value in self.settings().items() if key.startswith(("command", "params."))}


def started_script(call: list[str]) -> str | None:
    """The first word that names a script, unless a flag with two dashes or an interpreter's -m or -c comes before."""
    for word in call:
        if word in ("-m", "-c") or word.startswith("--"):
            break
        if word.endswith(_SCRIPT_SUFFIXES) and "=" not in word:
            return word
    return None


def started_module(call: list[str]) -> str | None:
    """The module in `python -m module`."""
    if "-m" not in call[:-1] or not PurePath(call[0]).name.startswith("python") or started_script(call):
        return None
    return call[call.index("-m") + 1]


def _as_typed(words: list[Any]) -> str:
    """Only a word with a space or a quote gets quotes, which a placeholder does not need."""
    texts = [word if isinstance(word, str) else placeholder(word[FROM_ENV]) for word in words]
    return " ".join(text if re.fullmatch(r"""[^\s'"]+""", text) else shlex.quote(text) for text in texts)
