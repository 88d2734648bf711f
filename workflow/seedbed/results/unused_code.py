"""Finds the code in a store that nothing needs any more.

Records name code by hashes. So any hash in the text of a record that stays keeps what has that name, whichever field
holds it.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from seedbed.errors import DamagedFileError
from seedbed.files import read_json
from seedbed.records import as_json
from seedbed.results.commands import earlier_commands
from seedbed.results.layout import GAME_RECORD, RUN_RECORD, Layout
from seedbed.results.lock import current_holder
from seedbed.results.usage import StoreUsage
from seedbed.store.run import StoredRun
from seedbed.usercode.copies import Copies
from seedbed.usercode.versions import Version, Versions

_HASH = re.compile(r"[0-9a-f]{20,}")


@dataclass(frozen=True)
class UnusedCode:
    # Snapshots, and then copies, so that a kill leaves no snapshot without its files.
    files: list[Path] = field(default_factory=list)
    # The versions that stay, for each lineage that loses some.
    lineages: dict[str, list[Version]] = field(default_factory=dict)

    def delete(self, store: Path) -> None:
        for lineage, versions in self.lineages.items():
            Versions(store).write(lineage, versions)
        for file in self.files:
            file.unlink(missing_ok=True)


def unused_code(store: Path, usage: StoreUsage, runs: list[StoredRun], planned: Iterable[str | None]) -> UnusedCode:
    """Finds none while a command runs, an experiment is missing or a record is damaged, as any code may be needed.

    :param runs: those that stay in the store.
    :param planned: the `code_hash` of each version that the present config would take.
    """
    layouts = [Layout(folder) for folder in usage.experiments]
    records = [file for run in runs for file in (*run.folder.glob("*.json"), *run.folder.glob("requests/*.json"))]
    with suppress(DamagedFileError, OSError):
        if usage.missing or any(map(current_holder, layouts)) or any(run.is_locked() for run in runs):
            return UnusedCode()
        for layout in layouts:
            records += [layout.run(run) / RUN_RECORD for run in layout.published_runs()]
            records += [layout.game(game) / GAME_RECORD for game in layout.published_games()]
            records.append(layout.snapshot)
        needed = _hashes_in(records) | set(planned)
        for layout in layouts:
            needed |= _hashes_of_commands(layout, needed)
        return _all_but(store, needed)
    return UnusedCode()


def _hashes_in(records: Iterable[Path]) -> set[str | None]:
    return {name for file in records if file.exists() for name in _HASH.findall(str(read_json(file)))}


def _hashes_of_commands(layout: Layout, needed: set[str | None]) -> set[str | None]:
    """Of the latest command, and of those whose runs are still there for `seedbed report` to go back to."""
    found: set[str | None] = set()
    for age, command in enumerate(earlier_commands(layout)):
        names = {name for key, name in command.code_hashes.items() if name and key.partition("@")[0] in needed}
        if age == 0 or (names and names <= needed):
            found |= {command.snapshot, *command.code_hashes.values()}
    return found


def _all_but(store: Path, needed: set[str | None]) -> UnusedCode:
    folder, lineages = Copies(store).folders[0], {}
    of_versions: set[str] = set()
    for file in folder.glob("versions/*.json"):
        versions = Versions(store).of(file.stem)
        kept = [version for version in versions if version.code_hash in needed or not version.follows_from_source]
        of_versions.update(_HASH.findall(as_json(kept)))
        if kept != versions:
            lineages[file.stem] = kept
    needed = needed | of_versions
    snapshots = sorted(folder.glob("snapshots/*.json"))
    needed |= _hashes_in(file for file in snapshots if file.stem in needed)
    return UnusedCode([file for file in (*snapshots, *folder.glob("files/*.py")) if file.stem not in needed], lineages)
