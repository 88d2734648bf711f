"""Packs the Snakefile with the user's own rules, the profiles, and what else figures need."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from seedbed.archive.code import CodePacker
from seedbed.archive.draft import ArchiveDraft
from seedbed.archive.paths import absolute, is_inside
from seedbed.archive.settings import CONFIG
from seedbed.bundle import CONDA_FILE, bundled
from seedbed.config.schema.experiment import Config
from seedbed.config.yaml_file import read_yaml
from seedbed.errors import UserError
from seedbed.plan.plan import Plan
from seedbed.plan.publishing import style_files
from seedbed.runners.registry import runners_file_names
from seedbed.store.inputs import files_at
from seedbed.usercode.sources import is_private
from seedbed.usercode.syntax import read_syntax

# Where Snakemake looks, in its order.
_SNAKEFILES = [Path(folder, name) for folder in (".", "workflow") for name in ("Snakefile", "snakefile")]
_COMMENT = re.compile(r"(^|\s)#.*")
_QUOTED = re.compile(r"""["']([^"'\n]+)["']""")
_WORD = re.compile(r"[\w./+=-]+")
_IMPORT = re.compile(r"^[ \t]*(import [\w., ]+|from [\w.]+ import [\w, ]+)", re.MULTILINE)
_NO_STYLE = "# Matplotlib's defaults. This file keeps a reader's own settings out of the figures.\n"


def pack_profiles_and_style(draft: ArchiveDraft) -> None:
    """A folder without a default profile gets Seedbed's, since `snakemake` alone needs its `cores`."""
    for file in sorted(Path("profiles").glob("*/*")):
        if file.is_file() and not file.name.startswith(".") and not is_private(file):
            draft.copy(file)
    if Path(CONDA_FILE).is_file():
        draft.copy(Path(CONDA_FILE))
    default = Path("profiles/default/config.yaml")
    if not default.parent.exists():
        draft.write(default, bundled(str(default)).read_bytes())
    styles = style_files()
    draft.write(Path("matplotlibrc"), styles[0].read_bytes() if styles else _NO_STYLE)


def pack_included(paths: list[Path], draft: ArchiveDraft) -> None:
    """Packs what `--include` names, but for the hidden and private files in its folders."""
    for path in paths:
        if not path.exists() or not is_inside(path):
            raise UserError(f"--include {path}: is no file or folder in the experiment's folder, {Path.cwd()}.")
        files = files_at(path)
        environments = {file.parent for file in files if file.name == "pyvenv.cfg"}
        for file in files:
            below = file.relative_to(path)
            is_hidden = any(name.startswith(".") for name in below.parts)
            if not is_hidden and not is_private(below) and environments.isdisjoint(file.parents):
                draft.copy(file)


class RulePacker:
    """Follows the names of files and modules through the Snakefile, and through the rules and scripts that it names."""

    def __init__(self, plan: Plan, draft: ArchiveDraft, code: CodePacker, with_models: bool) -> None:
        self._plan = plan
        self._draft = draft
        self._code = code
        self._with_models = with_models
        self._seen: set[Path] = set()

    def pack(self) -> bool:
        """Says whether the Snakefile is the user's own. The config must have been packed."""
        standard = bundled("Snakefile").read_bytes()
        snakefile = next((path for path in _SNAKEFILES if path.is_file()), None)
        if snakefile is None or snakefile.read_bytes() == standard:
            self._draft.write(Path("Snakefile"), standard)
            return False
        self._follow(snakefile, is_rules=True)
        return True

    def _follow(self, file: Path, is_rules: bool = False) -> None:
        """Packs a file, and for rules or a script also all that it names."""
        file = Path(os.path.relpath(absolute(file)))
        if file in self._seen:
            return
        self._seen.add(file)
        if self._is_experiments_config(file):
            # Whichever config the Snakefile names, it must be the one of these results.
            self._draft.write(file, (self._draft.folder / CONFIG).read_bytes())
            return
        self._draft.copy(file)
        is_rules = is_rules or file.suffix == ".smk" or file.name == "Snakefile"
        if not is_rules and file.suffix not in (".py", ".sh"):
            return
        text = _COMMENT.sub("", file.read_text(errors="replace"))
        models = ["results.model(", *runners_file_names()]
        if not self._with_models and any(model in text for model in models):
            raise UserError(f"{file}: uses a run's model, so snakemake would fail in the archive. Add --models.")
        for path in _import_paths(file, text):
            self._code.pack_import_closure([path])
            # A script imports from its own folder.
            self._follow_name(f"{path.partition('.')[0]}.py", file)
        for name in dict.fromkeys([*_QUOTED.findall(text), *_WORD.findall(text)]):
            self._follow_name(name, file)

    def _follow_name(self, name: str, naming: Path) -> None:
        for path in dict.fromkeys([naming.parent / name, Path(name)]):
            if not os.path.isfile(path) or not is_inside(path) or self._is_seedbeds(path):
                continue
            if is_private(path):
                self._draft.notes.append(f"{naming} names {path}, which looks like a secret and is left out.")
            else:
                self._follow(path)

    def _is_seedbeds(self, path: Path) -> bool:
        experiment = self._plan.experiment
        return any(absolute(path).is_relative_to(absolute(each)) for each in (experiment.folder, experiment.store))

    def _is_experiments_config(self, file: Path) -> bool:
        if file.suffix not in (".yaml", ".yml", ".json"):
            return False
        try:
            keys = set(read_yaml(file))
        except UserError:
            return False
        # A conda env has a `name` too.
        return keys <= set(Config.model_fields)


def _import_paths(file: Path, text: str) -> Iterator[str]:
    """Rules are no Python, so each of their `import` lines is read by itself."""
    if file.suffix == ".py":
        yield from read_syntax(file.read_bytes(), str(file)).import_paths("")
        return
    for line in _IMPORT.findall(text):
        try:
            yield from read_syntax(line.encode(), "line.py").import_paths("")
        except UserError:  # Prose in a docstring.
            continue
