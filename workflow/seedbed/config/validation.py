"""Turns Pydantic's findings into a few lines that name the key and the fix."""

from collections.abc import Iterable
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from seedbed.errors import UserError, suggest

Model = TypeVar("Model", bound=BaseModel)
_MOST_SHOWN = 5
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
    """Lines of `place: problem`, which the loader starts with the file's name."""


def validate(model: type[Model], data: Any, place: str = "") -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        findings = error.errors(include_url=False)
    # Unknown keys first: a misspelt key is the usual cause of a missing one.
    findings.sort(key=lambda finding: finding["type"] != "extra_forbidden")
    lines: dict[str, str] = {}
    for finding in findings:
        keys = [key for key in finding["loc"] if key not in ("bool", "int", "float", "str")]
        where = ".".join(filter(None, [place, *map(str, keys)])) or "top level"
        if len(lines) < _MOST_SHOWN and where not in lines:
            lines[where] = f"{where}: {_explain(model, keys, finding)}"
    raise ConfigError("\n".join(lines.values()))


def _explain(model: type[BaseModel], keys: list[Any], finding: Any) -> str:
    kind, given = finding["type"], finding["input"]
    shown = repr(given)[:60]
    if kind == "extra_forbidden":
        known = _keys_at(model, keys[:-1])
        hint = suggest(str(keys[-1]), known)
        if "params" in known and not hint.startswith("Did"):
            hint = "Arguments of the algorithm go under params."
        return f"unknown key. {hint}"
    if kind == "missing":
        return f"is missing. Add `{keys[-1]}: ...`."
    if kind == "value_error":
        return f"{finding['ctx']['error']}."
    if expected := _EXPECTED.get(kind.split("_")[0]):
        return f"must be {expected}{', and not empty' if given == '' else f', not {shown}'}."
    return f"{finding['msg'].replace('Input should', 'must')}, not {shown}."


def _model_in(annotation: Any) -> Any:
    if isinstance(annotation, type) and get_origin(annotation) is None and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _keys_at(model: Any, keys: list[Any]) -> list[str]:
    remaining = iter(keys)
    for key in remaining:
        annotation = model.model_fields[key].annotation
        if get_origin(annotation) in (dict, list):
            next(remaining, None)
        model = _model_in(annotation)
    return list(model.model_fields)


def check_names(place: str, names: Iterable[str], reserved: str | None = None) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if not name.strip() or name.startswith("."):
            raise ConfigError(f"{place}: the name {name!r} is empty or starts with a dot. Choose another.")
        if name == reserved:
            raise ConfigError(f"{place}: the name {name} stands for all envs in the tables. Choose another.")
        if seen.setdefault(name.casefold(), name) != name:
            raise ConfigError(
                f"{place}: {seen[name.casefold()]} and {name} differ only in case, so their folders would "
                "clash on some file systems. Rename one."
            )
