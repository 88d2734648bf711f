"""Measures plain data without writing it out. Aliases let a small file hold one long value thousands of times."""

from typing import Any

from seedbed.errors import UserError

# Of a config or a Zoo file, with its aliases written out.
MAX_SIZE = 5_000_000
MAX_DEPTH = 50
# What each key and value counts beside its text: about its indentation and punctuation in YAML.
VALUE_SIZE = 10


def size_of(value: Any, source: str = "config") -> int:
    """About the bytes that `value` has as YAML. It stops at MAX_SIZE or MAX_DEPTH, with an error about `source`."""
    total = 0

    def add(item: Any, depth: int) -> None:
        nonlocal total
        total += VALUE_SIZE
        if depth > MAX_DEPTH:
            raise UserError(f"{source}: is nested over {MAX_DEPTH} levels deep. Check its brackets.")
        if isinstance(item, str | bytes):
            total += len(item)
        elif isinstance(item, dict):
            for key, child in item.items():
                add(key, depth + 1)
                add(child, depth + 1)
        elif isinstance(item, list | tuple | range):
            for child in item:
                add(child, depth + 1)
        elif type(item).__module__ == "numpy":  # In a Zoo file of Python.
            total += VALUE_SIZE * getattr(item, "size", 0)
        if total > MAX_SIZE:
            raise UserError(f"{source}: is over {MAX_SIZE / 1e6:g} MB when written out. Put long data in a file.")

    add(value, 0)
    return total


def refuse_oversized(value: Any, source: str) -> None:
    """Refuses data that is too large. Call it before copying or comparing what `yaml_file` has not read.

    :param source: names the config's files, and starts an error's message.
    """
    size_of(value, source)
