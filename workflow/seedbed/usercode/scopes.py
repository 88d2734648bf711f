"""Tells whose keys have led a run to each of its modules: the env's, the agent's or the writers'."""

from collections import defaultdict

from seedbed.usercode.copies import Copies
from seedbed.usercode.sources import SourceFile
from seedbed.usercode.syntax import read_syntax
from seedbed.usercode.versions import CodeScope, CodeUse
from seedbed.usercode.watch import Imported


def scopes_of(imports: list[Imported], use: CodeUse, copies: Copies) -> dict[str | None, CodeScope]:
    """The scope of each imported file, by its path. Any other is the env's."""
    files = {each.file.path: each.file for each in imports}
    if not use.scopes:
        return defaultdict(lambda: CodeScope.ENV)
    starts: dict[CodeScope, list[str]] = defaultdict(list)
    for path, scope in use.scopes.items():
        starts[scope].append(path)
    leads_to = defaultdict(list)
    for each in imports:
        if each.importer:
            leads_to[each.importer].append(each.file.path)
        elif each.by_gym_make:
            starts[CodeScope.ENV].append(each.file.path)
    by_module = {file.module: file.path for file in files.values()}
    scopes: dict[str | None, CodeScope] = defaultdict(lambda: CodeScope.ENV)
    for scope in CodeScope:
        pending = starts[scope]
        while pending:
            path = pending.pop()
            if path in scopes:
                continue
            scopes[path] = scope
            pending += leads_to[path]
            # An `import` of a module that another scope has loaded leaves no trace.
            if path in files and use.scopes.get(path) != scope:
                pending += [by_module[name] for name in modules_named_in(files[path], copies) if name in by_module]
    return scopes


def modules_named_in(file: SourceFile, copies: Copies) -> set[str]:
    if not file.is_python:
        return set()
    module = file.module or ""
    package = module if file.path.endswith("__init__.py") else module.rpartition(".")[0]
    paths = [path.split(".") for path in read_syntax(copies.require_content(file), file.path).import_paths(package)]
    return {".".join(parts[:length]) for parts in paths for length in range(1, len(parts) + 1)}
