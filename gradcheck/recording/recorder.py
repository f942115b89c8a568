"""One recording: it sets an observer on each array library as the program imports it."""

import _thread
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from gradcheck.recording.imports import watch_imports
from gradcheck.recording.packages import NumpyUsers
from gradcheck.recording.taps import Taps

if TYPE_CHECKING:
    from gradcheck.recording.sightings import Sighting

__tracebackhide__ = True
LIBRARIES = ("numpy", "torch", "jax")


class EnoughSteps(KeyboardInterrupt):
    """Ends the program as Ctrl-C would, which is what programs are ready for."""


class Observer(Protocol):
    def search(self, namespace: Mapping[str, Any]) -> None:
        """Look for layers among the names of a module or a function, perhaps once again."""


class Recorder:
    def __init__(self, steps: int | None = None, frameworks: bool = False, pairs: Any = ()) -> None:
        self.pairs = tuple(map(tuple, pairs))  # the project's own spellings
        self.steps, self.frameworks = steps, frameworks
        self.taps = Taps()
        self.sightings: dict[tuple[str, str], Sighting] = {}  # by module and name; used or not
        # The layers to hold constant in place of recording any.
        self.cut: Mapping[tuple[str, str], Sighting] = {}
        self.has_enough = False
        self.started_processes = False
        self.is_on = False
        self.is_whole = True  # it looks for layers in all that has been imported
        self._observers: dict[str, Observer] = {}
        self._users = NumpyUsers()
        self._is_searching = False
        self._pending: list[Mapping[str, Any]] = []

    @contextmanager
    def recording(self) -> Iterator[None]:
        with self._on():
            for starter in (BaseProcess.start, subprocess.Popen.__init__):
                self.taps.add(starter, self._starts_process)
            watch_imports(self.taps, self._imported)
            self._pending += [vars(m) for m in list(sys.modules.values()) if type(m) is ModuleType]
            self._is_searching = True  # until every observer is there
            for library in (name for name in LIBRARIES if name in sys.modules):
                self._observe(library)
            self._is_searching = False
            self.search({})
            yield

    @contextmanager
    def recording_within(
        self, library: str, namespaces: Sequence[Mapping[str, Any]]
    ) -> Iterator[None]:
        """Where the code that will run is known. It starts far sooner."""
        self.is_whole = False
        with self._on():
            self._observe(library)
            for namespace in namespaces:
                self.search(namespace)
            yield

    @contextmanager
    def _on(self) -> Iterator[None]:
        try:
            self.is_on = True
            yield
        finally:
            self.is_on = False
            self.taps.remove_all()

    def search(self, namespace: Mapping[str, Any]) -> None:
        """An observer imports modules itself, and those wait their turn."""
        self._pending.append(namespace)
        if self._is_searching or not self._observers:
            return
        self._is_searching = True
        try:
            while self._pending:
                namespace = self._pending.pop()
                for library, observer in list(self._observers.items()):
                    is_sifted = library == "numpy" and self.is_whole
                    for each in self._users.admitted_by(namespace) if is_sifted else [namespace]:
                        with suppress(Exception):  # of some lazy object, which is no layer
                            observer.search(each)
        finally:
            self._is_searching = False

    def is_wanted(self, module: str) -> bool:
        """Whether the layers of this module are to be recorded."""
        from gradcheck.precise.watch import is_user_code

        namespace = getattr(sys.modules.get(module), "__dict__", {"__name__": module})
        is_framework = module.partition(".")[0] in ("torch", "jax", "scipy")
        return is_user_code(namespace) or (self.frameworks and is_framework)

    def cut_of(self, sighting: "Sighting") -> "Sighting | None":
        """What an earlier recording saw of this layer, if it is to be held constant."""
        return self.cut.get((sighting.module, sighting.attribute))

    def begin_forward(self, sighting: "Sighting") -> None:
        """The program ends here, so that the last step's backward pass is whole."""
        sighting.is_forward = True
        if self.has_enough:
            raise EnoughSteps

    def begin_backward(self, sighting: "Sighting") -> None:
        sighting.has_run = True
        if sighting.is_forward is not False:
            if sighting.passes == self.steps:  # it has no forward to end at
                raise EnoughSteps
            sighting.passes += 1
            if sighting.is_forward:  # it stays None for a layer whose forward is never seen
                sighting.is_forward = False
            self.has_enough |= sighting.passes == self.steps

    def interrupt(self) -> None:
        """End the program from within a callback, which an exception must not leave."""
        from gradcheck.precise.watch import is_user_code

        if self.has_enough or not self.is_on:
            return
        self.has_enough = True
        frames = (frame for frame, _ in traceback.walk_stack(None) if is_user_code(frame.f_globals))
        if threading.current_thread() is threading.main_thread() and (caller := next(frames, None)):
            caller.f_trace = _end  # as soon as the compiled step has returned to it
            sys.settrace(lambda *_: None)
        else:
            _thread.interrupt_main()

    def _imported(self, module: ModuleType) -> None:
        if module.__name__ in LIBRARIES and module.__name__ not in self._observers:
            self._observe(module.__name__)
        self.search(vars(module))

    def _observe(self, library: str) -> None:
        self._observers[library] = import_module(f"{__package__}.{library}").Observer(self)

    def _starts_process(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Libraries run small tools as they are imported, and those hold no layers."""
        frames = (frame for frame, _ in traceback.walk_stack(None))
        self.started_processes |= not any("importlib" in f.f_code.co_filename for f in frames)
        return original(*args, **kwargs)


def _end(*_: Any) -> NoReturn:
    raise EnoughSteps
