"""Renews the files that an earlier `seedbed init` wrote, and keeps the lines that the user has changed.

`released/` has those files as each release wrote them, as far as they differ from the next release's.
"""

from difflib import SequenceMatcher
from pathlib import Path

from seedbed.bundle import bundled

_RELEASED = Path(__file__).with_name("released")


def renewed_files(folder: Path) -> dict[Path, bytes]:
    """Updates the files that an earlier `seedbed init` wrote, keeping the user's edits. It writes nothing.

    :param folder: the one that `init` made.
    :return: the new content of each file that changes.
    """
    released: dict[Path, list[list[bytes]]] = {}
    for release in sorted(_RELEASED.iterdir()):
        for file in filter(Path.is_file, release.rglob("*")):
            released.setdefault(file.relative_to(release), []).append(file.read_bytes().splitlines())
    schema = Path("config.schema.json")
    renewed = {folder / schema: bundled(str(schema)).read_bytes()}
    for name, originals in released.items():
        if (folder / name).is_file():
            own, present = (folder / name).read_bytes(), bundled(str(name)).read_bytes().splitlines()
            lines = own.splitlines()
            original = max([present, *originals], key=lambda each: _matcher(each, lines).ratio())
            if (merged := _merged(original, lines, present)) != lines:
                end = b"\r\n" if b"\r\n" in own else b"\n"
                renewed[folder / name] = end.join([*merged, b""])
    return {file: content for file, content in renewed.items() if file.is_file() and file.read_bytes() != content}


def _merged(original: list[bytes], own: list[bytes], present: list[bytes]) -> list[bytes]:
    """Applies to `own` each change from `original` to `present`, unless the user has changed the same lines."""
    position = {-1: -1}
    for start, own_start, size in _matcher(original, own).get_matching_blocks():
        position |= {start + offset: own_start + offset for offset in range(size)}
    merged = list(own)
    for kind, first, end, new_first, new_end in reversed(_matcher(original, present).get_opcodes()):
        new = present[new_first:new_end]
        if kind == "insert" and first - 1 in position and not set(new) <= set(own):
            merged[position[first - 1] + 1 : position[first - 1] + 1] = new
        elif kind == "replace" and end - first == len(new):
            for index, line in enumerate(new, first):
                if index in position:
                    merged[position[index]] = line
        elif kind in ("replace", "delete") and first in position:
            place = slice(position[first], position[first] + end - first)
            if own[place] == original[first:end]:
                merged[place] = new
    return merged


def _matcher(first: list[bytes], second: list[bytes]) -> SequenceMatcher[bytes]:
    return SequenceMatcher(None, first, second, autojunk=False)
