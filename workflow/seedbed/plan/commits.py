"""Splits the code of an agent with `code` between its commit and its env, and refuses what cannot be split."""

import os
from dataclasses import replace
from pathlib import Path

from seedbed.config.experiment import Pairing
from seedbed.config.schema.envs import Env, EnvTest
from seedbed.config.schema.trackers import own_writers
from seedbed.config.spec import RunSpec, called_paths
from seedbed.config.validation import ConfigError
from seedbed.errors import truncated_list
from seedbed.store.inputs import files_at
from seedbed.usercode.commit_watch import not_committed, shared_with_env
from seedbed.usercode.committed import CommittedCode, committed_files
from seedbed.usercode.copies import snapshot_name
from seedbed.usercode.modules import own_modules
from seedbed.usercode.present import PresentCode
from seedbed.usercode.scripts import named_paths, script_closure
from seedbed.usercode.sources import SourceFile, is_code
from seedbed.usercode.syntax import read_any_syntax
from seedbed.usercode.versions import CommitUse


def committed_code(pairing: Pairing, spec: RunSpec, present: PresentCode) -> tuple[CommittedCode, CommitUse]:
    """What planning reads for the pairing, and what its jobs must know to run the same."""
    commit, words = pairing.commit, spec.program_words()
    assert commit is not None
    place, env_paths = f"{pairing.place}.code", _env_paths(pairing)
    of_env = present.import_closure(env_paths)
    env_files = {module.file.path: module.file for module in of_env.values()}
    # A spec has the present content of `depends_on`.
    env_files |= {file.path: file for file in _code_among(pairing.env.depends_on, present)}
    listed = _code_among(pairing.settings.depends_on, present)
    if not words:  # To any other agent, a config is data.
        listed = [file for file in listed if file.is_python]

    then = CommittedCode(commit, present)
    named = _agents_paths(pairing, spec)
    _require_in_commit(named, words, then, place)
    # A script makes its env by importing it.
    entries = [os.path.relpath(file.resolve()) for path in env_paths for _, file in own_modules(path)]
    of_script = script_closure(then, words, left_out=entries)
    of_agent = then.import_closure(named)
    shared = [(module.file, env_files.get(module.file.path)) for module in (of_agent | of_script).values()]
    for name, module in of_agent.items():
        if name in of_env:
            shared.append((module.file, of_env[name].file))
        elif any(other.startswith(f"{name}.") for other in of_env):
            raise ConfigError(f"{place}: {shared_with_env(module.file.path, commit.name)}")
    if changed := {old.path for old, now in shared if now and syntax_hash(old, then) != syntax_hash(now, then)}:
        raise ConfigError(f"{place}: {shared_with_env(truncated_list(sorted(changed)), commit.name)}")
    for file in listed:
        if (old := then.find(file)) and syntax_hash(old, then) != syntax_hash(file, then):
            raise ConfigError(
                f"{pairing.place}.depends_on: lists {file.path}, which has changed since {commit.name}. "
                "Remove it from the list, and the agent takes the commit's."
            )
    paths = sorted({*env_files, *(file.path for file in listed if not then.find(file))})
    snapshot = snapshot_name(committed_files(commit.id, Path.cwd()))
    use = CommitUse(commit.id, os.path.relpath(commit.tree.top), snapshot, paths, sorted(of_env))
    return CommittedCode(commit, present, env_paths, paths), use


def syntax_hash(file: SourceFile, code: PresentCode) -> str:
    return read_any_syntax(code.contents[file.sha256], file.path).hash


def _env_paths(pairing: Pairing) -> list[str]:
    """What the env's keys name, with those of its tests."""
    paths = []
    envs: list[Env | EnvTest] = [pairing.env, *pairing.env.tests.values()]
    for env in envs:
        spec = RunSpec("", env_id=env.id, entry_point=env.entry_point, team=env.team, env_kwargs=env.kwargs)
        paths += replace(spec, env_wrappers=env.wrappers).import_paths()
    return paths


def _agents_paths(pairing: Pairing, spec: RunSpec) -> list[str]:
    settings = pairing.settings
    own = replace(spec, env_id=None, entry_point=None, team=None, env_wrappers=[], env_kwargs=settings.env_kwargs)
    loader = [settings.policy] if settings.policy and not spec.capabilities.plays else []
    return [*own.import_paths(), *called_paths(own_writers(settings.writers)), *loader]


def _code_among(names: list[str], present: PresentCode) -> list[SourceFile]:
    files = [file for name in names for file in files_at(Path(name).expanduser())]
    return [present.read(file) for file in files if is_code(os.path.relpath(file))]


def _require_in_commit(import_paths: list[str], words: list[str], then: CommittedCode, place: str) -> None:
    """Refuses code that the agent's keys name, and that only the disk has."""
    commit = then.commit
    named = [Path(path) for path in named_paths(words) if path.endswith((".py", ".sh")) and os.path.isfile(path)]
    for path in import_paths:
        found = dict(then.files_along(path))
        named += [found.get(name, file) for name, file in list(own_modules(path))[-1:]]
    for file in named:
        if file.resolve() in commit.contents:
            continue
        if not commit.tree.covers(file):
            raise ConfigError(
                f"{place}: {file} lies outside the repository {commit.tree.top}, so {commit.name} says nothing of it. "
                "Move the experiment into that file's repository, or remove `code`."
            )
        raise ConfigError(f"{place}: {not_committed(os.path.relpath(file), commit.name)}")
