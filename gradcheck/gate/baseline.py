"""gradcheck-baseline.json. A version of the format, once written, must be read for good."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import filelock

from gradcheck.errors import UsageError
from gradcheck.gate.entries import Entry, decode, encode
from gradcheck.model.codec import dumps, expect, record

FORMAT = "gradcheck-baseline"
VERSION = 2
REMEDY = "Restore it from version control, or delete it and run with --update."
PATIENCE = 60  # seconds to wait for another update, which holds the lock only while it writes

Baseline: TypeAlias = Mapping[str, Entry]


def read(path: Path) -> Baseline:
    try:
        document = json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
        return _parse(document, path)
    except UsageError:
        raise
    except FileNotFoundError:
        raise UsageError(f"There is no {path}. Write it with --update, and commit it.") from None
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}.") from None
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is cut short or is not JSON: {error}. {REMEDY}") from None
    except ValueError as error:
        raise UsageError(f"{path} is damaged: {error}. {REMEDY}") from None


def read_if_any(path: Path) -> Baseline:
    return read(path) if path.exists() else {}


def update(path: Path, change: Callable[[Baseline], Baseline]) -> Baseline:
    """Read, change and write the file while no other update can."""
    lock = path.resolve().with_name(f".{path.resolve().name}.lock")
    try:
        # A soft lock leaves no file in the project, and works on any file system.
        with filelock.SoftFileLock(lock, timeout=PATIENCE):
            write(path, changed := change(read_if_any(path)))
    except filelock.Timeout:
        raise UsageError(
            f"{path} was not written, as it is locked. If no update is running, delete {lock}."
        ) from None
    return changed


def write(path: Path, baseline: Baseline) -> None:
    """Replace the file in one step, so that a kill at any moment leaves it whole."""
    layers = {name: encode(baseline[name]) for name in sorted(baseline)}
    content = dumps({"format": FORMAT, "version": VERSION, "layers": layers}) + "\n"
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with draft.open("w", encoding="ascii", newline="\n") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}. It is as it was.") from None
    finally:
        if draft.exists():
            draft.unlink()


def _parse(document: Any, path: Path) -> Baseline:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise UsageError(f'{path} is no baseline: it lacks "format": "{FORMAT}". {REMEDY}')
    if (version := expect(document.get("version"), int, "version")) > VERSION:
        raise UsageError(
            f"{path} has format version {version}, which is newer than the version {VERSION} "
            "that this gradcheck reads. Upgrade gradcheck."
        )
    if version < 1:
        raise ValueError(f"there is no format version {version}")
    layers = record(document, "the file", ("format", "version", "layers"))["layers"]
    return {k: _entry(k, data, version) for k, data in expect(layers, dict, "layers").items()}


def _entry(name: str, data: Any, version: int) -> Entry:
    try:
        return decode(data, version)
    except (ValueError, OverflowError) as error:
        raise ValueError(f"under {name!r}, {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A careless merge leaves a layer twice, and the parser would silently keep the last."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} appears twice")
    return dict(pairs)
