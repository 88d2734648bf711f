"""The values of `{from_env: NAME}` that this process has read. What it stores or prints has their names instead."""

import os

from seedbed.errors import TransientError
from seedbed.masking import ValueFinder, is_distinctive, is_secret_name, secrets_in, spellings

# Between a variable's name and the number of a secret within its value, such as a URL's password.
_PART = "#"

_values: dict[str, str] = {}
_in_data = _in_messages = ValueFinder({})


def read_variable(name: str) -> str:
    """The value of an environment variable. It is the same object each time, so that a pickler can know it."""
    global _in_data, _in_messages
    if name not in os.environ:
        raise TransientError(
            f"The config has {{from_env: {name}}}, but the environment variable {name} is not set in this job. "
            f"Run `export {name}=...` first. On a cluster, have the scheduler pass it on to its jobs."
        )
    if _values.get(name) != os.environ[name]:
        _values[name] = os.environ[name]
        labels = _labels()
        _in_data = ValueFinder(labels)
        _in_messages = ValueFinder(
            {text: placeholder(name) for value, name in labels.items() for text in spellings(value)}
        )
    return _values[name]


def has_read_variables() -> bool:
    return bool(_values)


def _labels() -> dict[str, str]:
    """By value. A value such as `train` is left out, since any text may have it by chance."""
    labels: dict[str, str] = {}
    for name, value in _values.items():
        labels |= {part: f"{name}{_PART}{number}" for number, part in enumerate(secrets_in(value))}
    return labels | {value: name for name, value in _values.items() if is_distinctive(value) or is_secret_name(name)}


def placeholder(label: str) -> str:
    """`${NAME}`, which messages show in place of a variable's value."""
    return f"${{{label}}}"


def hide_variables(text: str) -> str:
    """The text with `${NAME}` in place of each value."""
    return "".join(_in_messages.split(text))


def variables_finder() -> ValueFinder:
    """Labels each value with its variable's name."""
    return _in_data


def as_template(text: str) -> list[str] | None:
    """The text as `ValueFinder.split` gives it, if it holds a variable's value."""
    for name, value in _values.items():
        # Python has one object for each text of a single character.
        if text is value and len(value) > 1:
            return ["", name, ""]
    parts = _in_data.split(text)
    return parts if len(parts) > 1 else None


def fill_template(parts: list[str]) -> str:
    """Joins a template with the present values of its environment variables.

    :param parts: text and the name of a variable, in turn.
    """
    texts = [_present(part) if index % 2 else part for index, part in enumerate(parts)]
    # Joining a single text gives that very object.
    return "".join([text for text in texts if text])


def _present(label: str) -> str:
    name, _, number = label.partition(_PART)
    value = read_variable(name)
    return dict(enumerate(secrets_in(value))).get(int(number), "") if number else value
