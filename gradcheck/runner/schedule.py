"""Spreading modules, and the layers within each, over workers."""

import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from queue import SimpleQueue
from typing import Any, Generic, TypeAlias, TypeVar

from gradcheck.discover import Found, Source
from gradcheck.errors import UsageError
from gradcheck.report import Report
from gradcheck.runner.host import Lost
from gradcheck.runner.worker import Limits, Worker

T = TypeVar("T")

Task: TypeAlias = Callable[[Found], T]  # runs in a worker, so it and its answer must pickle
TaskFor: TypeAlias = Callable[[str, bool], Task[T] | None]  # from a name, and if it is automatic


@dataclass(frozen=True)
class Imported:
    """A module was imported, or failed to be."""

    source: Source
    names: Sequence[str] = ()
    taken: int = 0  # how many of those will be run
    error: str = ""
    unpaired: Sequence[Report] = ()  # on each backward that has no forward
    automatic: Sequence[str] = ()  # see `Loaded`


@dataclass(frozen=True)
class Finished(Generic[T]):
    source: Source  # narrowed to this one layer
    name: str
    answer: T | UsageError | Lost
    seconds: float
    interim: T | None = None  # what a lost task had found by then


def run(
    sources: Sequence[Source],
    task_for: TaskFor[T],
    jobs: int,
    limits: Limits,
    parcels: Mapping[Source, bytes],
) -> Generator[Imported | Finished[T], None, None]:
    """Run a task on each layer that has one. Closing the generator ends every worker."""
    with closing(_Schedule(task_for, jobs, limits, parcels)) as schedule:
        yield from schedule.events(sources)


class _Schedule(Generic[T]):
    """One thread minds each worker. A module's layers queue up for any thread that comes free."""

    def __init__(
        self,
        task_for: TaskFor[T],
        jobs: int,
        limits: Limits,
        parcels: Mapping[Source, bytes],
    ):
        self._parcels = parcels
        self._task_for, self._jobs, self._limits = task_for, jobs, limits
        self._threads = ThreadPoolExecutor(jobs)
        self._events: SimpleQueue[Imported | Finished[T] | Future[None]] = SimpleQueue()
        self._stop = threading.Event()
        self._lock = threading.Lock()
        self._seen: set[str] = set()
        self._unfinished = 0

    def events(self, sources: Sequence[Source]) -> Iterator[Imported | Finished[T]]:
        for source in sources:
            self._submit(self._lead, source)
        while self._unfinished:
            event = self._events.get()
            if isinstance(event, Future):
                event.result()
                with self._lock:
                    self._unfinished -= 1
            else:
                yield event

    def close(self) -> None:
        self._stop.set()
        self._threads.shutdown(cancel_futures=True)

    def _submit(self, visit: Callable[..., None], source: Source, *arguments: Any) -> None:
        def with_worker() -> None:
            with closing(
                Worker(source, self._limits, self._stop, self._parcels.get(source))
            ) as worker:
                visit(source, worker, *arguments)

        with self._lock:
            self._unfinished += 1
        self._threads.submit(with_worker).add_done_callback(self._events.put)

    def _lead(self, source: Source, worker: Worker) -> None:
        try:
            loaded = worker.start()
        except (UsageError, Lost) as error:
            cause = f"{source.label} does not import: {error}." if type(error) is Lost else error
            self._events.put(Imported(source, error=str(cause)))
            return
        with self._lock:  # two targets may name one layer
            fresh = [name for name in loaded.names if name not in self._seen]
            self._seen.update(fresh)
        fresh.sort(key=loaded.automatic.__contains__)
        tasks = ((name, self._task_for(name, name in loaded.automatic)) for name in fresh)
        queue = deque((name, task) for name, task in tasks if task)
        self._events.put(Imported(source, fresh, len(queue), "", loaded.unpaired, loaded.automatic))
        for _ in range(min(self._jobs, len(queue)) - 1):
            self._submit(self._drain, source, queue)
        self._drain(source, worker, queue)

    def _drain(self, source: Source, worker: Worker, queue: deque[tuple[str, Task[T]]]) -> None:
        while not self._stop.is_set():
            try:
                name, task = queue.popleft()
            except IndexError:
                return
            start = time.monotonic()
            answer: T | UsageError | Lost
            try:
                answer = worker.perform(task, name)
            except (UsageError, Lost) as error:
                answer = type(error)(str(error))  # without the frames, which hold the worker
            layer = replace(source, attribute=name.removeprefix(f"{source.label}:"))
            interim = worker.interim() if isinstance(answer, Lost) else None
            self._events.put(Finished(layer, name, answer, time.monotonic() - start, interim))
