"""The packages form layers: each imports only those below it."""

import ast
from graphlib import TopologicalSorter

from helpers import ROOT

SOURCE = ROOT / "workflow"
# Lowest first. Modules at the top of the package lie below them all.
LAYERS = [
    *("forking", "engines", "logs", "config", "store", "training", "selfplay", "tuning", "analysis", "reporting"),
    *("results", "plan", "steps", "trackers", "terminal", "snake", "archive", "cli"),
]


def modules():
    for path in sorted((SOURCE / "seedbed").rglob("*.py")):
        if path.name != "__main__.py":
            yield ".".join(path.relative_to(SOURCE).with_suffix("").parts), ast.parse(path.read_text())


def imported_by(tree):
    """Those inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_imports():
    trees = dict(modules())
    return {name: set(imported_by(tree)) & set(trees) for name, tree in trees.items()}


def layer(module):
    parts = module.split(".")
    return LAYERS.index(parts[1]) if len(parts) > 2 else -1


def test_no_package_imports_one_above_it():
    upward = [(name, other) for name, others in own_imports().items() for other in others if layer(other) > layer(name)]
    assert upward == []


def test_no_modules_import_each_other_in_a_circle():
    imports = own_imports()
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_only_the_adapter_knows_snakemake():
    knowing = {name for name, tree in modules() for other in imported_by(tree) if other.split(".")[0] == "snakemake"}
    assert knowing == {"seedbed.snake.adapter"}
