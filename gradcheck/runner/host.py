"""What happens inside a worker. Users' code runs here, and never in the parent."""

import faulthandler
import gc
import multiprocessing
import os
import pickle
import random
import re
import signal
import sys
import sysconfig
import tempfile
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from socket import socket
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pebble
import psutil

from gradcheck.discover import Found, Source, search
from gradcheck.errors import UsageError
from gradcheck.layers.versions import is_own, own_failure
from gradcheck.report import Report

T = TypeVar("T")

CAN_FORK = sys.platform == "linux"  # on macOS, system libraries do not survive a fork
SPAWN = multiprocessing.get_context("spawn")
CONTEXT = multiprocessing.get_context("fork" if CAN_FORK else "spawn")
GRACE = 5  # seconds past its deadline at which a task ends itself, should the parent be killed
CRASH_LOG = "crash.log"
STDLIB = sysconfig.get_path("stdlib")

_layers: dict[str, Found] = {}
_recorded: dict[Source, list[Found]] = {}  # by the program that ran in this process, or its parent
_outlet: socket | None = None  # to the parent, for what a task has found so far
_scratch = Path()  # this worker's folder, whatever users' code does to `tempfile`


class Lost(Exception):
    """A task gave no answer. The message says what became of it."""


class Loaded(NamedTuple):
    names: list[str]
    unpaired: list[Report]
    can_fork: bool
    automatic: list[str]  # those of the names that have no gradient of their own


def isolate(scratch: str, outlet: socket) -> None:
    """Cut this process off from the terminal, and from its parent's process group."""
    global _scratch, _outlet
    _scratch, _outlet = Path(scratch), outlet
    if sys.platform != "win32":
        import resource

        os.setsid()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(nowhere, descriptor)
    sys.stdout = sys.stderr = open(nowhere, "w", encoding="utf-8", errors="replace")  # noqa: SIM115
    sys.dont_write_bytecode = True
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or each takes 75% of a GPU
    tempfile.tempdir = scratch  # the parent clears it, since a worker runs no exit handlers
    crash_log = os.open(Path(scratch, CRASH_LOG), os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    faulthandler.enable(crash_log, all_threads=False)
    multiprocessing.current_process().daemon = False  # or it may start no process of its own


def load(source: Source) -> Loaded:
    # Constants that a module draws as it loads must be the same in every worker and every run.
    random.seed(0)
    np.random.seed(0)
    layers, unpaired = (_recorded[source], []) if source in _recorded else search(source)
    _layers.update({found.name: found for found in layers})
    for framework in [name for name in ("torch", "jax") if _layers and name in sys.modules]:
        with suppress(Exception):  # only a head start for the forks: an audit reports the cause
            import_module(f"gradcheck.layers.{framework}")
    gc.freeze()  # a collection in a fork would otherwise copy every page
    # A fork has none of its parent's threads, so a runtime that started some would hang in it.
    can_fork = CAN_FORK and psutil.Process().num_threads() == 1
    return Loaded(
        list(_layers), unpaired, can_fork, [k for k, v in _layers.items() if v.is_automatic]
    )


def adopt(source: Source, layers: list[Found]) -> None:
    """Let the workers that are forked from here find these layers, with nothing to import."""
    _recorded[source] = layers


def has_recorded(source: Source) -> bool:
    return source in _recorded


def unpack(source: Source, parcel: bytes) -> Loaded:
    """`load`, for recorded layers that reach a new process through a pipe."""
    adopt(source, pickle.loads(parcel))
    return load(source)


def perform(task: Callable[[Found], T], name: str) -> T:
    if name not in _layers:
        raise Lost("the layer was gone when its module was imported again")
    return task(_layers[name])


def leave_interim(answer: object) -> None:
    """Send the parent what a task has found so far, should the task be lost."""
    assert _outlet is not None
    with suppress(OSError):  # the task may still finish
        _outlet.sendall(pickle.dumps(answer))


def guarded(timeout: float, function: Callable[..., T], *arguments: Any) -> T:
    """Call `function`. Only our own exceptions leave, since the parent cannot unpickle others."""
    if sys.platform != "win32":
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_REAL, timeout + GRACE)
    try:
        return function(*arguments)
    except (UsageError, Lost):
        raise
    except SystemExit as error:
        raise Lost(f"the layer called sys.exit({error.code!r})") from None
    except BaseException as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        cause = traceback.format_exception_only(error)[-1].strip()
        cause = f"the worker stopped at {frame.filename}:{frame.lineno} on {cause}"
        raise (own_failure(cause) if is_own(error) else Lost(cause)) from None
    finally:
        if sys.platform != "win32":
            signal.setitimer(signal.ITIMER_REAL, 0)


def forked(timeout: float, function: Callable[..., T], *arguments: Any) -> T:
    """`guarded`, in a fork that takes with it whatever the function changed or leaked."""
    options: dict[str, Any] = {"daemon": False, "context": CONTEXT}  # pebble's types lack `context`
    future: Future[T] = pebble.concurrent.process(**options)(guarded)(timeout, function, *arguments)
    try:
        return future.result()
    except pebble.ProcessExpired as death:
        raise Lost(cause_of(death.exitcode, str(_scratch))) from None


def cause_of(code: int | None, scratch: str) -> str:
    """What became of a process that ended with this exit code."""
    if code is not None and code >= 0:
        return f"the worker exited with status {code}"
    path = Path(scratch, CRASH_LOG)
    log = path.read_text("ascii", "replace") if path.exists() else ""
    frames = re.findall(r'File "(.+)", line (\d+)', log)  # the innermost first
    lines = [f"{Path(file).name}:{line}" for file, line in frames if not file.startswith(STDLIB)]
    where = f" at {lines[0]}" if lines else ""
    how = f" of signal {-code} ({signal.strsignal(-code)})" if code else ""
    return f"the worker died{how}{where}"
