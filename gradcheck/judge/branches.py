"""The parts of a function that a run may not reach: statements, and arms of `a if b else c`."""

import ast
import functools
import linecache
from collections.abc import Iterator, Sequence
from types import CodeType
from typing import Any, NamedTuple, TypeAlias

Position: TypeAlias = tuple[int, int]  # a line and a column

LOGGING = {"print", "warn", "warning", "debug", "info", "error", "exception", "critical", "log"}


class Branch(NamedTuple):
    file: str
    function: str
    start: Position
    end: Position
    text: str
    shares_its_line: bool  # so that only single instructions tell whether it ran
    computes: bool  # it does more than raise, log or give a constant
    assigns: tuple[str, ...]
    compared: tuple[Any, ...]  # the constants in the conditions that lead to it
    depends_on: tuple[str, ...]  # the variables and attributes in those conditions

    def __str__(self) -> str:
        """The same wherever the code moves within its file."""
        return f"{self.function}: {self.text}"


@functools.lru_cache(maxsize=4096)
def branches_of(code: CodeType, file: str) -> dict[int, tuple[Branch, ...]]:
    """The branches that each instruction is part of, by its offset. Empty if there is no source."""
    starts = {
        2 * index: (line, column)
        for index, (line, _, column, _) in enumerate(code.co_positions())
        if line is not None and column is not None
    }
    last = max((line for line, _ in starts.values()), default=0)
    own = [
        branch
        for branch in _in_file(file, "".join(linecache.getlines(file)))
        if branch.function == code.co_name and code.co_firstlineno <= branch.start[0] <= last
    ]
    return {
        offset: tuple(branch for branch in own if branch.start <= start < branch.end)
        for offset, start in starts.items()
    }


@functools.lru_cache(maxsize=64)
def _in_file(file: str, source: str) -> list[Branch]:
    lines = source.encode().splitlines()

    def visit(node: ast.AST, function: str, tests: tuple[ast.AST, ...]) -> Iterator[Branch]:
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            function, tests = getattr(node, "name", "<lambda>"), ()
        elif isinstance(node, ast.If | ast.IfExp | ast.match_case):
            tests += (node.pattern if isinstance(node, ast.match_case) else node.test,)
        for name, value in ast.iter_fields(node):
            block = value if isinstance(value, list) else [value]
            is_dead_end = name == "handlers" or any(isinstance(each, ast.Raise) for each in block)
            for child in (each for each in block if isinstance(each, ast.AST)):
                is_arm = isinstance(node, ast.IfExp) and name != "test"
                if is_arm or isinstance(child, ast.Assign | ast.AugAssign | ast.Return | ast.Expr):
                    yield _branch(child, lines, file, function, tests, not is_dead_end)
                if not is_dead_end:
                    yield from visit(child, function, tests)
                if isinstance(child, ast.If) and isinstance(child.body[-1], ast.Return):
                    tests += (child.test,)  # what follows is its `else`

    try:
        return list(visit(ast.parse(source), "", ()))
    except (SyntaxError, ValueError):  # the file has changed since it was imported
        return []


def _branch(
    node: Any, lines: list[bytes], file: str, function: str, tests: Sequence[ast.AST], goes_on: bool
) -> Branch:
    targets = getattr(node, "targets", [getattr(node, "target", None)])
    constants = (n.value for test in tests for n in ast.walk(test) if isinstance(n, ast.Constant))
    return Branch(
        file,
        function,
        (node.lineno, node.col_offset),
        (node.end_lineno, node.end_col_offset),
        ast.unparse(node),
        isinstance(node, ast.expr) or bool(lines[node.lineno - 1][: node.col_offset].strip()),
        goes_on and _computes(node),
        tuple(ast.unparse(target) for target in targets if target),
        tuple(constants),
        tuple(name for test in tests for name in _read_by(test)),
    )


def _read_by(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Name | ast.Attribute):
        return [ast.unparse(node)]
    return [name for child in ast.iter_child_nodes(node) for name in _read_by(child)]


def _computes(node: Any) -> bool:
    value = node.value if isinstance(node, ast.stmt) else node  # type: ignore[attr-defined]
    if isinstance(node, ast.Expr) and isinstance(value, ast.Call):
        return getattr(value.func, "attr", getattr(value.func, "id", "")) not in LOGGING
    uses_a_name = value is not None and any(isinstance(n, ast.Name) for n in ast.walk(value))
    return uses_a_name or isinstance(node, ast.AugAssign)
