"""Lets an agent have the keys that runners bring."""

from typing import Any, Self

from pydantic import (
    ModelWrapValidatorHandler,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from seedbed.config.schema.common import Section
from seedbed.runners.registry import all_runners


class RunnerKeys(Section):
    """Holds those keys as they were written. They are checked once it is known which runner the agent has."""

    _runner_keys: dict[str, Any] = PrivateAttr(default_factory=dict)

    @property
    def runner_keys(self) -> dict[str, Any]:
        return self._runner_keys

    @classmethod
    def known_keys(cls) -> list[str]:
        return [*cls.model_fields, *(key for runner in all_runners() for key in runner.own_keys.model_fields)]

    @model_validator(mode="wrap")
    @classmethod
    def _set_apart(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        if not isinstance(data, dict) or data.keys() <= cls.model_fields.keys():
            return handler(data)
        known = set(cls.known_keys()) - cls.model_fields.keys()
        section = handler({key: value for key, value in data.items() if key not in known})
        section._runner_keys = {key: value for key, value in data.items() if key in known}
        return section

    @model_serializer(mode="wrap")
    def _put_back(self, handler: SerializerFunctionWrapHandler) -> Any:
        return handler(self) | self._runner_keys
