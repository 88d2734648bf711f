"""The code that an experiment's latest commands were started with."""

from seedbed.records import Record, read_record_if_intact, write_record
from seedbed.results.layout import Layout
from seedbed.results.record import TrainedRecord, read_run_record
from seedbed.store.code.copies import FORMAT
from seedbed.store.code.versions import lineage_of

_MOST_KEPT = 20


class CommandCode(Record, frozen=True):
    # None for results of a release that kept no copies.
    snapshot: str | None
    # The version that it planned for each lineage.
    code_hashes: dict[str, str | None]


class _Commands(Record, frozen=True):
    commands: list[CommandCode]


class _Snapshot(Record, frozen=True):
    name: str | None


def earlier_commands(layout: Layout) -> list[CommandCode]:
    """The newest first. An earlier release left only the runs that it published."""
    if noted := read_record_if_intact(layout.commands, _Commands, FORMAT):
        return noted.commands
    records = [read_run_record(layout.run(key)) for key in layout.published_runs()]
    specs = [record.run_spec() for record in records if isinstance(record, TrainedRecord)]
    if not any(spec.code_hash for spec in specs):
        return []
    return [CommandCode(None, {lineage_of(spec): spec.code_hash for spec in specs})]


def note_command(layout: Layout, command: CommandCode) -> None:
    others = [each for each in earlier_commands(layout) if each.code_hashes != command.code_hashes]
    write_record(layout.commands, _Commands([command, *others][:_MOST_KEPT]), FORMAT)


def set_snapshot(layout: Layout, name: str | None) -> None:
    """Tells the jobs of this command which code it has. As a part of their input, any edit would make them all due."""
    write_record(layout.snapshot, _Snapshot(name))


def commands_snapshot(layout: Layout) -> str | None:
    noted = read_record_if_intact(layout.snapshot, _Snapshot)
    return noted.name if noted else None
