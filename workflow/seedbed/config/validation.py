"""Turns Pydantic's errors into a few lines that name the key and the fix."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from seedbed.errors import UserError, suggest

Model = TypeVar("Model", bound=BaseModel)
_MOST_SHOWN = 5
# Pydantic puts these in an error's path to say which member of a union it tried.
_UNION_MEMBERS = ("bool", "int", "float", "str")
# By the first word of Pydantic's type of error.
_EXPECTED = {
    "int": "a whole number",
    "float": "a number",
    "finite": "a finite number",
    "bool": "true or false",
    "string": "text",
    "dict": "a mapping, such as {key: value}",
    "model": "a mapping, such as {key: value}",
    "list": "a list, such as [a, b]",
}


class ConfigError(UserError):
    """A mistake in a config, as lines of `place: problem`, which the loader starts with the file's name."""


class InvalidKeyError(ValueError):
    """For a model's validator that looks at several keys, and blames one. `key` is its dotted path below the model."""

    def __init__(self, key: str, problem: str) -> None:
        super().__init__(problem)
        self.key = key


def validate(model: type[Model], data: Any, place: str = "") -> Model:
    """Makes the model from `data`, which stands at `place` in the config, or raises a ConfigError."""
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        errors = failure.errors(include_url=False)
    # Unknown keys first: a misspelt key is the usual cause of a missing one.
    errors.sort(key=lambda error: error["type"] != "extra_forbidden")
    lines: dict[str, str] = {}
    for error in errors:
        keys = [str(key) for key in error["loc"] if key not in _UNION_MEMBERS]
        if isinstance(cause := error.get("ctx", {}).get("error"), InvalidKeyError):
            keys.append(cause.key)
        where = ".".join(part for part in [place, *keys] if part) or "top level"
        if len(lines) < _MOST_SHOWN and where not in lines:
            lines[where] = f"{where}: {_explain(model, keys, error)}"
    raise ConfigError("\n".join(lines.values()))


def _explain(model: type[BaseModel], keys: list[str], error: Mapping[str, Any]) -> str:
    kind = error["type"]
    if kind == "extra_forbidden":
        known = _keys_at(model, keys[:-1])
        hint = suggest(keys[-1], known)
        if "params" in known and not hint.startswith("Did"):
            hint = "Arguments of the algorithm go under params."
        return f"unknown key. {hint}"
    if kind == "missing":
        return f"is missing. Add `{keys[-1]}: ...`."
    if kind == "value_error":
        problem = str(error["ctx"]["error"])
        return problem if problem.endswith("?") else f"{problem}."

    given = repr(error["input"])[:60]
    expected = _EXPECTED.get(kind.partition("_")[0])
    if expected is None:
        return f"{error['msg'].replace('Input should', 'must')}, not {given}."
    if error["input"] == "":
        return f"must be {expected}, and not empty."
    return f"must be {expected}, not {given}."


def _keys_at(model: Any, path: list[str]) -> list[str]:
    """The keys that may stand at a path below a model."""
    remaining = iter(path)
    for key in remaining:
        annotation = model.model_fields[key].annotation
        if get_origin(annotation) in (dict, list):
            next(remaining, None)  # Skips the entry's name or index.
        model = _model_in(annotation)
    return model.known_keys()


def _model_in(annotation: Any) -> type[BaseModel] | None:
    """The model in an annotation such as `dict[str, Env]` or `Noise | None`."""
    if isinstance(annotation, type) and get_origin(annotation) is None and issubclass(annotation, BaseModel):
        return annotation
    for argument in get_args(annotation):
        if model := _model_in(argument):
            return model
    return None


def name_problem(names: Iterable[str], reserved: str | None = None) -> str | None:
    """Why these names cannot each have a folder of their own, if so. `reserved` is the tables' name for all envs."""
    spellings: dict[str, str] = {}
    for name in names:
        if not name.strip() or name.startswith("."):
            return f"the name {name!r} is empty or starts with a dot. Choose another"
        if name == reserved:
            return f"the name {name} stands for all envs in the tables. Choose another"
        first = spellings.setdefault(name.casefold(), name)
        if first != name:
            return f"{first} and {name} differ only in case, so their folders would clash on some systems. Rename one"
    return None


def check_names(place: str, names: Iterable[str], reserved: str | None = None) -> None:
    """Raises ConfigError for a `name_problem`, among names that are known only after validation.

    :param place: its key path in the config, which starts an error's message.
    :param reserved: a name that none of them may have.
    """
    if problem := name_problem(names, reserved):
        raise ConfigError(f"{place}: {problem}.")
