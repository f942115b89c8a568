"""The parent's handle on one worker, with the limits that it enforces."""

import io
import multiprocessing
import os
import pickle
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError, wait
from contextlib import suppress
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import pebble
import psutil

from gradcheck.discover import Found, Source
from gradcheck.errors import UsageError
from gradcheck.runner import host
from gradcheck.runner.host import Lost

T = TypeVar("T")

POLL = 0.1  # seconds between looks at the clock and at memory
GARBLED = (IndexError, ValueError)  # from psutil, if any process exits while /proc is read
pebble.CONSTS.sleep_unit = 0.01  # its own 0.1 s would be paid whenever a worker stops

_starting = threading.Lock()  # workers forked at once would hold each other's pipes open


@dataclass(frozen=True)
class Limits:
    timeout: float  # seconds for one layer, or for one import
    memory: int  # resident megabytes for one process


def scratch_folder() -> TemporaryDirectory[str]:
    try:
        return TemporaryDirectory(prefix="gradcheck-", ignore_cleanup_errors=True)
    except OSError as error:
        raise UsageError(
            f"There is no room for temporary files: {error.strerror}. "
            "Free some space, or set TMPDIR to a folder that has it."
        ) from None


class Worker:
    """Runs tasks on the layers of one module. A process that is lost is replaced when needed."""

    def __init__(
        self, source: Source, limits: Limits, stop: threading.Event, parcel: bytes | None = None
    ) -> None:
        self._parcel = parcel  # its layers, if they are recorded and a fork cannot run them
        self._inlet, self._outlet = (
            socket.socketpair()
        )  # for interim answers, which may hold real data
        self._inlet.setblocking(False)
        self._interim = bytearray()
        self._inherited = psutil.Process().memory_info().rss * host.has_recorded(source)
        self._source, self._limits, self._stop = source, limits, stop
        self._pool: pebble.ProcessPool | None = None
        self._scratch = scratch_folder()

    def start(self) -> host.Loaded:
        """Import the module, and name its layers."""
        with _starting:
            self._pool = pebble.ProcessPool(
                1,
                initializer=host.isolate,
                initargs=[self._scratch.name, self._outlet],
                context=host.SPAWN if self._parcel else host.CONTEXT,
            )
            pid = self._pool.schedule(os.getpid).result()
            self._child = next(c for c in multiprocessing.active_children() if c.pid == pid)
            self._process = psutil.Process(pid)
        load = (
            (host.unpack, self._source, self._parcel) if self._parcel else (host.load, self._source)
        )
        loaded: host.Loaded = self._call(host.guarded, *load)
        self._can_fork = loaded.can_fork
        return loaded

    def perform(self, task: Callable[[Found], T], name: str) -> T:
        self._receive()
        self._interim.clear()
        if self._pool is None:
            self.start()
        try:
            wrapper = host.forked if self._can_fork else host.guarded
            answer: T = self._call(wrapper, host.perform, task, name)
            return answer
        finally:
            if not self._can_fork:
                self._end_process()

    def interim(self) -> Any:
        """What the last task had found when it was lost, or None."""
        self._receive()
        stream, last = io.BytesIO(self._interim), None
        with suppress(EOFError, pickle.UnpicklingError):  # the last may be cut short
            while True:
                last = pickle.load(stream)
        return last

    def _receive(self) -> None:
        with suppress(BlockingIOError):
            while chunk := self._inlet.recv(2**20):
                self._interim += chunk

    def close(self) -> None:
        self._end_process()
        self._scratch.cleanup()
        self._inlet.close()
        self._outlet.close()

    def _end_process(self) -> None:
        """End the worker, and every process that it started."""
        pool, self._pool = self._pool, None
        if pool is None:
            return
        pool.stop()  # type: ignore[no-untyped-call]
        for process in self._family():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)  # those whose parent has gone
        pool.join()

    def _call(self, wrapper: Callable[..., Any], *call: Any) -> Any:
        assert self._pool is not None
        deadline = time.monotonic() + self._limits.timeout
        try:
            future = self._pool.schedule(wrapper, (self._limits.timeout, *call))
            while not wait([future], POLL).done:
                self._receive()
                self._enforce_limits(deadline)
            return future.result()
        except (pebble.ProcessExpired, RuntimeError) as death:
            # The pool itself breaks if its worker dies idle, or before a task is seen to begin.
            cause = host.cause_of(getattr(death, "exitcode", None), self._scratch.name)
            self._end_process()
            raise Lost(cause) from None
        except BaseException:
            self._end_process()
            raise

    def _enforce_limits(self, deadline: float) -> None:
        timeout, memory = self._limits.timeout, self._limits.memory
        if self._stop.is_set():
            raise CancelledError
        if self._child.exitcode == 0:  # the pool takes that for a retirement, and waits on
            raise Lost(host.cause_of(0, self._scratch.name))
        if time.monotonic() > deadline:
            raise Lost(f"timed out after {timeout:g} s. If it is only slow, raise --timeout")
        for process in self._family():
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied, *GARBLED):
                if process.memory_info().rss > memory * 2**20 + self._inherited:
                    raise Lost(f"used over {memory} MB of memory. If it must, raise --memory")

    def _family(self) -> list[psutil.Process]:
        try:
            return [self._process, *self._process.children(recursive=True)]
        except psutil.NoSuchProcess:
            return []
        except GARBLED:  # the next look finds the children, and they end with the group
            return [self._process]
