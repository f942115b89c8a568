"""One-token changes to a function, swapped in for a while."""

import ast
import inspect
import io
import linecache
import tokenize
from contextlib import contextmanager
from types import CodeType
from typing import NamedTuple

PAIRS = "+ -, - +, * /, / *, ** *, @ *, += =, += -=, < >, > <, <= >=, >= <=, == !=, != =="
PAIRS += (
    ", sum mean, mean sum, sin cos, cos sin, exp expm1, maximum minimum, True False, False True"
)
SWAPS = [pair.split() for pair in PAIRS.split(", ")]


class Mutant(NamedTuple):
    function: object
    line: int
    column: int
    old: str
    new: str

    def __str__(self):
        place = f"{self.function.__qualname__}, line {self.line}:{self.column}"
        return f"{place}, {self.old} -> {self.new}"

    @contextmanager
    def applied(self):
        """The function keeps its identity, and its source shows the change."""
        original = self.function.__code__
        lines = list(linecache.getlines(original.co_filename))
        text = lines[self.line - 1]
        lines[self.line - 1] = text[: self.column] + self.new + text[self.column + len(self.old) :]
        file = f"{original.co_filename}.{self.line}.{self.column}.{self.new}.py"
        linecache.cache[file] = (0, None, lines, file)
        codes = _codes(compile("".join(lines), file, "exec"))
        place = original.co_qualname, original.co_firstlineno
        self.function.__code__ = next(
            c for c in codes if (c.co_qualname, c.co_firstlineno) == place
        )
        try:
            yield
        finally:
            self.function.__code__ = original
            del linecache.cache[file]


def mutants_of(function):
    """Another operator, another number, or another of the function's own variables."""
    lines, first = inspect.getsourcelines(function)
    variables = [name for name in function.__code__.co_varnames if name not in ("self", "ctx")]
    tree = ast.parse("if True:\n" * lines[0][0].isspace() + "".join(lines))
    (definition,) = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)][:1]
    body = definition.body[bool(ast.get_docstring(definition))].lineno - lines[0][0].isspace()
    for token in tokenize.generate_tokens(io.StringIO("".join(lines)).readline):
        (row, column), old = token.start, token.string
        others = [new for each, new in SWAPS if each == old]
        if token.type == tokenize.NUMBER:
            others = [repr(ast.literal_eval(old) + 1)]
        elif old in variables and not token.line[token.end[1] :].startswith((" =", "=")):
            others = [variables[variables.index(old) - 1]]
        for new in (new for new in others if new != old and row >= body):
            mutant = Mutant(function, first + row - 1, column, old, new)
            if _compiles(mutant):
                yield mutant


def _compiles(mutant):
    try:
        with mutant.applied():
            return True
    except (SyntaxError, ValueError):  # or it needs other variables of an enclosing function
        return False


def _codes(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)
