"""Which modules a target names, and how Python would import each. Nothing is imported here."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path

from gradcheck.discover.outlines import outline, stands_at
from gradcheck.errors import UsageError
from gradcheck.layers.numpy.formulas import Pairs

PROJECT_MARKERS = ("pyproject.toml", "setup.py", "setup.cfg", ".git")
ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")
SKIPPED_FOLDERS = {"__pycache__", "build", "dist", "node_modules", "site-packages"}
SKIPPED_FILES = {"__main__.py", "conf.py", "conftest.py", "noxfile.py", "setup.py"}
RELATIVE_IMPORT = re.compile(rb"^[ \t]*from[ \t]*(\.+)[\w.]*[ \t]+import\b", re.MULTILINE)


@dataclass(frozen=True)
class Source:
    """One module to search for layers."""

    module: str  # as it is imported
    roots: tuple[Path, ...]  # the folder that it is imported from, then others that it may need
    path: Path
    label: str  # as it is reported: two folders may each hold a `layers.py`
    attribute: str | None = None  # the one layer that was asked for
    is_named: bool = field(default=True, compare=False)  # or else it was met within a folder
    pairs: Pairs = field(default=(), compare=False)  # the project's own spellings


def modules(target: str) -> list[Source]:
    """Expand a file, folder or dotted module, with or without `:name`."""
    place, colon, attribute = target.rpartition(":")
    if not colon or os.path.exists(target) or not re.fullmatch(r"[^/\\]+", attribute):
        return _expand(target)
    first, *others = _expand(place.removesuffix(":"))  # pytest writes file.py::name
    if others and first.path.name != "__init__.py":
        raise UsageError(f"{place} is a folder of modules. Name the one that holds {attribute}.")
    return [replace(first, attribute=attribute, is_named=True)]


def skipped(target: str) -> list[Source]:
    """What the search of a folder leaves out: files, and folders that hold Python files."""
    if os.path.exists(target):
        places = [target]
    else:
        spec = _locate(target, _search_path())
        places = list(spec.submodule_search_locations or ()) if spec else []
    return [
        _at_path(path, folder)
        for folder in (Path(place).resolve() for place in places if os.path.isdir(place))
        for path, is_skipped in _walk(folder)
        if is_skipped and (path.is_file() or _is_unseen_code(path, folder))
    ]


def _expand(place: str) -> list[Source]:
    if os.path.isfile(place):
        if not place.endswith(".py"):
            raise UsageError(
                f"{place} is not a Python file. Give a .py file, a folder or a module."
            )
        return [_at_path(Path(place).resolve(), Path(place).resolve().parent)]
    if os.path.isdir(place):
        folder = Path(place).resolve()
        return [replace(_at_path(path, folder), is_named=False) for path in _python_files(folder)]
    if not place.endswith(".py") and (sources := _by_name(place)):
        return sources
    raise UsageError(
        f"There is no file, folder or importable module named {place!r}. "
        "Check the spelling, the current folder and the active environment."
    )


def _python_files(folder: Path) -> Iterator[Path]:
    return (path for path, is_skipped in _walk(folder) if not is_skipped)


def _walk(folder: Path) -> Iterator[tuple[Path, bool]]:
    """Each Python file and each folder that is not entered, with whether it is skipped."""

    def refuse(error: OSError) -> None:
        raise UsageError(f"{error.filename} cannot be read: {error.strerror}. Allow access to it.")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        left_out = {name for name in folders if _is_skipped(Path(parent, name))}
        yield from ((Path(parent, name), True) for name in sorted(left_out))
        folders[:] = sorted(set(folders) - left_out)
        for name in sorted(files, key=lambda name: (name != "__init__.py", name)):
            if name.endswith(".py") and not name.startswith("."):
                yield Path(parent, name), name in SKIPPED_FILES


def _is_skipped(folder: Path) -> bool:
    is_output = folder.name in SKIPPED_FOLDERS and not _holds(folder, "__init__.py")
    is_hidden = folder.name.startswith(".") or _holds(folder, *ENVIRONMENT_MARKERS)
    return is_output or is_hidden or folder.is_symlink()


def _is_unseen_code(folder: Path, target_folder: Path) -> bool:
    """A link to another part of the target leaves nothing unseen."""
    if folder.is_symlink() and folder.resolve().is_relative_to(target_folder):
        return False
    return any(name.endswith(".py") for _, _, files in os.walk(folder) for name in files)


def _at_path(path: Path, target_folder: Path) -> Source:
    root = _import_root(path)
    project = _project(root, target_folder)
    root = next((home for home in (project / "src", project) if _needs(home, path, root)), root)
    # Scripts import their siblings, and packages without __init__.py from further up.
    between = [folder for folder in path.parents if folder.is_relative_to(project)]
    roots = dict.fromkeys([root, *between, project / "src", target_folder.parent])
    prefix = [part for part in root.relative_to(project).parts if part != "src"]
    module = _dotted(path, root)
    return Source(module, tuple(roots), path, ".".join([*prefix, module]))


def _import_root(path: Path) -> Path:
    """The folder above the outermost package that holds this file."""
    try:
        depth = max(map(len, RELATIVE_IMPORT.findall(path.read_bytes())), default=0)
    except OSError:  # reported when the module is loaded, so that the others still run
        depth = 0
    root = path.parents[min(depth, len(path.parents) - 1)]
    while _holds(root, "__init__.py") and root != root.parent and "." not in root.name:
        root = root.parent
    return root


def _needs(home: Path, path: Path, root: Path) -> bool:
    """Whether the file imports from the project's `home` by a name that `root` would capture."""
    if home not in root.parents or "." in str(root.relative_to(home)):
        return False
    module, own = outline(path, (home,)), path.relative_to(root).parts[0]
    for origin in module.imports() if module else ():
        top, *_ = parts = origin.removesuffix(".*").split(".")
        is_captured = top not in ("", own) and stands_at(root / top)
        if (
            module
            and is_captured
            and (stands_at(home.joinpath(*parts)) or any(module.follow(origin)))
        ):
            return True
    return False


