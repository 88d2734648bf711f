"""The user's code as a Git commit has it. Git is only asked; the repository stays as it is."""

import os
import subprocess
from collections import Counter
from collections.abc import Collection, Iterable
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, spec_from_file_location
from pathlib import Path
from typing import NamedTuple

from seedbed.errors import UserError
from seedbed.files import read_json
from seedbed.usercode.sources import is_code, is_private, users_file

# An archive has no repository. It has a folder for each commit beside this file, which gives the id of each name.
PACKED_COMMITS = Path("commits/seedbed.json")
_LINK, _SUBMODULE = "120000", "160000"
# Other files are read too, to notice a changed setting or a script in another language. Data sets are not.
_LARGEST_OTHER_FILE = 2**18
_MOST_OTHER_FILES_IN_A_FOLDER = 200
_LFS_POINTER = b"version https://git-lfs"


class CodeTree:
    """Stands in for the code on disk in the folder `top`. All paths are resolved."""

    def __init__(self, top: Path, files: Collection[Path], project: Path) -> None:
        self.top = top
        self.files = set(files)
        self._project = project
        self._folders = {folder for file in files for folder in file.parents}

    def covers(self, path: str | Path) -> bool:
        """False for a library's file, and for one outside `top`."""
        file = users_file(str(path), self._project)
        return file is not None and file.is_relative_to(self.top)

    def find_spec(self, name: str, folders: Iterable[str]) -> ModuleSpec | None:
        """What Python would find in these folders, if the tree were on disk."""
        tail = name.rpartition(".")[2]
        portions = []
        for entry in folders:
            folder = Path(entry, tail).absolute()
            for file in (folder / "__init__.py", folder.with_name(f"{tail}.py")):
                if file.resolve() in self.files:
                    return spec_from_file_location(name, file)
            on_disk = PathFinder.find_spec(tail, [entry])
            if on_disk and on_disk.origin and not self.covers(on_disk.origin):
                return PathFinder.find_spec(name, [entry])
            if folder.resolve() in self._folders or (on_disk and not self.covers(folder)):
                portions.append(str(folder))
        if not portions:
            return None
        namespace = ModuleSpec(name, None, is_package=True)
        namespace.submodule_search_locations = portions
        return namespace

    def specs_along(self, path: str, folders: list[str]) -> list[ModuleSpec]:
        """The modules along a dotted path, as far as they exist."""
        name, *rest = path.split(".")
        spec = self.find_spec(name, folders)
        # An editable install may have a finder of its own.
        if spec is None and name.isidentifier() and name != "__main__" and (installed := find_spec(name)):
            places = installed.submodule_search_locations or [installed.origin or ""]
            spec = self.find_spec(name, [os.path.dirname(place) for place in places])
        specs = []
        while spec is not None:
            specs.append(spec)
            if not rest:
                break
            spec = self.find_spec(f"{spec.name}.{rest.pop(0)}", spec.submodule_search_locations or [])
        return specs


class Commit(NamedTuple):
    # As the config has it.
    name: str
    id: str
    tree: CodeTree
    contents: dict[Path, bytes]


def read_commit(name: str) -> Commit:
    """The code of the commit that a tag, a branch or an id names, in the repository of the working directory."""
    commit, top = commit_named(name, Path.cwd())
    return Commit(name, commit, *_code_of(commit, top, Path.cwd()))


@cache
def commit_named(name: str, project: Path) -> tuple[str, Path | None]:
    """Its id and the repository's top, which is None in an archive. A branch may move, so a config asks once."""
    packed = read_json(project / PACKED_COMMITS) if (project / PACKED_COMMITS).is_file() else {}
    if name in packed:
        return packed[name], None
    outside = f"{project} is in no Git repository that can be read. Run Seedbed in a clone, or remove `code`."
    top = Path(os.fsdecode(_git(project, outside, "rev-parse", "--show-toplevel")).removesuffix("\n")).resolve()
    unknown = f"the repository {top} has no commit {name!r}. Name a tag, a branch or an id from `git log`, or fetch it."
    if name.startswith(("-", "^")) or "\0" in name:
        raise UserError(unknown)
    return _git(project, unknown, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}").decode().strip(), top


@cache
def _code_of(commit: str, top: Path | None, project: Path) -> tuple[CodeTree, dict[Path, bytes]]:
    if top is None:
        folder = project / PACKED_COMMITS.with_name(commit)
        packed = [file for file in folder.rglob("*") if file.is_file()]
        contents = {project / file.relative_to(folder): file.read_bytes() for file in packed}
        return CodeTree(project, contents, project), contents
    lacking = f"this clone lacks files of the commit {commit}. Fetch them."
    objects, links = {}, set()
    listing = os.fsdecode(_git(top, lacking, "ls-tree", "-r", "-l", "-z", commit)).split("\0")[:-1]
    entries = [entry.split("\t", 1) for entry in listing]
    counts = Counter(os.path.dirname(path) for _, path in entries)
    for about, path in entries:
        mode, _, blob, length = about.split()
        own = os.path.relpath(top / path, project)
        is_small = length.isdigit() and int(length) <= _LARGEST_OTHER_FILE
        is_other = is_small and counts[os.path.dirname(path)] <= _MOST_OTHER_FILES_IN_A_FOLDER and own != "config.yaml"
        is_wanted = is_code(own) or (is_other and not is_private(Path(own)))
        if mode == _LINK:
            links.add(top / path)
        if mode == _LINK or (mode != _SUBMODULE and is_wanted and users_file(str(top / path), project)):
            objects[top / path] = blob
    # Without the filters of a checkout, which may run programs. No hash of code depends on how its lines end.
    batch = _git(top, lacking, "cat-file", "--batch", given="".join(f"{blob}\n" for blob in objects.values()))
    contents, start = {}, 0
    for file in objects:
        header_end = batch.index(b"\n", start)
        size = batch[start:header_end].split()[-1]
        if not size.isdigit():
            raise UserError(lacking)
        start = header_end + int(size) + 2
        contents[file] = batch[header_end + 1 : start - 1]
    targets = {link: Path(os.path.normpath(link.parent / os.fsdecode(contents.pop(link)))) for link in links}
    contents = {file: content for file, content in contents.items() if not content.startswith(_LFS_POINTER)}
    tree = CodeTree(top, [file for file in contents if is_code(os.path.relpath(file, project))], project)
    _require_same_links(tree, targets, commit)
    return tree, contents


def _require_same_links(tree: CodeTree, targets: dict[Path, Path], commit: str) -> None:
    """Code is known by its resolved path, so a link that has changed would lead to another file."""
    changed = [file for file in tree.files if file.resolve() != file and file.resolve() in tree.files]
    for link, target in targets.items():
        if link.exists() and link.resolve() != target.resolve() and any(f.is_relative_to(target) for f in tree.files):
            changed.append(link)
    if changed:
        raise UserError(f"a symbolic link makes {changed[0]} another file than in the commit {commit}. Restore it.")


def _git(folder: Path, failure: str, *arguments: str, given: str = "") -> bytes:
    variables = os.environ | {"GIT_NO_LAZY_FETCH": "1"}
    try:
        ended = subprocess.run(
            ["git", *arguments], cwd=folder, env=variables, input=given.encode(), capture_output=True
        )
    except FileNotFoundError:
        raise UserError("needs the program git, which is not on the PATH. Install it.") from None
    if ended.returncode:
        said = ended.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise UserError(f"{failure} Git says: {said}" if said else failure)
    return ended.stdout
