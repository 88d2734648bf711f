"""Follows an agent's params through the source of a subclass's `__init__` to the algorithm that it extends.

Planning and reporting import neither torch nor the user's code, so this works out plain values only.
"""

import ast
import operator
from collections.abc import Callable
from copy import deepcopy
from typing import Any, NamedTuple

from seedbed.config.algorithms.ancestry import Definition, definition, is_of_library, lineage

# Stands for a value that only running the code would give.
COMPUTED = "computed in its code"
# Arguments that Seedbed gives, and that are no hyperparameters.
_NO_PARAMS = ("policy", "env", "seed", "device", "tensorboard_log", "_init_setup_model")
_MAPPING_METHODS = ("get", "pop", "setdefault", "update", "copy")
_FUNCTIONS: dict[str, Callable[..., Any]] = {"dict": dict, "float": float, "int": int, "min": min, "max": max}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
    ast.BitOr: operator.or_,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda key, mapping: key in mapping,
    ast.NotIn: lambda key, mapping: key not in mapping,
}


class _Call(NamedTuple):
    positional: list[Any]
    keywords: dict[str, Any]
    # False if it may have arguments that the source does not show.
    is_complete: bool = True


def constructor_arguments(path: str, params: dict[str, Any], frozen: dict[str, Any]) -> dict[str, Any]:
    """The value of each parameter of the class at `path` and of its bases, where a base's comes last and so counts.

    :param frozen: The defaults of the library's algorithm that the class extends.
    """
    call = _Call([COMPUTED, COMPUTED], deepcopy(params))
    values = dict(params)
    attributes: dict[str, Any] = {}
    for each in lineage(path):
        source = definition(each)
        if source is None or (function := source.constructor()) is None:
            continue
        scope = _Scope(source)
        if is_of_library(each):
            values |= scope.bind(function.args, call, frozen)
            break
        values |= scope.bind(function.args, call, {})
        scope.run(function.body)
        values |= scope.options
        attributes = scope.attributes | attributes
        call = scope.base_call
    # A subclass may overwrite what its base has stored. It mostly does so with objects that it makes of the value.
    values |= {name: value for name, value in attributes.items() if name in frozen and value is not COMPUTED}
    return {name: value for name, value in values.items() if name not in _NO_PARAMS}