def _project(root: Path, target_folder: Path) -> Path:
    """The folder that names are relative to, so that they do not depend on how it was reached."""
    marked = [folder for folder in (root, *root.parents) if _holds(folder, *PROJECT_MARKERS)]
    choices = (*marked, Path.cwd(), target_folder, root)
    return next(folder for folder in choices if root.is_relative_to(folder))


def _by_name(dotted: str) -> list[Source]:
    spec = _locate(dotted, _search_path())
    if spec is None:
        return []
    places = spec.submodule_search_locations or [spec.origin or ""]
    sources = []
    for place in (Path(place).resolve() for place in places if os.path.exists(place)):
        root = place.parents[dotted.count(".")]
        for path in _python_files(place) if place.is_dir() else [place]:
            module = _dotted(path, root) if place.is_dir() else dotted
            label = _at_path(path, root).label if root in _local_roots() else module
            roots = (root, path.parent)
            sources.append(Source(module, roots, path, label, is_named=not place.is_dir()))
    return sources


def _local_roots() -> list[Path]:
    return [Path.cwd(), Path.cwd() / "src"]


def _search_path() -> list[str]:
    return [*map(str, _local_roots()), *sys.path]


def _locate(dotted: str, folders: list[str]) -> ModuleSpec | None:
    """`importlib.util.find_spec`, less its import of the parent packages."""
    top, *rest = parts = dotted.split(".")
    if not all(part.isidentifier() for part in parts):
        return None
    # An editable install may be known only to its own finder.
    spec = PathFinder.find_spec(top, folders) or (None if top == "__main__" else find_spec(top))
    for part in rest:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    return spec


def _dotted(path: Path, root: Path) -> str:
    parts = path.relative_to(root).with_suffix("").parts
    return ".".join(parts[:-1] if parts[-1] == "__init__" and parts[:-1] else parts)


def _holds(folder: Path, *names: str) -> bool:
    return any(os.path.exists(folder / name) for name in names)
