"""The little that is read from a layer's source, where there is any."""

import ast
import functools
import inspect
import textwrap
from collections.abc import Iterator
from types import CodeType
from typing import Any


def source_of(function: Any) -> str:
    """The code of a function, without comments or docstring."""
    return "\n".join(map(ast.unparse, _body(function)))


def returned_names(function: Any) -> tuple[str, ...]:
    """("loss", "dx") for a function whose last return is `return loss, dx`."""
    return _returned_names(tuple(_body(function)))


def is_stub(function: Any) -> bool:
    """Whether all that it does is pass or raise."""
    body = _body(function)
    is_empty = bool(body) and all(map(_gives_up, body))
    return is_empty or getattr(function, "__isabstractmethod__", False)


def _gives_up(node: ast.stmt) -> bool:
    returned = getattr(node.value, "id", "") if isinstance(node, ast.Return) else ""
    return isinstance(node, ast.Pass | ast.Raise) or returned == "NotImplementedError"


def names_used(function: Any) -> Iterator[str]:
    """The globals and attributes that a function mentions."""
    codes = [getattr(inspect.unwrap(function), "__code__", None)]
    for code in codes:
        if isinstance(code, CodeType):
            yield from code.co_names
            codes.extend(code.co_consts)


def with_helpers(functions: list[Any], kind: type) -> list[Any]:
    """The functions, and whatever they seem to call: in their class, or within their package."""
    reached = list(functions)
    for function in reached:
        scope, used = getattr(function, "__globals__", {}), list(names_used(function))
        named = [scope[name] for name in used if name in scope]
        owners = [kind, *(each for each in named if _package(each) == _package(function))]
        attributes = [getattr(owner, name, None) for owner in owners for name in [*used, "forward"]]
        helpers = dict.fromkeys(filter(inspect.isfunction, named + attributes))
        reached += [helper for helper in helpers if helper not in reached]
    return reached


@functools.lru_cache(maxsize=1024)
def _returned_names(body: tuple[ast.stmt, ...]) -> tuple[str, ...]:
    returns = [
        node.value
        for statement in body
        for node in ast.walk(statement)
        if isinstance(node, ast.Return) and node.value
    ]
    if not returns:
        return ()
    last = max(returns, key=lambda node: node.lineno)
    parts = last.elts if isinstance(last, ast.Tuple | ast.List) else [last]
    return tuple(getattr(part, "id", getattr(part, "attr", "")) for part in parts)


def _package(value: Any) -> str:
    module = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return str(module).partition(".")[0]


def _body(function: Any) -> list[ast.stmt]:
    code = getattr(inspect.unwrap(function), "__code__", None)
    return _parse(code) if isinstance(code, CodeType) else []


@functools.lru_cache(maxsize=1024)
def _parse(code: CodeType) -> list[ast.stmt]:
    try:
        definition = ast.parse(textwrap.dedent(inspect.getsource(code))).body[0]
    except (OSError, SyntaxError):  # typed at a prompt, or a lambda within a longer statement
        return []
    if not isinstance(definition, ast.FunctionDef):
        return [definition]
    return [node for node in definition.body if not _is_filler(node)] or [ast.Pass()]


def _is_filler(node: ast.stmt) -> bool:
    """A docstring, or `...`."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
