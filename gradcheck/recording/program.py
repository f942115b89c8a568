"""Running a script or a module as Python would, under a recorder."""

import ast
import builtins
import os
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import find_spec
from types import CodeType, ModuleType, TracebackType
from typing import Any, NamedTuple

from gradcheck.errors import UsageError
from gradcheck.recording import taps
from gradcheck.recording.packages import is_installed
from gradcheck.recording.recorder import EnoughSteps, Recorder

OWN_FILES = (os.path.dirname(os.path.dirname(__file__)) + os.sep, taps.FILE)
SEARCH = f"__import__('sys').modules[{__name__!r}].search()"
_recorder: Recorder | None = None


class Ending(NamedTuple):
    failure: str = ""  # what became of a program that failed
    is_interrupted: bool = False


def run(words: Sequence[str], is_module: bool, recorder: Recorder) -> Ending:
    """`words` are the script or the module, and then its arguments."""
    global _recorder
    _recorder, ending = recorder, Ending()
    with recorder.recording():
        try:
            main, code = _load(words, is_module)
            exec(code, vars(main))
        except UsageError:
            raise
        except BaseException as error:
            ending = _ended_by(error, recorder.has_enough)
        else:
            _await_threads()
    return ending


def search() -> None:
    """The script calls this after its definitions, since no import will tell of those."""
    frame = sys._getframe(1)
    if _recorder and _recorder.is_on:
        _recorder.search(
            {**frame.f_locals, "__name__": "__main__"}
            if frame.f_locals is not frame.f_globals
            else frame.f_globals
        )


def _load(words: Sequence[str], is_module: bool) -> tuple[ModuleType, CodeType]:
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __cached__=None)
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    folder = os.getcwd() if is_module else os.path.dirname(os.path.realpath(words[0]))
    sys.path[:0] = [] if os.environ.get("PYTHONSAFEPATH") else [folder]
    if is_module:
        sys.argv[:] = ["-m", *words[1:]]
        spec = main.__spec__ = _module(words[0])
        main.__file__ = sys.argv[0] = str(spec.origin)
        vars(main).update(__loader__=spec.loader, __package__=spec.parent, __cached__=spec.cached)
    else:
        sys.argv[:] = words
        main.__file__ = os.path.abspath(words[0])
        main.__loader__ = SourceFileLoader("__main__", main.__file__)
    with open(main.__file__, "rb") as file:
        tree = ast.parse(file.read(), main.__file__)
    _add_searches(tree, is_top=True)
    return main, compile(tree, main.__file__, "exec", dont_inherit=True)


def _module(name: str) -> ModuleSpec:
    parent = name.rpartition(".")[0]
    spec = find_spec(name) if not parent or _module_exists(parent) else None
    if spec and spec.submodule_search_locations is not None:
        spec = find_spec(f"{name}.__main__")
    if spec is None or not str(spec.origin).endswith(".py"):
        raise UsageError(
            f"There is no module named {name!r} that can be run. "
            "Check the spelling, the current folder and the active environment."
        )
    return spec


def _module_exists(name: str) -> bool:
    parent = name.rpartition(".")[0]
    return bool(name) and (not parent or _module_exists(parent)) and find_spec(name) is not None


def _add_searches(node: ast.AST, is_top: bool) -> None:
    """After each class, and after each statement of the top level that runs only once."""
    is_top &= not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.For | ast.While)
    for name, block in ast.iter_fields(node):
        if not isinstance(block, list) or isinstance(node, ast.ClassDef):
            continue
        statements: list[Any] = []
        for each in block:
            statements.append(each)
            if isinstance(each, ast.stmt | ast.ExceptHandler):
                _add_searches(each, is_top)
            defines = ast.FunctionDef | ast.Assign | ast.Expr if is_top else ()
            is_docstring = isinstance(each, ast.Expr) and isinstance(each.value, ast.Constant)
            if isinstance(each, (ast.ClassDef, defines)) and not is_docstring:
                call = ast.parse(SEARCH).body[0]
                for part in ast.walk(call):
                    ast.copy_location(part, each)
                statements.append(call)
        setattr(node, name, statements)


def _ended_by(error: BaseException, has_enough: bool) -> Ending:
    """Print what Python would."""
    if isinstance(error, EnoughSteps) or (
        has_enough and isinstance(error, KeyboardInterrupt | SystemExit)
    ):
        return Ending()
    if isinstance(error, SystemExit):
        if not isinstance(error.code, int | None):
            print(error.code, file=sys.stderr)
        return Ending(f"It called sys.exit({error.code!r})." if error.code not in (0, None) else "")
    error.__traceback__ = _without_ours(error.__traceback__)
    sys.excepthook(type(error), error, error.__traceback__)
    if isinstance(error, KeyboardInterrupt):
        return Ending(is_interrupted=True)
    return Ending(f"It raised {type(error).__name__}: {error}".rstrip(": "))


def _without_ours(frames: TracebackType | None) -> TracebackType | None:
    while frames and frames.tb_frame.f_code.co_filename.startswith(OWN_FILES):
        frames = frames.tb_next
    last = frames
    while last:
        while last.tb_next and last.tb_next.tb_frame.f_code.co_filename.startswith(OWN_FILES):
            last.tb_next = last.tb_next.tb_next
        last = last.tb_next
    return frames


def _await_threads() -> None:
    """As Python does at exit, for the user's own. Those of an executor wait for that exit."""
    for thread in threading.enumerate():
        work = getattr(thread, "_target", None) or type(thread)
        home = sys.modules.get(getattr(work, "__module__", ""))
        if not (thread.daemon or is_installed(getattr(home, "__file__", ""))):
            thread.join()
