"""Keeping a failure as a standalone test, which replays it from concrete arrays."""

import os
import sys
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

from gradcheck.api import replay
from gradcheck.discover import Further, Source, find, load_config, modules
from gradcheck.errors import UsageError
from gradcheck.model.codec import decode_example
from gradcheck.model.paths import relative
from gradcheck.render import testcase
from gradcheck.report import Report

__tracebackhide__ = True  # pytest shows the user's call, and none of these frames


def save_test(report: Report, layer: object, folder: str | os.PathLike[str] = "tests") -> Path:
    """Write a test that fails as `report` did until the layer is fixed, and return its path.

    `layer` is a target such as "layers.py:dense", or the Spec, class or function that a module
    holds. No file is ever overwritten.
    """
    target = layer if isinstance(layer, str) else _target_holding(layer)
    sources = modules(target)
    if not sources or not sources[0].attribute:
        raise UsageError(f"{target!r} names no single layer. Write it as in 'layers.py:dense'.")
    return save_in(Path(folder), report, sources[0])


def save_in(folder: Path, report: Report, source: Source) -> Path:
    if report.counterexample is None:
        raise UsageError(f"The report on {report.name} has no failing input to save.")
    target = target_of(source, folder)
    name = testcase.identifier(f"{source.label}_{source.attribute}")
    return write_test(
        folder, name, testcase.render(report, report.counterexample, name, replay_saved, target)
    )


def write_test(folder: Path, name: str, content: str) -> Path:
    """Under a name that no other file has."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        path = next(p for p in _paths(folder, name) if not p.exists() or _holds(p, content))
        path.write_text(content, encoding="utf-8")
    except OSError as error:
        raise UsageError(f"No test can be written in {folder}: {error.strerror}.") from None
    return path


def replay_saved(target: str, example: Any, test_file: str) -> Report:
    """What a saved test calls. Saved tests outlive versions, so this signature is fixed."""
    folder = Path(test_file).resolve().parent
    is_path = target.rpartition(":")[0].endswith(".py")
    (source,) = modules(str(folder / target) if is_path else target)
    layers, stored = find(load_config(folder).spelling(source)), decode_example(example)
    if len(layers) != 1:
        raise UsageError(f"{target} is no longer one layer. Correct the target in this test.")
    spec, _ = Further.of(stored).added_to(load_config(folder).apply(layers[0].spec))
    return replay(spec, stored)


def target_of(source: Source, start: Path) -> str:
    """The target that names one layer, from the folder `start`."""
    if "site-packages" in source.path.parts:
        return f"{source.module}:{source.attribute}"
    return f"{Path(relative(source.path, start.resolve())).as_posix()}:{source.attribute}"


def _target_holding(layer: object) -> str:
    # A module joins sys.modules again once it has loaded, so the one that made `layer` is first.
    for module in list(sys.modules.values()):
        names = getattr(module, "__dict__", {})
        name = next((name for name, value in names.items() if value is layer), None)
        if name and str(names.get("__file__")).endswith(".py"):
            return f"{names['__file__']}:{name}"
    raise UsageError(
        "No module holds this layer, so a test could not import it. "
        "Assign its Spec to a name at the top level of a file, and pass that."
    )


def _paths(folder: Path, name: str) -> Iterator[Path]:
    yield folder / f"test_{name}.py"
    yield from (folder / f"test_{name}_{number}.py" for number in count(2))


def _holds(path: Path, content: str) -> bool:
    return path.read_text(encoding="utf-8", errors="replace") == content
