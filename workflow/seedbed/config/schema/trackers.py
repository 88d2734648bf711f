"""The entries of `writers`: the built-in trackers with their arguments, and the user's own classes."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator

from seedbed.config.arguments import map_values, variables_in
from seedbed.config.schema.common import Positive, Section, Text, Texts, as_list, checked_call
from seedbed.config.spec import FROM_ENV, Call, is_from_env, split_call
from seedbed.config.validation import ConfigError, validate
from seedbed.variables import read_variable


class TrackerSettings(Section):
    # The module that it imports, and the packages that bring it.
    name: ClassVar[str]
    packages: ClassVar[str]

    timeout: Positive = 30
    """The seconds to wait for a tracker that does not answer, once training is over."""


class WandbSettings(TrackerSettings):
    name = "wandb"
    packages = "wandb"

    project: Text | None = None
    entity: Text | None = None
    mode: Literal["online", "offline"] | None = None
    dir: Text | None = None
    tags: Texts = []


class MlflowSettings(TrackerSettings):
    name = "mlflow"
    packages = "mlflow-skinny sqlalchemy alembic"

    tracking_uri: Text | None = None
    experiment: Text | None = None
    tags: dict[str, Text] = {}


TRACKERS: dict[str, type[TrackerSettings]] = {kind.name: kind for kind in (WandbSettings, MlflowSettings)}


def trackers_among(writers: list[Call]) -> list[Call]:
    """The built-in ones."""
    return [call for call in writers if split_call(call)[0] in TRACKERS]


def own_writers(writers: list[Call]) -> list[Call]:
    """Those that name a class of the user's."""
    return [call for call in writers if split_call(call)[0] not in TRACKERS]


def tracker_settings(call: Call) -> TrackerSettings:
    """As far as planning knows them. An argument that holds a `{from_env: NAME}` has its default."""
    name, arguments = split_call(call)
    if isinstance(arguments, dict):
        arguments = {key: None if variables_in({"kwargs": value}) else value for key, value in arguments.items()}
    return validate(TRACKERS[name], arguments, name)


def present_settings(call: Call) -> TrackerSettings:
    """With the values that its variables have in this process."""
    name, arguments = split_call(call)
    present = map_values(arguments, lambda value, _: read_variable(value[FROM_ENV]) if is_from_env(value) else value)
    return validate(TRACKERS[name], present, name)


def _writer(item: Any) -> Call:
    name, arguments = item, None
    if isinstance(item, dict) and len(item) == 1:
        [(name, arguments)] = item.items()
    if not isinstance(name, str) or "." in name or ":" in name:
        return checked_call(item)
    if name not in TRACKERS:
        raise ValueError(f"{name!r} is no writer. Write {', '.join(TRACKERS)}, or a class such as my_code.MyWriter")
    call: Call = name if arguments in (None, {}) else {name: arguments}
    try:
        tracker_settings(call)
    except ConfigError as error:
        raise ValueError(str(error).removesuffix(".")) from None
    return call


Writers = Annotated[
    list[Annotated[Any, AfterValidator(_writer)]],
    BeforeValidator(as_list, json_schema_input_type=list[str | dict[str, Any]] | str),
]
