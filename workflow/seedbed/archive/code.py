"""Packs the user's modules: where Python finds them, and in `code/` as each run had them."""

import json
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from seedbed.archive.draft import ArchiveDraft
from seedbed.archive.paths import absolute, is_inside
from seedbed.archive.settings import CONFIG
from seedbed.errors import UserError, truncated_list
from seedbed.plan.code import PlannedCode
from seedbed.plan.commits import syntax_hash
from seedbed.plan.plan import Plan
from seedbed.results.record import published_copy
from seedbed.usercode.commits import PACKED_COMMITS
from seedbed.usercode.committed import CommittedCode
from seedbed.usercode.copies import Copies
from seedbed.usercode.modules import own_modules
from seedbed.usercode.scripts import script_closure
from seedbed.usercode.sources import SourceFile, is_private
from seedbed.usercode.versions import Version, Versions


class CodePacker:
    """`snapshots` are those of the runs and members. It must see them before any data is given a place.

    `script_snapshots` are those among them whose runs another program trained.
    """

    def __init__(
        self, plan: Plan, draft: ArchiveDraft, snapshots: Iterable[str | None], script_snapshots: Iterable[str | None]
    ) -> None:
        self._planner = planner = plan.code
        self._draft = draft
        self._pairings = plan.experiment.pairings
        self._copies = Copies(draft.layout.folder)
        self._snapshots = {name: planner.copies.snapshot(name) for name in snapshots}
        # The files of the runs that have a commit, by the key of their code, and those of all other runs.
        self._of_commits: dict[str, list[SourceFile]] = {}
        by_commit: dict[bool, set[str | None]] = {True: set(), False: set()}
        for run in plan.trained_so_far():
            use, record = run.options.code, published_copy(plan.layout.run(run.name.key), run.stored.fingerprint)
            assert use is not None and record is not None
            by_commit[bool(use.commit)].add(record.code)
            if use.commit:
                self._of_commits.setdefault(use.key, []).extend(self._snapshots[record.code])
        only_of_commits = by_commit[True] - by_commit[False]
        self._of_runs = [file for name, own in self._snapshots.items() if name not in only_of_commits for file in own]
        self._versions = [(each, each.version) for each in planner.planned if each.version]
        of_scripts = {file.path for name in script_snapshots for file in self._snapshots[name]}
        for each in planner.planned:
            if each.spec.program_words() and each.version:
                of_scripts.update(file.path for file in each.version.files)
        files = [file for own in self._snapshots.values() for file in own]
        files += [file for _, version in self._versions for file in version.files]
        outside = [file for file in files if file.absolute and file.path in of_scripts and not file.module]
        for file in files:
            if file not in outside:
                self._find_place(file)
        # The topmost first, so that those below it stay below it.
        for path in sorted(map(_location, outside), key=lambda path: len(path.parts)):
            draft.notes.append(
                f"The code in {Path(*draft.places.of(path).parts[:2])} lay outside the experiment's folder. "
                "`seedbed verify` needs it where the command or its interpreter looks for it."
            )
        # What the command that trained the runs started with, if the code has been edited since.
        earlier = planner.copies.snapshot(planner.as_of.snapshot) if planner.as_of else []
        self._earlier = {file.path: file for file in earlier}

    def _find_place(self, file: SourceFile) -> None:
        """A module that the author's own Python path led to moves to the top, where the reader's leads."""
        path = _location(file)
        root = _import_root(path, file.module)
        if root is None:
            if not is_inside(path):
                raise UserError(
                    f"{path}: the runs load this file by its path, which no reader has. Move it into the experiment's "
                    "folder, fix the path, and run `seedbed accept`."
                )
            return
        is_installed = file.module in dict(own_modules(file.module or ""))
        if is_installed or not is_inside(root):
            self._draft.places.move(root, Path())

    def _moved(self, file: SourceFile) -> SourceFile:
        return SourceFile(self._draft.places.of(_location(file)).as_posix(), file.sha256, file.module)

    def _copied(self, files: list[SourceFile]) -> list[SourceFile]:
        for file in files:
            if file.has_copy:
                self._copies.add(file, self._planner.copies.require_content(file))
        return [self._moved(file) for file in files]

    def pack_snapshot(self, name: str | None) -> str | None:
        """Returns the snapshot's name in the archive, which follows from its paths."""
        return self._copies.add_snapshot(self._copied(self._snapshots[name]))

    def pack_modules(self) -> None:
        """Packs the code that gives the runs their fingerprints, and no other version of it."""
        files = list(self._of_runs)
        lineages: dict[str, dict[str | None, Version]] = {}
        for planned, version in self._versions:
            if not version.is_empty:
                data = [file for file in version.source_hashes[-1].data if self._pack_data(file)]
                source_hashes = [
                    replace(hashes, found=self._copied(hashes.found), imported=self._copied(hashes.imported), data=data)
                    for hashes in version.source_hashes
                ]
                moved = {"": ""} | {file.path: self._moved(file).path for file in version.files}
                importers = {
                    moved.get(path, path): [moved.get(each, each) for each in by]
                    for path, by in version.importers.items()
                }
                packed = replace(version, source_hashes=source_hashes, outputs=[], importers=importers)
                lineages.setdefault(planned.use.lineage, {})[version.code_hash] = packed
                own = version.source_hashes[-1].files
                files += [file for file in own if self._is_present(planned, version, file)]
        for lineage, versions in lineages.items():
            # Agents with `code` may have several in a lineage, and planning prefers the newest.
            Versions(self._draft.layout.folder).write(
                lineage, sorted(versions.values(), key=lambda each: each.created_at)
            )
        # A lineage is named after its spec, so a secret renames it too.
        self._draft.add(self._copies.folders[0].glob("versions/*.json"))
        for file in {file.path: file for file in files}.values():
            self._pack(self._as_planned(file))
        # Planning reads these also where a `code_version` keeps them from counting.
        for planned in self._planner.planned:
            source = planned.source
            self.pack_import_closure(
                source.env_paths if isinstance(source, CommittedCode) else planned.spec.import_paths()
            )
        self._pack_commits()
        self._record_edits()

    def _is_present(self, planned: PlannedCode, version: Version, file: SourceFile) -> bool:
        """False for a file that planning reads from a commit alone."""
        sources = self._planner.sources(planned, version, file)
        return not all(isinstance(each, CommittedCode) and each.takes_from_commit(_location(file)) for each in sources)

    def _pack_commits(self) -> None:
        """The reader has no repository. Of each commit, only what the agents use is packed."""
        for planned, version in self._versions:
            source = planned.source
            if not isinstance(source, CommittedCode):
                continue
            commit, then = source.commit, CommittedCode(source.commit, self._planner.present)
            named = source.import_closure(planned.spec.import_paths()) | script_closure(
                source, planned.spec.program_words()
            )
            of_runs = self._of_commits.get(planned.use.key, [])
            for file in {*version.files, *of_runs, *(module.file for module in named.values())}:
                old, now = then.find(file), source.find(file)
                is_needed = old and now and syntax_hash(old, then) == syntax_hash(now, then)
                if old and is_needed and commit.tree.covers(_location(old)):
                    self._find_place(old)
                    self._draft.write(
                        PACKED_COMMITS.with_name(commit.id) / self._moved(old).path, then.contents[old.sha256]
                    )
        ids: dict[str, str] = {}
        for pairing in self._pairings:
            if pairing.commit:
                ids |= dict.fromkeys([pairing.commit.name, pairing.commit.id], pairing.commit.id)
        if ids:
            self._draft.write(PACKED_COMMITS, json.dumps(ids, indent=1) + "\n")

    def _pack_data(self, file: SourceFile) -> bool:
        """Packs a data file of the project. One that stays out does not count in the archive, so nothing trains."""
        path = Path(file.path)
        if any(place.is_dir() for place in file.places(Path.cwd())) or path == CONFIG:
            return False
        if file.absolute or is_private(path):
            why = "lies outside the experiment's folder" if file.absolute else "may be a secret"
        elif self._planner.data_now(file) != file:
            why = "has changed since"
        else:
            self._draft.copy(path)
            return True
        self._draft.notes.append(
            f"The runs read {path.name}, which {why} and is not packed. `seedbed verify` needs it."
        )
        return False

    def pack_import_closure(self, import_paths: Iterable[str]) -> None:
        """Packs the present form of the modules that these paths lead to, unless the runs have theirs there."""
        for module in self._planner.present.import_closure(import_paths).values():
            self._find_place(module.file)
            if Path(self._moved(module.file).path) not in self._draft.files:
                self._pack(module.file)

    def _as_planned(self, file: SourceFile) -> SourceFile:
        if self._planner.as_of:
            return replace(file, sha256=self._earlier.get(file.path, file).sha256)
        present = self._planner.present.find(file)
        return replace(file, sha256=present.sha256) if present else file

    def _pack(self, file: SourceFile) -> None:
        content = self._planner.present.contents.get(file.sha256) or self._planner.copies.require_content(file)
        self._draft.write(Path(self._moved(file).path), content, _location(file))

    def _record_edits(self) -> None:
        edited = set()
        for file in set(self._of_runs):
            packed = self._as_planned(file)
            content = (self._draft.folder / self._moved(file).path).read_bytes()
            if not self._planner.copies.are_alike(file, packed, content):
                edited.add(self._moved(file).path)
        if edited:
            self._draft.notes.append(
                f"{truncated_list(sorted(edited))} changed after some runs had trained, and the runs were kept. "
                f"{self._draft.places.results / 'code'} has each run's own code, which `seedbed verify` uses."
            )


def _location(file: SourceFile) -> Path:
    return absolute(file.absolute or file.path)


def _import_root(path: Path, module: str | None) -> Path | None:
    """The folder on Python's path from which this name leads to the file, if there is one."""
    if module is None:
        return None
    names = tuple(module.split("."))
    stem = path.name.partition(".")[0]
    parts = path.parent.parts if stem == "__init__" else (*path.parent.parts, stem)
    return Path(*parts[: -len(names)]) if parts[-len(names) :] == names else None
