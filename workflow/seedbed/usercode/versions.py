"""Versions of the user's code: what each `code_hash` in the store stands for.

Reading the source finds only some of the modules that a run imports, and none of its data. So runs add the others to
their version as they meet them, and a version is out of date once any of its files has changed. The versions that the
same settings have had form a **lineage**.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from enum import IntEnum
from pathlib import Path

from msgspec import UNSET, UnsetType, field
from msgspec.structs import replace as replace_fields

from seedbed import locks
from seedbed.config.fingerprint import digest, fingerprint
from seedbed.config.requests import EvaluationRequest
from seedbed.config.spec import RunSpec
from seedbed.errors import TransientError, truncated_list
from seedbed.records import Record, as_plain, read_record, write_record
from seedbed.usercode.copies import FORMAT, Copies
from seedbed.usercode.sources import SourceFile

# An env may write a file for each episode.
_MOST_OUTPUTS = 1000


class AcceptedEdit(Record, frozen=True):
    """An edit that `seedbed accept` let the stored runs outlive."""

    date: str
    files: list[str]
    forced: bool
    # Up to this step the new code repeated a stored run. None if it did not.
    same_until_step: int | None
    # Whether that was all of the run.
    is_whole_run: bool = False

    def sentence(self) -> str:
        edit = f"An edit to {truncated_list(self.files) or 'the code'} was accepted on {self.date}"
        if self.forced:
            return f"{edit} by force, so runs of different code may be mixed."
        if self.is_whole_run:
            return f"{edit}. The new code repeated a whole run, of {self.same_until_step:,} steps."
        return f"{edit}. The new code repeated a run's first {self.same_until_step:,} steps; the rest was not checked."


class SourceHashes(Record, frozen=True):
    """The files that count for some runs, as they were at one time. Those under a `code_version` do not count."""

    # Of the files that reading the source finds.
    hash: str | None
    found: list[SourceFile]
    # The others.
    imported: list[SourceFile] = field(default_factory=list)
    # The edit that led here from an earlier one.
    edit: AcceptedEdit | None = None
    # What its runs read. No copy is kept.
    data: list[SourceFile] = field(default_factory=list)

    @property
    def files(self) -> list[SourceFile]:
        return [*self.found, *self.imported]


class Version(Record, frozen=True):
    # As it stands in the specs of its runs.
    code_hash: str | None
    # Tells it from a version of the same name in a store that was deleted.
    created_at: float
    # The first, and one for each accepted edit.
    source_hashes: list[SourceHashes] = field(name="states")
    # Files that its runs write, which are no data even to a run that only reads them.
    outputs: list[str] = field(default_factory=list)
    # For a role with scripted opponents: the hash of each module that each import path leads to.
    import_closures: dict[str, dict[str, str]] = field(name="reach", default_factory=dict)
    # Whether the user has asked for its runs to train again. No plan takes it then, and its runs stay as they are.
    is_withdrawn: bool = False
    # For each file that reading the source does not find, the files that imported or read it. "" is the env.
    importers: dict[str, list[str]] = field(default_factory=dict)

    @property
    def files(self) -> list[SourceFile]:
        return [file for hashes in self.source_hashes for file in hashes.files]

    @property
    def data(self) -> list[SourceFile]:
        return [file for hashes in self.source_hashes for file in hashes.data]

    @property
    def is_empty(self) -> bool:
        """Whether it says nothing that a plan would not assume."""
        return not (self.files or self.data or self.is_withdrawn)

    @property
    def follows_from_source(self) -> bool:
        """Whether a plan would make it again from its files alone. Only then can a store do without it.

        The name of any other could go to other code or data, and stored decisions and payoffs would pass for theirs.
        """
        first, *accepted = self.source_hashes
        has_more = accepted or first.imported or first.data or self.import_closures or self.is_withdrawn
        return bool(first.found) and self.code_hash == first.hash and not has_more

    @property
    def edits(self) -> list[AcceptedEdit]:
        return [hashes.edit for hashes in self.source_hashes if hashes.edit]


class Inputs(Record, frozen=True):
    """What a job has used. See `DataUse` for the lists of paths."""

    modules: list[SourceFile] = field(default_factory=list)
    data: list[SourceFile] = field(default_factory=list)
    written: list[str] = field(default_factory=list)
    fresh: list[str] = field(default_factory=list)
    disturbed: list[str] = field(default_factory=list)
    # As in `Version`, for all the modules and data.
    importers: dict[str, list[str]] = field(default_factory=dict)


class CodeScope(IntEnum):
    """Whose keys reach a file. One that several reach belongs to the first."""

    ENV = 0
    AGENT = 1
    WRITERS = 2


class CommitUse(Record, frozen=True):
    """The commit whose code an agent runs. Its jobs need no Git."""

    id: str
    # The repository's folder, from the working directory.
    top: str
    snapshot: str | None
    # What reading the source finds of the env's code, which stays the present one.
    env_files: list[str]
    env_modules: list[str]


class CodeUse(Record, frozen=True):
    """Names the version that a run adds its imports to, and says which of them count."""

    lineage: str
    code_hash: str | None
    # The scopes that have no `code_version`.
    counted: list[CodeScope]
    # For each path that reading the source finds. Empty if they all count.
    scopes: dict[str, CodeScope] = field(name="sides")
    # How many edits have been accepted.
    edits: int = 0
    # Unset, it stays out of the digests of jobs.
    commit: CommitUse | UnsetType = UNSET

    @property
    def key(self) -> str:
        """Agents that differ only in their commits share a lineage, and each has its own version in it."""
        return self.lineage if self.commit is UNSET else f"{self.lineage}@{self.commit.id}"

    def named(self, code_hash: str | None, edits: int) -> "CodeUse":
        return replace_fields(self, code_hash=code_hash, edits=edits)

    def for_test(self, request: EvaluationRequest) -> "CodeUse | None":
        """A test with an env of its own, or a loader, may reach other modules, so it has a lineage of its own."""
        parts: list[object] = [self.lineage, self.code_hash, self.edits, request.kwargs]
        if request.player:
            parts += [request.id, request.entry_point, request.wrappers, as_plain(request.player)]
        elif request.is_other_task:
            parts += [request.id, request.entry_point, request.wrappers]
        elif not request.kwargs or CodeScope.ENV not in self.counted:
            return None
        return replace_fields(self, lineage=digest(parts), code_hash=request.code_hash)


class _Lineage(Record, frozen=True):
    versions: list[Version]


def lineage_of(spec: RunSpec) -> str:
    """A name that the runs of one agent on one env share, whatever their seeds, budgets and code."""
    return fingerprint(replace(spec, seed=0, steps=None, init_from=None, code_hash=None))


class Versions:
    """The lineages in the `code/` folder of a store, or of an experiment's results."""

    def __init__(self, parent: Path) -> None:
        self._copies = Copies(parent)
        self._folder = self._copies.folders[0] / "versions"

    def of(self, lineage: str) -> list[Version]:
        """The oldest first."""
        file = self._folder / f"{lineage}.json"
        return read_record(file, _Lineage, FORMAT).versions if file.exists() else []

    def named(self, use: CodeUse) -> Version | None:
        return next((version for version in self.of(use.lineage) if version.code_hash == use.code_hash), None)

    def write(self, lineage: str, versions: list[Version]) -> None:
        if versions != self.of(lineage):
            is_about_code = not all(version.is_empty for version in versions)
            write_record(self._folder / f"{lineage}.json", _Lineage(versions), FORMAT, durable=is_about_code)

    def locked(self) -> AbstractContextManager[None]:
        """Keeps other processes from editing a lineage, and `seedbed clean` from deleting code."""
        self._folder.mkdir(parents=True, exist_ok=True)
        return locks.locked(self._folder / "lock")

    @contextmanager
    def editing(self, lineage: str) -> Iterator[dict[str | None, Version]]:
        """Yields the versions by their `code_hash`, and stores what the block makes of them."""
        with self.locked():
            versions = {version.code_hash: version for version in self.of(lineage)}
            yield versions
            self.write(lineage, list(versions.values()))

    def add_inputs(self, use: CodeUse, inputs: Inputs) -> set[str]:
        """Records what a run has used, and returns the data that changed under it.

        Refuses a file that the version's other runs had with other content.
        """
        if inputs == Inputs():
            return set()
        with self.editing(use.lineage) as versions:
            version = versions.get(use.code_hash)
            if version is None:
                return set()
            version = _with_outputs(version, inputs.written)
            modules, changed = self._new_modules(version, inputs.modules)
            known = {file.path for file in version.data}
            read = [file for file in inputs.data if file.path not in version.outputs]
            contents = {(file.path, file.sha256) for file in version.data}
            changed += [file.path for file in read if file.path in known and (file.path, file.sha256) not in contents]
            if changed:
                raise TransientError(
                    f"{truncated_list(changed)} changed after this run was planned. Run snakemake again to train the "
                    "new version, or undo the edit to go on with the old one."
                )
            data = [file for file in read if file.path not in known]
            source_hashes = [
                replace_fields(hashes, imported=[*hashes.imported, *modules], data=[*hashes.data, *data])
                for hashes in version.source_hashes
            ]
            importers = dict(version.importers)
            for path in {file.path for file in (*source_hashes[-1].imported, *read)} & inputs.importers.keys():
                importers[path] = sorted({*importers.get(path, []), *inputs.importers[path]})
            versions[use.code_hash] = replace_fields(version, source_hashes=source_hashes, importers=importers)
        return {*inputs.disturbed, *known.intersection(inputs.fresh)} - set(version.outputs)

    def _new_modules(self, version: Version, files: list[SourceFile]) -> tuple[list[SourceFile], list[str]]:
        """The files that the version lacks, and the paths of those that it has with other content."""
        known: dict[str, list[SourceFile]] = {}
        for each in version.files:
            for name in filter(None, (each.path, each.module)):
                known.setdefault(name, []).append(each)
        new, changed = [], []
        for file in files:
            earlier = known.get(file.path) or known.get(file.module or "")
            if earlier is None:
                new.append(file)
            elif not any(self._is_alike(each, file) for each in earlier):
                changed.append(file.path)
        return new, changed

    def _is_alike(self, earlier: SourceFile, later: SourceFile) -> bool:
        if earlier.sha256 == later.sha256:
            return True
        return later.has_copy and self._copies.are_alike(earlier, later, self._copies.require_content(later))

    def publish(self, lineage: str, results: Path) -> None:
        """Copies a lineage with its files to an experiment's results, which then need no store to notice an edit."""
        versions = self.of(lineage)
        if not all(version.is_empty for version in versions):
            Copies(results).take_files(self._copies, [file for version in versions for file in version.files])
            names = {version.code_hash for version in versions}
            cleaned = [version for version in Versions(results).of(lineage) if version.code_hash not in names]
            Versions(results).write(lineage, [*cleaned, *versions])


def _with_outputs(version: Version, written: list[str]) -> Version:
    """The version in which these files, and the folders that hold them, are no data."""
    paths = {*written, *(str(folder) for path in written for folder in Path(path).parents)}
    was_data = sorted(paths.intersection(file.path for file in version.data))
    others = written[: max(0, _MOST_OUTPUTS - len(version.outputs))]
    source_hashes = [
        replace_fields(hashes, data=[file for file in hashes.data if file.path not in paths])
        for hashes in version.source_hashes
    ]
    return replace_fields(
        version, source_hashes=source_hashes, outputs=list(dict.fromkeys([*version.outputs, *was_data, *others]))
    )
