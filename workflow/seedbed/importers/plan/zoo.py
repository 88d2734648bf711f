"""Finds the runs in RL Zoo's log folder."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from seedbed.config.schema.imports import Import
from seedbed.errors import UserError, truncated_list
from seedbed.importers.discovery import natural_order
from seedbed.plan.runs import RunName

_FOLDER = re.compile(r"(?P<env>.+)_(?P<counter>\d+)(?P<uuid>(_[0-9a-f-]{36})?)")


@dataclass(frozen=True)
class _Folder:
    path: Path
    algo: str
    env: str
    # None if no args.yml gives one.
    seed: int | None
    counter: int
    # Tells it from the env's other folders.
    suffix: str
    # The names in the path of the model that it started from, as far as they tell a folder: algo, folder and file.
    trained_agent: tuple[str, ...]


def zoo_runs(root: Path, entry: Import, warnings: list[str]) -> Iterator[tuple[RunName, list[Path]]]:
    """The name of each run, and its folders: the one that it began in, and those that continue it.

    With `on_restart`, folders that repeat a seed come under one name, as attempts at one run.
    """
    paths = sorted([*root.glob("*/*_*"), *root.glob("*_*")], key=natural_order)
    folders = [folder for path in paths if (folder := _read(path))]
    chains = [_chain(folder, folders) for folder in folders]
    continued = {folder for chain in chains for folder in chain[:-1]}
    seen: dict[RunName, _Folder] = {}
    unseeded = []
    for chain in chains:
        first, last = chain[0], chain[-1]
        if last in continued:
            continue
        warnings += _about_starts(chain)
        if first.seed is None:
            unseeded.append(first.path)
        seed = first.counter if first.seed is None else first.seed
        name = RunName(entry.env or first.env, entry.agent or first.algo, seed)
        if name in seen and None in (first.seed, seen[name].seed):
            name = RunName(name.env, name.agent, f"{seed}-{last.suffix}")
        elif name in seen and entry.on_restart is None:
            raise UserError(
                f"{seen[name].path} and {last.path} both have seed {seed}, so they may be no independent runs. Keep "
                "one with `on_restart: latest` or `on_restart: longest`. To count every folder as a run, replace "
                f'`zoo` with `path: "{last.path.parent.parent}/{{agent}}/{{env}}_{{seed}}"`.'
            )
        seen[name] = first
        yield name, [folder.path for folder in chain]
    if unseeded:
        warnings.append(
            f"no args.yml gives a seed for {truncated_list(unseeded, 3)}, so the folder's counter stands in."
        )


def _read(path: Path) -> _Folder | None:
    named = _FOLDER.fullmatch(path.name)
    if not named or not path.is_dir():
        return None
    arguments = "".join(file.read_text(errors="replace") for file in path.glob("*/args.yml"))
    seed = zoo_argument(arguments, "seed") or ""
    return _Folder(
        path=path,
        algo=path.resolve().parent.name,
        env=zoo_argument(arguments, "env") or named["env"],
        seed=int(seed) if seed.isdecimal() else None,
        counter=int(named["counter"]),
        suffix=named["counter"] + named["uuid"],
        trained_agent=trained_agent(arguments),
    )


def _chain(last: _Folder, folders: list[_Folder]) -> list[_Folder]:
    """The folder, after those on its env that it continues."""
    chain = [last]
    while chain[0].trained_agent:
        start = chain[0].trained_agent[:-1]
        earlier = [each for each in folders if (each.algo, each.path.name) == start and each.env == last.env]
        if not earlier or earlier[0] in chain:
            break
        chain.insert(0, earlier[0])
    return chain


def _about_starts(chain: list[_Folder]) -> Iterator[str]:
    if model := "/".join(chain[0].trained_agent):
        yield f"{chain[0].path} starts from {model}, whose training is not among its steps."
    for before, folder in pairwise(chain):
        model = folder.trained_agent[-1]
        if model != f"{before.path.name.removesuffix(f'_{before.suffix}')}.zip":
            yield f"{folder.path} continues {before.path} from {model}. Any steps after that save count too."


def zoo_argument(text: str, name: str) -> str | None:
    """args.yml is a pickled OrderedDict in YAML's clothes, so it is searched, never loaded."""
    found = re.search(rf"^(?:[ -]*- {name}\s+- |{name}: )['\"]?([^\n'\"]+)", text, re.MULTILINE)
    return found[1].strip() if found else None


def trained_agent(arguments: str) -> tuple[str, ...]:
    """The last three names in the path of the model that a Zoo run started from, if it had one.

    :param arguments: the text of the run's `args.yml`.
    """
    path = zoo_argument(arguments, "trained_agent") or ""
    return tuple(re.split(r"[/\\]+", path)[-3:]) if path.endswith((".zip", ".pkl")) else ()
