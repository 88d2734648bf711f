"""The code that an experiment's latest commands were started with."""

from seedbed.records import Record, read_record_if_intact, write_record
from seedbed.results.layout import Layout
from seedbed.usercode.copies import FORMAT

_MOST_KEPT = 20


class CommandCode(Record, frozen=True):
    # None if no copy of it is kept.
    snapshot: str | None
    # The version that it planned for each lineage.
    code_hashes: dict[str, str | None]


class Commands(Record, frozen=True):
    commands: list[CommandCode]


class _CommandSnapshot(Record, frozen=True):
    name: str | None


def earlier_commands(layout: Layout) -> list[CommandCode]:
    """The newest first."""
    recorded = read_record_if_intact(layout.commands, Commands, FORMAT)
    return recorded.commands if recorded else []


def record_command(layout: Layout, command: CommandCode) -> None:
    others = [each for each in earlier_commands(layout) if each.code_hashes != command.code_hashes]
    write_record(layout.commands, Commands([command, *others][:_MOST_KEPT]), FORMAT)


def set_snapshot(layout: Layout, name: str | None) -> None:
    """Tells the jobs of this command which code it has. As a part of their input, any edit would make them all due."""
    write_record(layout.snapshot, _CommandSnapshot(name))


def commands_snapshot(layout: Layout) -> str | None:
    recorded = read_record_if_intact(layout.snapshot, _CommandSnapshot)
    return recorded.name if recorded else None
