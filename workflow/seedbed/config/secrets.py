"""The secrets in a config, a spec or a record."""

from collections.abc import Iterable
from typing import Any

from seedbed.config.arguments import TOP, Place, map_values, values_of
from seedbed.masking import (
    MASK,
    is_about_a_secret,
    is_distinctive,
    is_secret_name,
    mask,
    mask_known,
    secrets_in,
    secrets_in_urls,
)

# A smaller number under `token` or `secret` is a piece in a game, or a target to guess.
_SMALLEST_SECRET_NUMBER = 1000
# Under these keys, records have sentences.
_MESSAGES = {"warnings", "warning", "cause"}


def is_secret(value: Any, place: Place) -> bool:
    """Whether a value is a secret as a whole, by the name of the argument that it is or is part of."""
    if not any(map(is_secret_name, place.names or ())):
        return False
    if type(value) is int:
        return value >= _SMALLEST_SECRET_NUMBER
    return isinstance(value, str) and value not in ("", MASK)


def is_message(place: Place) -> bool:
    return not _MESSAGES.isdisjoint(place.keys[-1:])


def secrets_of(data: Any, top: Place = TOP) -> dict[str, Place]:
    """Finds the secrets in a config, or in a part of one.

    :param top: where `data` stands in the config.
    :return: each secret, with the first place that has it.
    """
    found: dict[str, Place] = {}
    for value, place in values_of(data, top):
        texts: list[str] = []
        if isinstance(value, str):
            texts += secrets_in_urls(value) if place.names is None else secrets_in(value)
        # The `user` or `project` within `credentials` may well be the name of something else too.
        if is_secret(value, place) and not is_about_a_secret(place.keys[-1]):
            texts.append(str(value))
        for text in texts:
            found.setdefault(text, place)
    return found


class Masker:
    """Masks the secrets that names give away, and known ones wherever they are repeated."""

    def __init__(self, known: Iterable[str]) -> None:
        self._known = frozenset(known)
        self._distinctive = frozenset(filter(is_distinctive, self._known))

    def message(self, text: str) -> str:
        return mask(text, self._known)

    def value(self, value: Any, place: Place) -> Any:
        if is_secret(value, place):
            return MASK
        if not isinstance(value, str):
            return value
        if is_message(place):
            return self.message(value)
        return self.name(value) if place.names is None else mask(value, self._distinctive)

    def name(self, text: str) -> str:
        """For a key, a name or a label. It may be the same plain word as a secret by chance."""
        return mask_known(text, self._distinctive)

    def data(self, data: Any, top: Place = TOP) -> Any:
        return self._in_keys(map_values(data, self.value, top))

    def _in_keys(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self._in_keys(item) for item in data]
        if isinstance(data, dict):
            return {self.name(str(key)): self._in_keys(item) for key, item in data.items()}
        return data


def masked(data: Any, known: Iterable[str] = (), top: Place = TOP) -> Any:
    """Copies plain data with a mask in place of each secret.

    :param known: secrets from elsewhere, which are masked too.
    :param top: where `data` stands in the config.
    """
    return Masker([*secrets_of(data, top), *known]).data(data, top)
