"""The standard streams, which may be closed or full."""

import os
import sys
from typing import IO, Any


def reopen_closed() -> None:
    """Or the next pipe that is made takes the free number, and a worker writes over it."""
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        try:
            os.fstat(descriptor)
        except OSError:
            nowhere = os.open(os.devnull, os.O_RDWR)  # gets the lowest free number: this one
            os.set_inheritable(nowhere, True)
            setattr(sys, name, open(nowhere, "w" if descriptor else "r", encoding="utf-8"))  # noqa: SIM115


def abandon(stream: IO[Any]) -> None:
    """Discard what a stream holds and is given, or it would fail again as Python exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def complain(message: str) -> None:
    """Print an error if that can be done. The exit code tells of it either way."""
    try:
        print(f"Error: {message}", file=sys.stderr, flush=True)
    except OSError:
        abandon(sys.stderr)