class _Scope:
    """The variables of one `__init__`."""

    def __init__(self, source: Definition) -> None:
        self.source = source
        self.variables: dict[str, Any] = {}
        self.base_call = _Call([], {}, is_complete=False)
        # What it assigns to `self` after that call.
        self.attributes: dict[str, Any] = {}
        # The parameters that it pops from its `**kwargs`.
        self.options: dict[str, Any] = {}
        self._kwargs: dict[str, Any] | None = None

    def bind(self, signature: ast.arguments, call: _Call, frozen: dict[str, Any]) -> dict[str, Any]:
        """Takes the call's arguments as variables, and returns the value of each named parameter."""
        by_position = [argument.arg for argument in [*signature.posonlyargs, *signature.args]][1:]
        by_keyword = [argument.arg for argument in signature.kwonlyargs]
        defaults: dict[str, ast.expr | None] = dict(zip(by_keyword, signature.kw_defaults, strict=True))
        defaults.update(zip(reversed(by_position), reversed(signature.defaults), strict=False))
        given = dict(zip(by_position, call.positional, strict=False)) | call.keywords
        named = {}
        for name in by_position + by_keyword:
            if name in given:
                named[name] = given.pop(name)
            elif not call.is_complete:
                named[name] = COMPUTED
            else:
                named[name] = frozen.get(name, self.value(defaults.get(name)))
        self.variables = deepcopy(named) | {"self": COMPUTED}
        if signature.vararg:
            self.variables[signature.vararg.arg] = call.positional[len(by_position) :]
        if signature.kwarg:
            self._kwargs = given
            self.variables[signature.kwarg.arg] = given if call.is_complete else COMPUTED
        return named

    def run(self, statements: list[ast.stmt]) -> None:
        for statement in statements:
            match statement:
                case ast.Expr(ast.Call(ast.Attribute(owner, "__init__")) as node):
                    self.base_call = self._arguments(node)
                    if not isinstance(owner, ast.Call):  # As in `PPO.__init__(self, ...)`.
                        del self.base_call.positional[:1]
                    self.attributes = {}
                case ast.Expr(node):
                    self.value(node)
                case ast.Assign([target], node) | ast.AnnAssign(target, _, ast.expr() as node):
                    self._assign(target, self.value(node))
                case ast.AugAssign(target, op, node):
                    self._assign(target, self.value(ast.BinOp(target, op, node)))
                case ast.If(test, body, otherwise) if (holds := self.value(test)) is not COMPUTED:
                    self.run(body if holds else otherwise)
                case _:
                    self._forget(statement)

    def value(self, node: ast.expr | None) -> Any:
        """The value of an expression, in the form that a config would give it."""
        try:
            return self._evaluate(node)
        except (ArithmeticError, LookupError, TypeError, ValueError, RecursionError):
            return COMPUTED

    def _evaluate(self, node: ast.expr | None) -> Any:
        match node:
            case ast.Constant(bool() | int() | float() | str() | None as constant):
                return constant
            case ast.Name(name) if name in self.variables:
                return self.variables[name]
            case ast.Attribute(ast.Name("self"), name):
                return self.attributes[name]
            case ast.Name() | ast.Attribute():
                return self._global(node)
            case ast.List(items) | ast.Tuple(items):
                return [self.value(item) for item in items]
            case ast.Dict(keys, items):
                mapping: dict[Any, Any] = {}
                for key, item in zip(keys, items, strict=True):
                    mapping.update({self._known(key): self.value(item)} if key else self._known(item))
                return mapping
            case ast.Subscript(container, key):
                return self._known(container)[self._known(key)]
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](self._known(operand))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return _OPERATORS[type(op)](self._known(left), self._known(right))
            case ast.BoolOp(ast.Or(), [first, second]):
                return self._known(first) or self.value(second)
            case ast.IfExp(test, body, otherwise):
                return self.value(body if self._known(test) else otherwise)
            case ast.Call():
                return self._result(node)
        return COMPUTED

    def _known(self, node: ast.expr) -> Any:
        value = self.value(node)
        if value is COMPUTED:
            raise ValueError(ast.unparse(node))
        return value

    def _global(self, name: ast.expr) -> Any:
        """A module's constant, or a class as `{import: path}`."""
        path = self.source.full_path(name)
        found = definition(path)
        if found is not None and not isinstance(found.node, ast.ClassDef):
            return _Scope(found).value(found.node)
        if found is not None or path.startswith("torch."):
            return {"import": path}
        return COMPUTED

    def _result(self, node: ast.Call) -> Any:
        call = self._arguments(node)
        match node.func:
            case ast.Name(name) if name in _FUNCTIONS and call.is_complete and COMPUTED not in call.positional:
                return _FUNCTIONS[name](*call.positional, **call.keywords)
            case ast.Attribute(owner, name) if name in _MAPPING_METHODS and type(mapping := self.value(owner)) is dict:
                if call.is_complete and COMPUTED not in call.positional[:1]:
                    result = getattr(mapping, name)(*call.positional, **call.keywords)
                    if name == "pop" and mapping is self._kwargs:
                        self.options[call.positional[0]] = result
                    return result
                self._assign(owner, COMPUTED)
        for argument in node.args:
            if isinstance(argument, ast.Name) and self.value(argument) is self._kwargs:  # The callee may change it.
                self._assign(argument, COMPUTED)
        return COMPUTED

    def _arguments(self, node: ast.Call) -> _Call:
        positional: list[Any] = []
        keywords: dict[str, Any] = {}
        is_complete = True
        for argument in node.args:
            if not isinstance(argument, ast.Starred):
                positional.append(self.value(argument))
            elif isinstance(items := self.value(argument.value), list):
                positional += items
            else:
                is_complete = False
        for keyword in node.keywords:
            value = self.value(keyword.value)
            if keyword.arg:
                keywords[keyword.arg] = value
            elif isinstance(value, dict):
                keywords |= value
            else:
                is_complete = False
        return _Call(positional, keywords, is_complete)

    def _assign(self, target: ast.expr, value: Any) -> None:
        match target:
            case ast.Name(name):
                self.variables[name] = value
            case ast.Attribute(ast.Name("self"), name):
                self.attributes[name] = value
            case ast.Subscript(container, index):
                mapping, key = self.value(container), self.value(index)
                if isinstance(mapping, dict) and isinstance(key, str) and key is not COMPUTED:
                    mapping[key] = value
                else:
                    self._assign(container, COMPUTED)
            case _:
                self._forget(target)

    def _forget(self, statement: ast.AST) -> None:
        """Gives up on all that a statement may change, where it is not known whether or how often it runs."""
        for node in ast.walk(statement):
            match node:
                case ast.Name(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                    self._assign(node, COMPUTED)
                case ast.Call(ast.Attribute(ast.Name() as owner, "setdefault" | "pop"), [key, *_]):
                    self._assign(ast.Subscript(owner, key), COMPUTED)
                case ast.Call(ast.Attribute(ast.Name() as owner, "update")):
                    self._assign(owner, COMPUTED)
