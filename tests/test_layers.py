"""The packages form layers: each imports only those below it."""

import ast
import re
from collections import Counter
from functools import cache
from graphlib import TopologicalSorter

from helpers import ROOT

SOURCE = ROOT / "workflow"
# Lowest first. Modules at the top of the package lie below them all.
LAYERS = [
    *("logs", "importers", "config", "stats", "usercode", "store", "process", "runners", "selfplay", "tuning"),
    *("results", "plan", "reporting", "steps", "smoke_test", "migrations", "trackers", "terminal"),
    *("snakemake_adapter", "archive", "watch", "cli"),
]
# Any package may call a function in another process, and hold the plain records of a search.
LOWEST = ("seedbed.process.calls", "seedbed.process.descendants", "seedbed.tuning.state")
# The config reads a class as a commit has it.
LOWEST += ("seedbed.usercode.commits", "seedbed.usercode.sources")
# The config and the store reach runners through these, which therefore lie beside the config.
RUNNER_INTERFACE = ("seedbed.runners.interface", "seedbed.runners.registry")
# These have their own planning, steps and figures, each of which lies in the layer of its name.
FEATURES = ("importers", "selfplay", "tuning")


@cache
def modules():
    paths = [path for path in sorted((SOURCE / "seedbed").rglob("*.py")) if path.name != "__main__.py"]
    return [(".".join(path.relative_to(SOURCE).with_suffix("").parts), ast.parse(path.read_text())) for path in paths]


def imported_by(tree):
    """Those inside functions too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@cache
def own_imports():
    trees = dict(modules())
    imports = {name: set(imported_by(tree)) & set(trees) for name, tree in trees.items()}
    for node in trees[RUNNER_INTERFACE[0]].body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
            imports[RUNNER_INTERFACE[0]] -= set(imported_by(node))
    return imports


def layer(module):
    parts = module.split(".")
    if len(parts) == 2 or module in LOWEST:
        return -1
    if module == "seedbed.results.loading":  # `seedbed.load` draws figures too.
        return LAYERS.index("reporting")
    if module in RUNNER_INTERFACE:
        return LAYERS.index("config")
    if parts[1] in FEATURES and parts[2] in LAYERS:
        return LAYERS.index(parts[2])
    return LAYERS.index(parts[1])


def test_no_package_imports_one_above_it():
    upward = [(name, other) for name, others in own_imports().items() for other in others if layer(other) > layer(name)]
    assert upward == []


def test_no_modules_import_each_other_in_a_circle():
    imports = own_imports()
    assert len(list(TopologicalSorter(imports).static_order())) == len(imports)


def test_no_class_name_is_defined_twice():
    """Snakemake's plugins lie outside the package, since it prescribes the names of their classes."""
    names = Counter(node.name for _, tree in modules() for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert names and [name for name, count in names.items() if count > 1] == []


def test_only_the_adapter_knows_snakemake():
    knowing = {name for name, tree in modules() for other in imported_by(tree) if other.split(".")[0] == "snakemake"}
    assert {name.split(".")[1] for name in knowing} == {"snakemake_adapter"}


def test_only_the_entry_points_import_migrations():
    importing = {name for name, others in own_imports().items() for other in others if ".migrations." in other}
    assert {name for name in importing if name.split(".")[1] not in ("migrations", "cli")} == {
        "seedbed.snakemake_adapter.rules"
    }


def test_only_games_and_migrations_reach_past_the_runners_interface():
    """A game's members are SB3's, and so were all runs of earlier releases."""
    inside = re.compile(r"seedbed\.runners\.(sb3|fixed)\.")
    reaching = {name.split(".")[1] for name, others in own_imports().items() if any(map(inside.match, others))}
    assert reaching == {"runners", "selfplay", "migrations"}


def test_a_script_meets_sb3s_runner_only_where_its_policy_is_played():
    """So its job imports no torch. The helper is copied out of the package, and can import none of it."""
    inside = re.compile(r"seedbed\.runners\.(sb3|fixed)\.")
    own = {name.rpartition(".")[2]: others for name, others in own_imports().items() if ".runners.command." in name}
    assert {name for name, others in own.items() if any(map(inside.match, others))} == {"playing", "loaded_policy"}
    assert own["seedbed_run"] == set()


def knows_the_runner(node):
    match node:
        case ast.Compare(left=ast.Attribute(attr="algo") | ast.Name(id="algo"), comparators=[ast.Constant(str())]):
            return True
        case ast.Compare(left=ast.Attribute(attr="budget") | ast.Name(id="budget"), comparators=[ast.Constant(0)]):
            return True
        case ast.Attribute(attr=name) | ast.Name(id=name):
            return name in ("is_fixed", "weights_sha256", "FixedSpec")
        case ast.Constant(str() as text):
            return text.endswith("model.zip")
    return False


def test_nothing_else_asks_which_runner_a_run_has_or_knows_its_files():
    knowing = [
        (name, ast.unparse(node)) for name, tree in modules() for node in ast.walk(tree) if knows_the_runner(node)
    ]
    assert knowing and [each for each in knowing if each[0].split(".")[1] not in ("runners", "migrations")] == []


def test_nothing_else_asks_how_old_a_run_is():
    """By a comparison of its revision or its format, or in words."""
    asking = []
    for name, tree in modules():
        for node in ast.walk(tree):
            parts = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
            is_of_age = any(getattr(part, "attr", "") in ("revision", "version") for part in parts)
            if is_of_age and any(
                isinstance(part, ast.Name) or type(getattr(part, "value", 0)) is int for part in parts
            ):
                asking.append((name, ast.unparse(node)))
        text = (SOURCE / f"{name.replace('.', '/')}.py").read_text()
        asking += [(name, words) for words in re.findall(r"(?:first|earlier|older) release|format.1\b", text, re.I)]
    assert asking and [each for each in asking if ".migrations." not in each[0]] == []
