"""The process of a recorded program. It runs the program, and then the job that it is sent."""

import json
import os
import signal
import sys
import time
import warnings
from contextlib import suppress
from multiprocessing.connection import Client
from types import ModuleType
from typing import Any

from gradcheck.errors import UsageError
from gradcheck.recording import program
from gradcheck.recording.recorder import Recorder

SETTINGS = "GRADCHECK_PROGRAM"  # in the environment, since the arguments are the program's
ECHO = 0.5  # seconds within which a second SIGINT is the first, passed on by our parent


def main() -> None:
    settings = json.loads(os.environ.pop(SETTINGS))
    folder, pid, path = os.getcwd(), os.getpid(), list(sys.path)
    _hear_each_interrupt_once()
    recorder = Recorder(settings["steps"], settings["frameworks"], settings["pairs"])
    answer: Any = None
    try:
        ending = program.run(sys.argv[1:], settings["is_module"], recorder)
    except UsageError as error:
        answer = error
    if os.getpid() != pid:  # the program forked, and this is its child
        return
    _take_back(folder, path)
    with Client(settings["address"], authkey=bytes.fromhex(settings["key"])) as parent:
        job = parent.recv()
        try:
            answer = answer or job(recorder, ending)
        except UsageError as error:
            answer = error
        parent.send(answer)


def _hear_each_interrupt_once() -> None:
    last = -ECHO

    def interrupt(number: int, frame: Any) -> None:
        nonlocal last
        before, last = last, time.monotonic()
        if last - before > ECHO:
            raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, interrupt)


def _take_back(folder: str, path: list[str]) -> None:
    """Undo what the program may have done to the process, as far as our own work needs."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()
    os.chdir(folder)
    sys.path[:] = dict.fromkeys(path + sys.path)  # its `rich.py` must not stand in for ours
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    warnings.simplefilter("ignore")
    # A spawned worker would run the script again, if it knew of one.
    main = ModuleType("__main__")
    vars(main).update(
        {
            k: v
            for k, v in vars(sys.modules["__main__"]).items()
            if k not in ("__file__", "__spec__")
        }
    )
    main.__spec__ = None
    sys.modules["__main__"] = main
