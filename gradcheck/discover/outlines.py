"""What the names of a module stand for, read from its source without running any of it."""

import ast
import builtins
import functools
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)

Asked = tuple[tuple[Path, str], ...]  # the files and names that a search has come through


class Definition(NamedTuple):
    """The `def`, `class` or assignment that binds a name, and the module that it stands in."""

    outline: "Outline"
    node: ast.stmt


class TopLevel:
    """What the import of one file runs, and the names that this binds."""

    def __init__(self, tree: ast.Module) -> None:
        self.tree, self.statements = tree, list(_on_import(tree.body))
        self.bound: dict[str, list[ast.stmt]] = {}
        self.imported: dict[str, list[str]] = {}  # as in "..ops.relu"
        for node in self.statements:
            for name in bound_by(node):
                self.bound.setdefault(name, []).append(node)
            for name, origin in _imported_by(node):
                self.imported.setdefault(name, []).append(origin)


class Outline:
    """The top level of one module. Its imports are followed into `roots`, and no further."""

    def __init__(self, path: Path, top: TopLevel, roots: tuple[Path, ...]) -> None:
        self.path, self.roots = path, roots
        self.tree, self.statements = top.tree, top.statements
        self.bound, self.imported = top.bound, top.imported

    def define(self, dotted: str, asked: Asked = ()) -> Iterator[Definition]:
        """Each place that may define the name. A method leads to its class."""
        name, dot, rest = dotted.partition(".")
        if (self.path, name) in asked:  # modules may import each other
            return
        yield from (Definition(self, node) for node in self.bound.get(name, ()))
        origins = [origin + dot + rest for origin in self.imported.get(name, ())]
        if not (origins or name in self.bound or hasattr(builtins, name)):
            origins = [origin.removesuffix("*") + dotted for origin in self.imported.get("*", ())]
        for origin in dict.fromkeys(origins):
            yield from self.follow(origin, (*asked, (self.path, name)))

    def is_standard(self, dotted: str) -> bool:
        """Whether the name comes from Python's own library."""
        origins = self.imported.get(dotted.partition(".")[0], ())
        return any(origin.partition(".")[0] in sys.stdlib_module_names for origin in origins)

    def imports(self) -> Iterator[str]:
        """The full name of all that is imported, within functions too."""
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (origin for _, origin in _imported_by(node))

    def follow(self, origin: str, asked: Asked = ()) -> Iterator[Definition]:
        """Each place that may define what is imported under this full name."""
        parts = origin.lstrip(".").split(".")
        level = len(origin) - len(origin.lstrip("."))
        homes = (root for root in self.roots if _holds(root, parts[0]))
        for folder in self.path.parents[level - 1 : level] if level else homes:
            for end in range(len(parts) - 1, -1 if level else 0, -1):
                path = stands_at(folder.joinpath(*parts[:end]))
                if path and (module := outline(path, self.roots)):
                    yield from module.define(".".join(parts[end:]), asked)
                    return


def outline(path: Path, roots: tuple[Path, ...]) -> Outline | None:
    """None for a file that cannot be read or parsed."""
    try:
        return Outline(path, _parsed(path.read_bytes()), roots)
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None


def stands_at(place: Path) -> Path | None:
    """The file of the package or module that has this path, less any suffix."""
    return next(filter(os.path.isfile, (place / "__init__.py", Path(f"{place}.py"))), None)


def dotted_name(node: ast.AST) -> str:
    """The text of a chain of names, as `nn.Module` is. Empty for any other expression."""
    if isinstance(node, ast.Attribute):
        return (owner := dotted_name(node.value)) and f"{owner}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def bound_by(node: ast.stmt) -> list[str]:
    """The names that a `def`, a `class` or an assignment binds."""
    if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
        return [node.name]
    if not isinstance(node, ast.Assign | ast.AnnAssign) or node.value is None:
        return []
    names = (name for name in ast.walk(node) if isinstance(name, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


@functools.lru_cache(maxsize=1024)
def _parsed(source: bytes) -> TopLevel:
    with warnings.catch_warnings(action="ignore"):  # such as invalid escapes
        return TopLevel(ast.parse(source))


def _holds(folder: Path, name: str) -> bool:
    return os.path.isdir(f"{folder}/{name}") or os.path.isfile(f"{folder}/{name}.py")


def _on_import(body: Sequence[ast.AST]) -> Iterator[ast.stmt]:
    """The statements that an import may run, those within `if`, `try` and loops included."""
    for node in body:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            yield from _on_import(node.orelse)
            continue
        if isinstance(node, ast.stmt):
            yield node
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef, ast.expr)):
            yield from _on_import(list(ast.iter_child_nodes(node)))


def _imported_by(node: ast.stmt) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Import):
        for alias in node.names:
            top = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (top, top)
    elif isinstance(node, ast.ImportFrom):
        module = "." * node.level + (f"{node.module}." if node.module else "")
        yield from ((alias.asname or alias.name, module + alias.name) for alias in node.names)
