"""Path patterns with `*`, `{name}` and `{name,REGEX}`."""

import re
from collections.abc import Iterator
from pathlib import Path

from seedbed.errors import UserError, some
from seedbed.logs.discovery import natural_order

Wildcards = dict[str, str]
# A literal text, or a wildcard's name (None for *) and what it may match.
Token = str | tuple[str | None, re.Pattern[str]]
_DEFAULTS = {"env": ".+", "agent": ".+", "seed": r"\d+"}
_TOKEN = re.compile(r"\{(\w+)\s*(?:,\s*((?:[^{}]|\{\d*,?\d*\})+))?\}|(\*+)|(/)|([^{}*/]+)|(.)", re.DOTALL)


def parse_pattern(pattern: str) -> list[list[Token]]:
    """The tokens of each part of the path."""
    parts: list[list[Token]] = [[]]
    for name, regex, star, slash, literal, stray in _TOKEN.findall(pattern):
        if stray or (name and name not in _DEFAULTS):
            raise UserError(
                f"{pattern}: braces must hold env, agent or seed, as in {{env}} or {{env,REGEX}}. Use * for the rest."
            )
        if slash:
            parts.append([])
            continue
        try:
            parts[-1].append(
                literal or (name or None, re.compile(".*" if star else regex or _DEFAULTS[name], re.DOTALL))
            )
        except re.error as error:
            raise UserError(f"{pattern}: {regex} is no valid regular expression ({error}).") from None
    return [part for part in parts if part]


def _splits(tokens: list[Token], text: str, known: Wildcards) -> list[Wildcards]:
    """Every way in which the text fits."""
    states = {(0, tuple(known.items()))}
    for token in tokens:
        if isinstance(token, str):
            states = {(at + len(token), bound) for at, bound in states if text.startswith(token, at)}
            continue
        name, regex = token
        states = {
            (end, tuple((dict(bound) | {name: text[at:end]}).items()) if name else bound)
            for at, bound in states
            for end in range(at, len(text) + 1)
            if regex.fullmatch(text[at:end]) and dict(bound).get(name or "", text[at:end]) == text[at:end]
        }
    return [dict(bound) for at, bound in sorted(states) if at == len(text)]


def _one_way(name: object, ways: list[Wildcards]) -> Wildcards:
    if len(ways) > 1:
        first, second = (", ".join(f"{key}={value}" for key, value in way.items()) for way in ways[:2])
        raise UserError(
            f"{name} can be split in two ways: {first}; or {second}. Narrow a wildcard, as in {{env,[^_]+}}."
        )
    return ways[0]


def match_name(pattern: str, name: str) -> Wildcards | None:
    parts, texts = parse_pattern(pattern), name.split("/")
    ways: list[Wildcards] = [{}] if len(parts) == len(texts) else []
    for tokens, text in zip(parts, texts, strict=False):
        ways = [way for known in ways for way in _splits(tokens, text, known)]
    return _one_way(name, ways) if ways else None


def match_paths(pattern: str) -> list[tuple[Path, Wildcards]]:
    found: dict[Path, list[Wildcards]] = {Path("/" if pattern.startswith("/") else "."): [{}]}
    for tokens in parse_pattern(pattern):
        deeper: dict[Path, list[Wildcards]] = {}
        for folder, ways in found.items():
            for path in _candidates(folder, tokens):
                name = tokens[0] if tokens == [".."] or tokens == ["."] else path.name
                if fits := [way for known in ways for way in _splits(tokens, str(name), known)]:
                    deeper[path] = fits
        if not deeper:
            folder = next(iter(found))
            there = sorted(path.name for path in folder.iterdir()) if folder.is_dir() else []
            raise UserError(
                f"nothing matches {pattern}. The search ended in {folder.absolute()}, "
                f"which holds: {some(there, 8) or 'nothing'}."
            )
        found = deeper
    return [(path, _one_way(path, found[path])) for path in sorted(found, key=natural_order)]


def _candidates(folder: Path, tokens: list[Token]) -> Iterator[Path]:
    if len(tokens) == 1 and isinstance(tokens[0], str):
        yield from filter(Path.exists, [folder / tokens[0]])
    elif folder.is_dir():
        yield from (
            path for path in folder.iterdir() if not path.name.startswith(".") or str(tokens[0]).startswith(".")
        )
