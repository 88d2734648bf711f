"""Refuses what is wrong in the config's `paper` section, as far as that is known before anything trains."""

import ast
import symtable
from collections.abc import Iterator
from contextlib import contextmanager

from seedbed.config.figure_kinds import FigureKind
from seedbed.config.paper_errors import NO_RUNS, at_place, no_scale, require_font, require_one_figure
from seedbed.config.schema.experiment import Config
from seedbed.config.schema.paper import PaperFigure
from seedbed.config.validation import ConfigError
from seedbed.errors import UserError, suggest
from seedbed.plan.paper_subjects import Subjects
from seedbed.stats.study import Study
from seedbed.usercode.modules import is_installed, own_modules
from seedbed.usercode.syntax import read_syntax


def check_paper(config: Config, study: Study, subjects: Subjects) -> None:
    """Raises ConfigError at the first mistake."""
    paper = config.paper
    if paper.figures and paper.font:
        with _at("paper"):
            require_font(paper.font)
    for name, figure in paper.figures.items():
        with _at(f"paper.figures.{name}"):
            _check_figure(figure, subjects)
    for name, table in paper.tables.items():
        with _at(f"paper.tables.{name}"):
            if not subjects.chosen_by(table).scored:
                raise UserError(NO_RUNS)
    known = list(dict.fromkeys([*subjects.agents, *(point.entry for point in study.sweep_points.values())]))
    for agent in config.analysis.colors:
        if agent not in known:
            raise ConfigError(f"analysis.colors: {agent} is no agent. {suggest(agent, known)}")


@contextmanager
def _at(place: str) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise ConfigError(at_place(place, str(error))) from None


def _check_figure(figure: PaperFigure, subjects: Subjects) -> None:
    if figure.is_custom:
        _check_function(figure.kind)
        return
    figures = subjects.chosen_by(figure).figures(figure)
    require_one_figure(figure.kind, [each.name for each in figures])
    for axis in FigureKind(figure.kind).named_axes + figures[0].named_axes:
        if getattr(figure, f"{axis}scale"):
            raise no_scale(axis)


def _check_function(path: str) -> None:
    """Reads the user's module, since planning runs none of the user's code."""
    package = path.partition(".")[0]
    if not is_installed(package):
        raise UserError(f"kind: there is no module {package}. Put {package}.py beside the config.")
    module, file = [(None, None), *own_modules(path)][-1]
    if file is None or file.suffix != ".py":
        return
    if module == path:
        raise UserError(f"kind: {path} is a module. Name its function, as in {path}.draw.")
    source = file.read_bytes()
    read_syntax(source, str(file))  # Refuses a syntax error.
    tree = ast.parse(source)
    name = path.removeprefix(f"{module}.")
    names = symtable.symtable(ast.unparse(tree), str(file), "exec").get_identifiers()
    has_star = any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(tree))
    may_bind_any = has_star or not {"__getattr__", "globals"}.isdisjoint(names)
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    if name.partition(".")[0] not in names and not may_bind_any:
        raise UserError(f"kind: {file.name} has no {name}. {suggest(name, functions)}".strip())
    if name in functions and not functions[name].decorator_list and not _takes_two(functions[name].args):
        raise UserError(f"kind: {file.name}, line {functions[name].lineno}: write it as {name}(results, figure).")


def _takes_two(arguments: ast.arguments) -> bool:
    most = len(arguments.posonlyargs) + len(arguments.args)
    needs_more = most - len(arguments.defaults) > 2 or None in arguments.kw_defaults
    return not needs_more and (most >= 2 or arguments.vararg is not None)
