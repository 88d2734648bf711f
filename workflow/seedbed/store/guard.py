"""Keeps a job from storing work that other code or data made than its name stands for."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection
from pathlib import Path

from seedbed.config.spec import RunSpec
from seedbed.errors import TransientError, truncated_list
from seedbed.hashing import FileStatus, load_hashes, save_hashes
from seedbed.store.inputs import files_at, require_unchanged_inputs
from seedbed.store.reads import DEPENDS_ON, DataReads
from seedbed.usercode.scopes import scopes_of
from seedbed.usercode.sources import SourceFile
from seedbed.usercode.versions import CodeScope, CodeUse, Inputs, Versions
from seedbed.usercode.watch import FileAccesses, FileWatch


class InputGuard:
    """Follows one job on a run.

    `earlier` are the user's files that the run has imported before this job. Only the others are added to the version
    that `use` names, since a test's version holds only what the test adds.
    """

    def __init__(
        self, watch: FileWatch, store: Path, spec: RunSpec, use: CodeUse | None, earlier: Collection[SourceFile] = ()
    ) -> None:
        self._watch = watch
        self._store = store.absolute()
        self._versions = Versions(store)
        self._use = use
        self._files = {file.path: file for file in earlier}
        self._earlier = set(earlier)
        self._listed = [watch.working_directory / entry["path"] for entry in spec.depends_on]
        self._listed_before = self._listed_now()
        load_hashes(store)
        require_unchanged_inputs(spec)
        self._reads = DataReads(watch, spec)
        self._recorded: Inputs | None = None
        self._of_program: Callable[[], FileAccesses] | None = None
        # Of all the user's files that the run has imported, as of the last call of `confirm`.
        self.snapshot: str | None = None

    def follow(self, accesses: Callable[[], FileAccesses]) -> None:
        """Takes the files that another program has used so far in place of this process's. They are the agent's."""
        self._of_program = accesses

    def confirm(self) -> None:
        """Records the imports and the data so far. Raises UserError if the work must not be stored."""
        seen = (self._of_program or self._watch.seen)()
        inputs = self._inputs(seen)
        touched = {path for path, _ in self._listed_now().items() ^ self._listed_before.items()} - set(inputs.written)
        if self._use is not None and inputs != self._recorded:
            touched |= self._versions.add_inputs(self._use, inputs)
            self._recorded = inputs
            save_hashes(self._store)
        if touched:
            raise TransientError(
                f"{truncated_list(sorted(touched))} was written to while the run used it, so nothing since the last "
                "checkpoint is stored. Run snakemake again: it goes on if the content is as it was."
            )
        self._files |= {each.file.path: each.file for each in seen.imports}
        self.snapshot = self._watch.copies.add_snapshot(self._files.values())

    def _inputs(self, seen: FileAccesses) -> Inputs:
        """What the job has used so far in a scope without a `code_version`."""
        data = self._reads.so_far(seen)
        # Of a script, it is not known which part has read a file.
        readers = {
            file.path: [] if self._of_program and by is None else [by or ""]
            for file, by in data.read.items()
            if by != DEPENDS_ON
        }
        self._watch.require_right_code(seen.imports, readers)
        if self._use is None:
            return Inputs(written=data.written)
        scopes, counted = self._scopes(seen, self._use), self._use.counted
        modules = {each.file.path: each.file for each in seen.imports if scopes[each.file.path] in counted}

        importers: dict[str, list[str]] = {path: [] for path in modules}
        for each in seen.imports:
            if each.file.path in modules and (each.importer or each.by_gym_make):
                importers[each.file.path].append(each.importer or "")

        def counts(reader: str | None) -> bool:
            return reader == DEPENDS_ON or scopes[reader] in counted

        return Inputs(
            modules=[file for file in modules.values() if file not in self._earlier],
            data=[file for file, reader in data.read.items() if counts(reader)],
            written=data.written,
            fresh=data.fresh,
            disturbed=[path for path, reader in data.disturbed.items() if counts(reader)],
            importers=importers | readers,
        )

    def _scopes(self, seen: FileAccesses, use: CodeUse) -> dict[str | None, CodeScope]:
        if self._of_program is None:
            return scopes_of(seen.imports, use, self._watch.copies)
        return defaultdict(lambda: CodeScope.AGENT, use.scopes.items())

    def _listed_now(self) -> dict[str, tuple[int, int]]:
        """The size and time of each file of `depends_on`. Its content could be changed and changed back."""
        found = {}
        for file in (file for path in self._listed for file in files_at(path)):
            if status := FileStatus.of(file):
                found[os.path.relpath(file, self._watch.working_directory)] = (status.size, status.modified_ns)
        return found
