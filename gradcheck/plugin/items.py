"""Layers as pytest items."""

import os
import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from gradcheck.api import audit
from gradcheck.discover import Config, Source, find, load_config, modules
from gradcheck.discover.loading import load
from gradcheck.discover.sources import SKIPPED_FILES
from gradcheck.errors import UsageError
from gradcheck.model.spec import Spec
from gradcheck.report import GradientError, Report, text

ParameterSet = type(pytest.param())
SETTINGS = pytest.StashKey[Config]()


class LayerItem(pytest.Function):
    """A Function, so that marks and autouse fixtures work on it as on any test."""

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:  # type: ignore[override]
        error = excinfo.value
        if isinstance(error, GradientError):
            replay = text.Row("replay", [self._replay_command()], is_command=True)
            return text.describe(error.report, [replay])
        return str(error) if isinstance(error, UsageError) else super().repr_failure(excinfo)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name

    def _replay_command(self) -> str:
        words = ["pytest", f"{os.path.relpath(self.path)}::{self.nodeid.partition('::')[2]}"]
        words += ["--gradcheck"] * isinstance(self.parent, LayerModule)
        for option in ("--gradcheck-seed", "--gradcheck-max-examples"):
            if (value := self.config.getoption(option)) is not None:
                words.append(f"{option}={value}")
        return shlex.join(words)


class LayerModule(pytest.Module):
    """The layers that discovery finds in one file, under --gradcheck."""

    def __init__(self, *, source: Source, is_test_file: bool, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._source, self._is_test_file = source, is_test_file

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        try:
            layers = find(self._source)
        except UsageError as error:
            # As an error of collection it would stop every other test.
            self.obj = ModuleType(self._source.module)
            if not self._is_test_file:
                yield LayerItem.from_parent(self, name="import", callobj=_raising(error))
            return
        self.obj = load(self._source)
        variables = vars(self.obj).values() if self._is_test_file else ()
        # A test file has had its Specs collected. Discovery gives renamed copies of them.
        collected = {_identity(spec) for spec in variables if isinstance(spec, Spec)}
        for found in layers:
            if _identity(found.spec) not in collected and not _settings(self).excludes(found.name):
                yield _item(self, found.name.removeprefix(f"{self._source.label}:"), found.spec)
        if self.session.isinitpath(self.path) and not self._is_test_file:
            yield from (test for test in super().collect() if not isinstance(test, LayerItem))


def with_layers(
    collectors: list[pytest.Collector], path: Path, parent: pytest.Collector
) -> list[pytest.Collector]:
    """The collectors of a file, and one more for its layers."""
    (source,) = modules(str(path))
    is_skipped = path.name in SKIPPED_FILES and not parent.session.isinitpath(path)
    if is_skipped or _settings(parent).excludes(source):
        return collectors
    is_test_file = any(map(path.match, parent.config.getini("python_files")))
    layers = LayerModule.from_parent(parent, path=path, source=source, is_test_file=is_test_file)
    # pytest imports any file named on the command line its own way, which fewer packages survive.
    kept = [other for other in collectors if is_test_file or type(other) is not pytest.Module]
    return [*kept, layers]


def item_for(collector: pytest.Collector, name: str, value: Any) -> pytest.Item | None:
    """The test for a Spec in a test file, which `pytest.param` may have marked."""
    marks: Any = ()
    if isinstance(value, ParameterSet) and len(value.values) == 1:
        (value,), marks = value.values, value.marks
    if not isinstance(value, Spec) or name.startswith("_"):
        return None
    (source,) = modules(str(collector.path))
    item = _item(collector, name, replace(value, name=f"{source.label}:{value.name or name}"))
    for mark in marks:
        item.add_marker(mark)
    return item


def _item(parent: pytest.Collector, name: str, spec: Spec) -> LayerItem:
    settings = _settings(parent)

    def test() -> None:
        __tracebackhide__ = True
        try:
            _record(item, audit(settings.apply(spec)))
        except GradientError as error:
            _record(item, error.report)
            raise

    item = LayerItem.from_parent(parent, name=name, callobj=test)
    if waiver := settings.waiver(spec.name or name):
        item.add_marker(
            pytest.mark.xfail(reason=f"waived: {waiver}", raises=GradientError, strict=False)
        )
    return item


def _identity(spec: Spec) -> tuple[int, ...]:
    return tuple(id(value) for field, value in vars(spec).items() if field != "name")


def _record(item: pytest.Item, report: Report) -> None:
    """For --junitxml. As strings, since only built-in types cross to pytest-xdist."""
    for field in ("verdict", "method", "error", "sensitivity"):
        item.user_properties.append((field, str(getattr(report, field))))


def _raising(error: UsageError) -> Callable[[], None]:
    def test() -> None:
        raise error

    return test


def _settings(node: pytest.Collector) -> Config:
    config = node.config
    if SETTINGS not in config.stash:
        try:
            config.stash[SETTINGS] = load_config(config.rootpath)
        except UsageError as error:
            raise pytest.Collector.CollectError(str(error)) from None
    return config.stash[SETTINGS]
