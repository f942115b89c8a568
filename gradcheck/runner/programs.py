"""Running a program in a process of its own, and then a job on the layers that it used."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.connection import Listener
from pathlib import Path
from typing import Any, TypeVar

from gradcheck.errors import UsageError
from gradcheck.recording import findings
from gradcheck.recording.program import Ending
from gradcheck.recording.recorder import Recorder
from gradcheck.report.results import PROGRAM, Run
from gradcheck.runner import launch
from gradcheck.runner.audits import Plan
from gradcheck.runner.parcels import handed_over

T = TypeVar("T")
# The package is found where this process found it, and -P keeps the working folder off the path.
START = (
    "import sys; sys.path.append({home!r}); from gradcheck.runner.launch import main; "
    "sys.path.pop(); main()"
)


@dataclass(frozen=True)
class Program:
    words: tuple[str, ...]  # the script or the module, and then its arguments
    is_module: bool = False
    steps: int | None = None
    frameworks: bool = False

    @property
    def spelled(self) -> list[str]:
        """As `gradcheck run` takes it."""
        steps = ["--steps", str(self.steps)] * bool(self.steps)
        return [*steps, *["--frameworks"] * self.frameworks, *["-m"] * self.is_module, *self.words]


@dataclass(frozen=True)
class Aftermath:
    """What a recording adds to the run of its layers."""

    notes: list[str]
    errors: dict[str, str]
    is_interrupted: bool

    def added_to(self, run: Run) -> Run:
        return replace(
            run,
            errors={**self.errors, **run.errors},
            notes=[*self.notes, *run.notes],
            interrupted=run.interrupted or self.is_interrupted,
        )


def after_program(
    program: Program,
    plan: Plan,
    job: Callable[[Plan], T],
    environment: Mapping[str, str],
    **options: Any,
) -> tuple[T, Aftermath]:
    """`job` gets the plan with the recorded layers. `options` are for `subprocess.Popen`."""
    key, answer = os.urandom(32), Future[Any]()
    with Listener(authkey=key) as listener:
        task = partial(_in_program, replace(plan, targets=program.spelled), job)
        thread = threading.Thread(target=_converse, args=(listener, task, answer), daemon=True)
        thread.start()
        settings = {**vars(program), "words": (), "address": listener.address, "key": key.hex()}
        settings["pairs"] = plan.config.pairs
        start = START.format(home=str(Path(__file__).parents[2]))
        command = [sys.executable, "-P", "-c", start, *program.words]
        environment = {**environment, launch.SETTINGS: json.dumps(settings)}
        with (
            subprocess.Popen(command, env=environment, **options) as child,
            _passing_signals(child),
        ):
            code = child.wait()
        thread.join(1)
    if not answer.done():
        if code in (-signal.SIGINT, -signal.SIGTERM):
            raise KeyboardInterrupt
        how = f"with status {code}" if code >= 0 else f"of signal {-code}"
        raise UsageError(
            f"The program's process ended {how}, so nothing could be audited. "
            "End it sooner with --steps, or let it end without os._exit."
        )
    if isinstance(result := answer.result(), UsageError):
        raise result
    return result  # type: ignore[no-any-return]


def _converse(listener: Listener, task: Any, answer: Future[Any]) -> None:
    with suppress(OSError, EOFError), listener.accept() as child:
        child.send(task)
        answer.set_result(child.recv())


def _in_program(
    plan: Plan, job: Callable[[Plan], T], recorder: Recorder, ending: Ending
) -> tuple[T, Aftermath]:
    sources, parcels, errors = handed_over(findings.used(recorder))
    errors |= {PROGRAM: ending.failure} if ending.failure else {}
    aftermath = Aftermath(findings.gaps(recorder), errors, ending.is_interrupted)
    return job(replace(plan, recorded=sources, parcels=parcels)), aftermath


@contextmanager
def _passing_signals(child: subprocess.Popen[bytes]) -> Iterator[None]:
    """A terminal sends its Ctrl-C to the program too, so that one is not passed on."""

    def pass_on(number: int, frame: Any) -> None:
        if number != signal.SIGINT:
            child.terminate()
        elif not _is_in_foreground():
            child.send_signal(number)

    names = ("SIGINT", "SIGTERM", "SIGHUP")
    with ExitStack() as stack:
        for number in (getattr(signal, name) for name in names if hasattr(signal, name)):
            is_main = threading.current_thread() is threading.main_thread()
            if is_main and signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, pass_on))
        yield


def _is_in_foreground() -> bool:
    if sys.platform == "win32":
        return True
    return any(os.isatty(fd) and _owns(fd) for fd in (0, 1, 2))


def _owns(terminal: int) -> bool:
    with suppress(OSError):
        return os.tcgetpgrp(terminal) == os.getpgrp()
    return False
