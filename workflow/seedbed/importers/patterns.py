"""Path patterns with `*`, `{name}` and `{name,REGEX}`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from seedbed.errors import UserError, truncated_list
from seedbed.importers.discovery import natural_order

# The text that each named wildcard matched.
Wildcards = dict[str, str]

_DEFAULT_REGEXES = {"env": ".+", "agent": ".+", "seed": r"\d+"}
_COLUMN_REGEXES = _DEFAULT_REGEXES | {"tag": ".+"}
_TOKEN = re.compile(
    r"""
    \{ (?P<name>\w+) \s* (?: , \s* (?P<regex> (?: [^{}] | \{\d*,?\d*\} )+ ) )? \}
    | (?P<star> \*+ )
    | (?P<slash> / )
    | (?P<literal> [^{}*/]+ )
    | (?P<stray_brace> . )
    """,
    re.DOTALL | re.VERBOSE,
)


class _Wildcard(NamedTuple):
    # None for `*`.
    name: str | None
    regex: re.Pattern[str]


class _PartialMatch(NamedTuple):
    """One way to match the start of a text: where it ends, and the items of its wildcards."""

    end: int
    bound: tuple[tuple[str, str], ...]


# One name of a path, as literal texts and wildcards.
_Part = list[str | _Wildcard]


def match_name(pattern: str, name: str) -> Wildcards | None:
    """The wildcards with which a name such as `a/b` fits the pattern, or None. Two ways to fit are an error."""
    parts = _parse(pattern)
    texts = name.split("/")
    if len(parts) != len(texts):
        return None
    matches: list[Wildcards] = [{}]
    for part, text in zip(parts, texts, strict=True):
        matches = _extended(matches, part, text)
    if not matches:
        return None
    return _only_match(name, matches)


def levels_below(pattern: str, path: Path) -> int | None:
    """How many more names a path has than the pattern, or None unless they fit as far as both go."""
    parts = [part for part in _parse(pattern) if part != ["."]]
    names = path.relative_to(path.anchor).parts
    matches: list[Wildcards] = [{}]
    for part, name in zip(parts, names, strict=False):
        matches = _extended(matches, part, name)
    return len(names) - len(parts) if matches and path.is_absolute() == pattern.startswith("/") else None


def match_column(pattern: str, name: str) -> Wildcards | None:
    """Like `match_name`, for the name of a column. There a slash is a letter like any other, and `{tag}` is known."""
    matches = _extended([{}], list(_tokens(pattern, _COLUMN_REGEXES)), name)
    return _only_match(name, matches) if matches else None


def match_paths(pattern: str) -> list[tuple[Path, Wildcards]]:
    """The paths that fit the pattern, in natural order, with their wildcards. It is an error if there is none."""
    root = Path("/" if pattern.startswith("/") else ".")
    found: dict[Path, list[Wildcards]] = {root: [{}]}
    for part in _parse(pattern):
        deeper: dict[Path, list[Wildcards]] = {}
        for folder, matches in found.items():
            for name in _candidate_names(folder, part):
                if longer := _extended(matches, part, name):
                    deeper[folder / name] = longer
        if not deeper:
            raise _nothing_matches(pattern, next(iter(found)))
        found = deeper
    return [(path, _only_match(path, found[path])) for path in sorted(found, key=natural_order)]


def _parse(pattern: str) -> list[_Part]:
    parts: list[_Part] = [[]]
    for token in _tokens(pattern, _DEFAULT_REGEXES):
        if token == "/":
            parts.append([])
        else:
            parts[-1].append(token)
    return [part for part in parts if part]


def _tokens(pattern: str, regexes: dict[str, str]) -> Iterator[str | _Wildcard]:
    """`regexes` has the default of each wildcard that may be used."""
    for token in _TOKEN.finditer(pattern):
        if token["slash"] or token["literal"]:
            yield token[0]
        elif token["star"]:
            yield _Wildcard(None, re.compile(".*", re.DOTALL))
        elif token["name"] in regexes:
            regex = token["regex"] or regexes[token["name"]]
            try:
                yield _Wildcard(token["name"], re.compile(regex, re.DOTALL))
            except re.error as error:
                raise UserError(f"{pattern}: {regex} is no valid regular expression ({error}).") from None
        else:
            *first, last = regexes
            raise UserError(
                f"{pattern}: braces must hold {', '.join(first)} or {last}, as in {{env}} or {{env,REGEX}}. "
                "Use * for the rest."
            )


def _extended(matches: list[Wildcards], part: _Part, text: str) -> list[Wildcards]:
    """Every way in which `text` fits `part`, given each way in which the names before it fit."""
    extended = []
    for known in matches:
        states = {_PartialMatch(0, tuple(known.items()))}
        for token in part:
            states = {after for before in states for after in _advance(before, token, text)}
        extended += [dict(state.bound) for state in sorted(states) if state.end == len(text)]
    return extended


def _advance(state: _PartialMatch, token: str | _Wildcard, text: str) -> Iterator[_PartialMatch]:
    """Every way to match one more token."""
    if isinstance(token, str):
        if text.startswith(token, state.end):
            yield _PartialMatch(state.end + len(token), state.bound)
        return
    bound = dict(state.bound)
    for end in range(state.end, len(text) + 1):
        matched = text[state.end : end]
        if not token.regex.fullmatch(matched):
            continue
        if token.name is None:
            yield _PartialMatch(end, state.bound)
        elif token.name not in bound:
            yield _PartialMatch(end, (*state.bound, (token.name, matched)))
        elif bound[token.name] == matched:
            yield _PartialMatch(end, state.bound)


def _only_match(name: str | Path, matches: list[Wildcards]) -> Wildcards:
    if len(matches) > 1:
        first, second = (", ".join(f"{key}={value}" for key, value in match.items()) for match in matches[:2])
        raise UserError(
            f"{name} can be split in two ways: {first}; or {second}. Narrow a wildcard, as in {{env,[^_]+}}."
        )
    return matches[0]


def _candidate_names(folder: Path, part: _Part) -> list[str]:
    """The names in a folder that are worth matching. As in a shell, only a leading dot matches a hidden name."""
    first = part[0]
    if len(part) == 1 and isinstance(first, str):
        return [first] if (folder / first).exists() else []
    if not folder.is_dir():
        return []
    wants_hidden = isinstance(first, str) and first.startswith(".")
    return [path.name for path in folder.iterdir() if wants_hidden or not path.name.startswith(".")]


def _nothing_matches(pattern: str, last_folder: Path) -> UserError:
    names = sorted(path.name for path in last_folder.iterdir()) if last_folder.is_dir() else []
    return UserError(
        f"nothing matches {pattern}. The search ended in {last_folder.absolute()}, "
        f"which holds: {truncated_list(names, 8) or 'nothing'}."
    )
