"""Finds a missing program or script before anything trains."""

import os
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path

from seedbed.errors import UserError, suggest
from seedbed.runners.command.placeholders import fill, placeholders_in
from seedbed.runners.command.spec import CommandSpec, started_module, started_script
from seedbed.runners.command.words import with_home
from seedbed.runners.smoke_test import AgentCheck, CostEstimate, SmokeTester
from seedbed.store.guard import InputGuard
from seedbed.store.run import RunOptions, StoredRun
from seedbed.usercode.commit_watch import CommitWatch
from seedbed.usercode.importer import installed_importer

_SHORT_BUDGET = 10_000
_NOT_FOUND = 3
_FIND_MODULE = f"import importlib.util, sys; sys.exit(0 if importlib.util.find_spec(sys.argv[1]) else {_NOT_FOUND})"


@dataclass(frozen=True)
class CommandTester(SmokeTester[CommandSpec]):
    """The precheck starts no script, which may take minutes and a GPU. `seedbed try` does."""

    def check(self, checks: list[AgentCheck], store: Path) -> None:
        for check in checks:
            if problem := _what_is_missing(CommandSpec.of(check.spec)):
                raise UserError(f"{check.agent_place}: its command {problem}")
            if check.player:
                from seedbed.runners.command.playing import check_policy

                check_policy(check, store)

    def short_spec(self, spec: CommandSpec, options: RunOptions, steps: int | None) -> CommandSpec:
        if spec.steps is None or "steps" not in placeholders_in(spec.command):
            return spec
        return replace(spec, steps=min(spec.steps, steps or _SHORT_BUDGET))

    def measure(
        self, run: StoredRun, guard: InputGuard, whole_spec: CommandSpec, whole_options: RunOptions
    ) -> CostEstimate:
        from seedbed.runners.command.short_runs import try_script

        return try_script(run, guard, whole_spec)


def _what_is_missing(spec: CommandSpec) -> str | None:
    call = [with_home(word) for word in spec.program_call()]
    program, script, module = call[0], started_script(call), started_module(call)
    # The words of `env`, which may set PATH or PYTHONPATH.
    texts = [with_home(fill(word, spec.values())) for word in spec.command if isinstance(word, str)]
    prefix = texts[: len(texts) - len(call)]
    if placeholders_in([program]):
        return None
    if isinstance(watch := installed_importer(), CommitWatch):  # The disk may have lost what the commit has.
        committed = [file.path for file in watch.files]
        if os.path.relpath(program) in committed:
            return None
        script, module = None if script and os.path.relpath(script) in committed else script, None
    if "/" in program and not Path(program).is_file():
        return _no_file(program)
    if "/" in program and not os.access(program, os.X_OK):
        return f"starts {program}, which is not executable. Put its interpreter before it, or run `chmod +x` on it."
    if not shutil.which(program) and not any(word.startswith("PATH=") for word in prefix):
        fix = "Put its interpreter or ./ before it" if Path(program).is_file() else "Install it, or give its path"
        return f"starts {program}, which is not on the PATH. {fix}."
    # After other words, as in `docker run IMAGE python train.py`, the script may lie elsewhere.
    is_direct = script and all(word.startswith("-") for word in call[1 : call.index(script)])
    if script and script != program and is_direct and not placeholders_in([script]) and not Path(script).is_file():
        return _no_file(script)
    if module and not placeholders_in(prefix):
        package = module.partition(".")[0]
        search = subprocess.run([*prefix, program, "-c", _FIND_MODULE, package], capture_output=True, check=False)
        if search.returncode == _NOT_FOUND:
            return f"starts the module {module}, but {program} finds no {package}. Install it there."
    return None


def _no_file(text: str) -> str:
    path = Path(text)
    hint = suggest(text, [str(path.with_name(each.name)) for each in path.parent.glob("*") if each.is_file()])
    hint = f" {hint}" if hint.startswith("Did") else ""
    return f"names {text}, which is no file. Paths start at the working directory, {Path.cwd()}.{hint}"
