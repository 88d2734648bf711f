"""Runs a job of an agent with `code`: on a commit's modules, beside the present ones of its env."""

import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

from seedbed.errors import UserError
from seedbed.usercode.commits import CodeTree
from seedbed.usercode.committed import is_as_committed
from seedbed.usercode.copies import Copies
from seedbed.usercode.importer import Importer
from seedbed.usercode.scopes import modules_named_in
from seedbed.usercode.sources import SourceFile, is_code
from seedbed.usercode.versions import CodeUse, CommitUse
from seedbed.usercode.watch import FileWatch, Imported, watching


def watching_code(
    copies: Copies, files: list[SourceFile], use: CodeUse | None, own: Collection[SourceFile] = ()
) -> AbstractContextManager[FileWatch]:
    """Like `watching`, but with the agent's commit if it has one.

    :param own: the files that the run has trained with, which go before the commit's.
    """
    if use is None or not use.commit:
        return watching(copies, files)
    return watching(copies, files, partial(CommitWatch, use=use.commit, own=own))


def not_committed(path: str, commit: str) -> str:
    return (
        f"{path} is not among the code of {commit}, which `code` names: it is newer, untracked, compiled or in a "
        "submodule. Name a commit that has it, or install it as a package."
    )


def shared_with_env(paths: str, commit: str) -> str:
    return (
        f"both the env and the agent use {paths}, which has changed since {commit} and cannot be both old and new. "
        "Undo that change, or give the env a module of its own that the old agent does not import."
    )


class CommitWatch(FileWatch):
    """A module is the present one if the env's keys lead to it or the env's code imports it, and else the commit's."""

    def __init__(
        self, copies: Copies, files: list[SourceFile], journal: Path, use: CommitUse, own: Collection[SourceFile]
    ) -> None:
        project = Path.cwd()
        self._use = use
        self._present = Importer(copies, files, project)
        self._present_files = {file.path: file for file in files}
        self._committed = {file.path: file for file in [*copies.snapshot(use.snapshot), *own]}
        self._env_files = set(use.env_files)
        self._env_modules = {name.rsplit(".", up)[0] for name in use.env_modules for up in range(name.count(".") + 1)}
        places = {file.places(project)[0] for file in self._committed.values()}
        self._tree = CodeTree((project / use.top).resolve(), places, project)
        served = [file for file in self._committed.values() if file.path not in self._env_files]
        served += [file for file in files if not self.takes_from_commit(file.places(project)[0], project)]
        super().__init__(copies, served, journal)
        self.files = served

    def takes_from_commit(self, file: str | Path, project: Path) -> bool:
        return self._tree.covers(file) and os.path.relpath(file, project) not in self._env_files

    def withholds(self, file: str) -> bool:
        """Whether a script must not get this file from the disk."""
        project = self.working_directory
        return is_code(os.path.relpath(file, project)) and self.takes_from_commit(file, project)

    def _is_for_env(self, name: str) -> bool:
        importer, by_gym_make = self._caller()
        return name in self._env_modules or by_gym_make or importer in self._env_files

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        tail = name.rpartition(".")[2]
        if tail not in self._names and tail not in self._present._names:
            return None
        if self._is_for_env(name):
            return self._present.find_spec(name, path)
        spec = self._tree.find_spec(name, sys.path if path is None else path)
        return spec if spec and (spec.origin or tail in self._names) else super().find_spec(name, path)

    def content(self, file: Path, name: str) -> bytes:
        if self.takes_from_commit(file, self.working_directory) and file not in self._imported:
            path = os.path.relpath(file, self.working_directory)
            if self._is_for_env(name):
                self._env_files.add(path)
                self.by_place.pop(file, None)
                if copy := self._present.by_place.get(file):
                    self.by_place[file] = copy
            elif file not in self.by_place and file not in self._written:
                raise ModuleNotFoundError(not_committed(path, self._use.id))
        return super().content(file, name)

    def require_right_code(self, imports: list[Imported], readers: dict[str, list[str]]) -> None:
        """Python loads a module once for all who import it, and some ways of running a file read the disk."""
        files = {each.file.path: each.file for each in imports}
        leads_to = defaultdict(set)
        for each in imports:
            leads_to[each.importer].add(each.file.path)
        by_module = {file.module: file.path for file in files.values() if file.module}

        def reached(paths: Iterable[str]) -> set[str]:
            found, pending = set(), list(paths)
            while pending:
                if (path := pending.pop()) in files and path not in found:
                    found.add(path)
                    named = modules_named_in(files[path], self.copies) if by_module else ()
                    pending += [*leads_to[path], *(by_module[name] for name in named if name in by_module)]
            return found

        of_env = reached([*self._use.env_files, *(each.file.path for each in imports if each.by_gym_make)])
        of_agent = reached(files.keys() - of_env)
        for path in readers.keys() & self._committed.keys() - self._env_files:
            is_envs = not {"", *of_env}.isdisjoint(readers[path])
            if not is_envs and not is_as_committed(self.working_directory / path, self._committed[path].sha256):
                raise UserError(
                    f"the agent reads {path}, which has changed since {self._use.id}, and is no code to bring back. "
                    "Undo that change, or list the file in the agent's `depends_on` to take it as it is now."
                )
        for path, file in files.items():
            place = file.places(self.working_directory)[0]
            if not self._tree.covers(place):
                continue
            if path in of_agent and path not in self._committed:
                raise UserError(not_committed(path, self._use.id))
            wanted = [self._committed[path]] if path in of_agent else []
            if path in of_env and path not in self._use.env_files:
                wanted += filter(None, [self._present_files.get(path)])
            if all(self._is_alike(each, file) for each in wanted):
                continue
            if path in of_env:
                raise UserError(shared_with_env(path, self._use.id))
            raise UserError(
                f"{path} has changed since {self._use.id}, which `code` names, and the agent runs it from the disk, as "
                "with runpy. Undo that change, or name a commit that imports it."
            )

    def _is_alike(self, wanted: SourceFile, file: SourceFile) -> bool:
        return wanted.sha256 == file.sha256 or self.copies.are_alike(wanted, file, self.copies.require_content(file))
