"""Importing a user's module as Python would."""

import importlib
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from gradcheck.discover.sources import Source
from gradcheck.errors import UsageError

# What earlier loads added to this process. It stays, since layers may import as they run.
_added_roots: list[str] = []
_added_modules: set[str] = set()


def load(source: Source) -> ModuleType:
    """Import the module, or say where in the user's code that failed."""
    _put_on_path(source.roots)
    _forget_namesakes(source.roots)
    try:
        with _as_script(source.path):
            return _import(source)
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # sys.exit and pytest.skip too
        raise UsageError(_import_failure(source, error)) from None


def _import(source: Source) -> ModuleType:
    top = source.module.partition(".")[0]
    home = source.roots[0]
    if top not in sys.modules and source.path.parent != home:
        _claim_bare_folder(top, source.roots)
    name_is_free = top not in sys.modules or _comes_from(sys.modules[top], home)
    if name_is_free and (source.path.parent != home or source.path.stem == top):
        return importlib.import_module(source.module)
    # The name is taken, as by a `random.py`, or is no module name, as with `layers.v2.py`.
    if source.path.parent == home:
        return _import_as(source.module.replace(".", "_"), source.path)
    package = _import_as(top, home / top / "__init__.py")
    return importlib.import_module(package.__name__ + source.module.removeprefix(top))


def _claim_bare_folder(name: str, roots: tuple[Path, ...]) -> None:
    """A `net/` without __init__.py would lose its name to the `net/net.py` of a later root."""
    folder = PathFinder.find_spec(name, [str(roots[0])])
    rival = PathFinder.find_spec(name, [*map(str, roots), *_added_roots])
    if folder and folder.origin is None and rival and rival.origin is not None:
        package = sys.modules[name] = module_from_spec(folder)
        package.__path__ = [str(roots[0] / name)]


def _import_as(name: str, path: Path) -> ModuleType:
    spec = spec_from_file_location(f"{name}_{hash(path) % 10**8}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = module_from_spec(spec)
    if path.exists():  # a package may have no __init__.py
        spec.loader.exec_module(module)
    return module


def _put_on_path(roots: tuple[Path, ...]) -> None:
    """Only the first root may shadow what is installed: a package may well hold a `math.py`."""
    first, *fallbacks = wanted = [str(root) for root in roots]
    original = [entry for entry in sys.path if entry not in _added_roots]
    _added_roots[:] = dict.fromkeys(r for r in wanted + _added_roots if r not in original)
    sys.path[:] = dict.fromkeys([first, *original, *fallbacks, *_added_roots])
    importlib.invalidate_caches()


def _forget_namesakes(roots: tuple[Path, ...]) -> None:
    """Drop another folder's `utils` where this folder has its own."""
    folders = [str(root) for root in roots]
    for top in [name for name in _added_modules if "." not in name and name in sys.modules]:
        own = PathFinder.find_spec(top, folders)
        if own and own.origin != getattr(sys.modules[top], "__file__", None):
            for name in [name for name in _added_modules if name.partition(".")[0] == top]:
                sys.modules.pop(name, None)


@contextmanager
def _as_script(path: Path) -> Iterator[None]:
    """Hide our arguments from the module, write no bytecode, and undo its `os.chdir`."""
    saved, folder, before = (sys.argv, sys.dont_write_bytecode), os.getcwd(), set(sys.modules)
    sys.argv, sys.dont_write_bytecode = [str(path)], True
    try:
        yield
    finally:
        sys.argv, sys.dont_write_bytecode = saved
        os.chdir(folder)
        homes = [path.parent, *map(Path, _added_roots)]
        _added_modules.update(
            name
            for name in set(sys.modules) - before
            if any(_comes_from(sys.modules.get(name.partition(".")[0]), home) for home in homes)
        )


def _comes_from(module: ModuleType | None, folder: Path) -> bool:
    places = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
    return any(place and Path(place).resolve().parent == folder for place in places)


def _import_failure(source: Source, error: BaseException) -> str:
    frames = [
        f"{frame.filename}:{frame.lineno}"
        for frame in traceback.extract_tb(error.__traceback__)
        if Path(frame.filename).is_relative_to(source.roots[0]) and not _is_ours(frame.filename)
    ]
    where = frames[-1] if frames else str(source.path)
    cause = f"{type(error).__name__}: {error}"
    remedy = "Fix it, or exclude the module in [tool.gradcheck]."
    if isinstance(error, SyntaxError) and error.lineno:
        where, cause = f"{error.filename}:{error.lineno}", f"{type(error).__name__}: {error.msg}"
    elif isinstance(error, SystemExit):
        cause = f"it called sys.exit({error.code!r})"
        remedy = 'Move what it runs under `if __name__ == "__main__":`.'
    elif isinstance(error, ModuleNotFoundError):
        remedy = "Install that beside gradcheck, or put its folder on PYTHONPATH."
    elif isinstance(error, UsageError):
        return f"{source.label} does not import, at {where}: {error}"
    return f"{source.label} does not import, at {where}: {cause.rstrip('.')}. {remedy}"


def _is_ours(filename: str) -> bool:
    return Path(filename).is_relative_to(Path(__file__).parents[1])
