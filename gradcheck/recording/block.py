"""Recording a block of the user's own code."""

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from types import FrameType

from gradcheck.discover import load_config
from gradcheck.model.spec import Spec
from gradcheck.recording.findings import used
from gradcheck.recording.recorder import Recorder

__tracebackhide__ = True


def record(*, frameworks: bool = False) -> AbstractContextManager[list[Spec]]:
    """Give a list, which gets a Spec for each hand-written gradient that the block has used.

    It is filled when the block ends, even by an exception. With `frameworks`, the rules that
    torch and JAX write for themselves are recorded too.
    """
    return _recording(Recorder(None, frameworks, load_config(Path.cwd()).pairs), sys._getframe(1))


@contextmanager
def _recording(recorder: Recorder, caller: FrameType) -> Iterator[list[Spec]]:
    specs: list[Spec] = []
    try:
        with recorder.recording():
            recorder.search(caller.f_globals)
            recorder.search({**caller.f_locals, "__name__": caller.f_globals.get("__name__")})
            yield specs
    finally:
        specs += [layer.found.spec for layer in used(recorder)]
