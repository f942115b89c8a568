"""gradcheck-baseline.json. A version of the format, once written, must be read for good."""

import json
import math
import os
import shutil
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from gradcheck.errors import UsageError
from gradcheck.model.codec import (
    decode_example,
    dumps,
    encode_example,
    expect,
    finite,
    one_of,
    record,
)
from gradcheck.model.example import Example
from gradcheck.report import STRONGEST_FIRST, WORST_FIRST, Verdict

FORMAT = "gradcheck-baseline"
VERSION = 1
REMEDY = "Restore it from version control, or delete it and run with --update."


@dataclass(frozen=True)
class Entry:
    """What the baseline holds for one layer."""

    file: str  # from the baseline's folder; empty for a module outside it
    verdict: Verdict
    method: str
    error: float | None
    sensitivity: float | None
    cases: tuple[Example, ...] = ()  # every input at which it ever failed
    right: tuple[str, ...] = ()  # in a faulty layer, the inputs whose gradients were right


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


def write(path: Path, baseline: Baseline) -> None:
    """Replace the file in one step, so that a kill at any moment leaves it whole."""
    layers = {name: _encode(baseline[name]) for name in sorted(baseline)}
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


def _encode(entry: Entry) -> dict[str, Any]:
    return {
        "file": entry.file,
        "verdict": entry.verdict,
        "method": entry.method,
        "error": finite(entry.error),
        "sensitivity": finite(entry.sensitivity),
        **({"right": list(entry.right)} if entry.right else {}),
        "cases": [encode_example(case) for case in entry.cases],
    }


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
    return {name: _entry(name, data) for name, data in expect(layers, dict, "layers").items()}


def _entry(name: str, data: Any) -> Entry:
    try:
        keys = ("file", "verdict", "method", "error", "sensitivity", "cases")
        fields = record(data, "the entry", keys, ("right",))
        return Entry(
            expect(fields["file"], str, "file"),
            one_of(fields["verdict"], WORST_FIRST),
            one_of(fields["method"], STRONGEST_FIRST),
            _figure(fields["error"], "error"),
            _figure(fields["sensitivity"], "sensitivity"),
            tuple(map(decode_example, expect(fields["cases"], list, "cases"))),
            tuple(
                expect(name, str, "a name")
                for name in expect(fields.get("right", []), list, "right")
            ),
        )
    except (ValueError, OverflowError) as error:
        raise ValueError(f"under {name!r}, {error}") from None


def _figure(value: Any, what: str) -> float | None:
    if value is not None and not (type(value) in (int, float) and 0 <= value < math.inf):
        raise ValueError(f"{what} is {value!r}, not a finite number from zero up")
    return None if value is None else float(value)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A careless merge leaves a layer twice, and the parser would silently keep the last."""
    for key, count in Counter(key for key, _ in pairs).items():
        if count > 1:
            raise ValueError(f"the key {key!r} appears twice")
    return dict(pairs)
