"""The parent's handle on one worker, with the limits that it enforces."""

import os
import signal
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
from gradcheck.runner import host
from gradcheck.runner.host import Lost

T = TypeVar("T")

POLL = 0.1  # seconds between looks at the clock and at memory
pebble.CONSTS.sleep_unit = 0.01  # its own 0.1 s would be paid whenever a worker stops

_starting = threading.Lock()  # workers forked at once would hold each other's pipes open


@dataclass(frozen=True)
class Limits:
    timeout: float  # seconds for one layer, or for one import
    memory: int  # resident megabytes for one process


class Worker:
    """Runs tasks on the layers of one module. A process that is lost is replaced when needed."""

    def __init__(self, source: Source, limits: Limits, stop: threading.Event) -> None:
        self._source, self._limits, self._stop = source, limits, stop
        self._pool: pebble.ProcessPool | None = None

    def start(self) -> list[str]:
        """Import the module, and name its layers."""
        with _starting:
            self._scratch = TemporaryDirectory(prefix="gradcheck-", ignore_cleanup_errors=True)
            self._pool = pebble.ProcessPool(
                1, initializer=host.isolate, initargs=[self._scratch.name], context=host.CONTEXT
            )
            self._process = psutil.Process(self._pool.schedule(os.getpid).result())
        names, self._can_fork = self._call(host.guarded, host.load, self._source)
        return list(names)

    def perform(self, task: Callable[[Found], T], name: str) -> T:
        if self._pool is None:
            self.start()
        try:
            wrapper = host.forked if self._can_fork else host.guarded
            answer: T = self._call(wrapper, host.perform, task, name)
            return answer
        finally:
            if not self._can_fork:
                self.close()

    def close(self) -> None:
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
        self._scratch.cleanup()

    def _call(self, wrapper: Callable[..., Any], *call: Any) -> Any:
        assert self._pool is not None
        deadline = time.monotonic() + self._limits.timeout
        try:
            future = self._pool.schedule(wrapper, (self._limits.timeout, *call))
            while not wait([future], POLL).done:
                self._enforce_limits(deadline)
            return future.result()
        except (pebble.ProcessExpired, RuntimeError) as death:
            # The pool itself breaks if its worker dies idle, or before a task is seen to begin.
            cause = host.cause_of(death, self._scratch.name)
            self.close()
            raise Lost(cause) from None
        except BaseException:
            self.close()
            raise

    def _enforce_limits(self, deadline: float) -> None:
        timeout, memory = self._limits.timeout, self._limits.memory
        if self._stop.is_set():
            raise CancelledError
        if time.monotonic() > deadline:
            raise Lost(f"timed out after {timeout:g} s. If it is only slow, raise --timeout")
        for process in self._family():
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                if process.memory_info().rss > memory * 2**20:
                    raise Lost(f"used over {memory} MB of memory. If it must, raise --memory")

    def _family(self) -> list[psutil.Process]:
        try:
            return [self._process, *self._process.children(recursive=True)]
        except psutil.NoSuchProcess:
            return []
