"""Layers as pytest items."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

from gradcheck.api import audit
from gradcheck.discover import Config, Source, load_config, modules, search, shows_layer
from gradcheck.discover.loading import load
from gradcheck.discover.sources import SKIPPED_FILES
from gradcheck.errors import UsageError
from gradcheck.model.paths import relative
from gradcheck.model.spec import Spec
from gradcheck.render import summary
from gradcheck.report import GradientError, Report, text
from gradcheck.report.results import NO_LAYER, NOT_SEARCHED

ParameterSet = type(pytest.param())
SETTINGS = pytest.StashKey[Config]()
PASSED_OVER = pytest.StashKey[dict[str, str]]()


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
        words = ["pytest", f"{relative(self.path)}::{self.nodeid.partition('::')[2]}"]
        words += ["--gradcheck"] * isinstance(self.parent, LayerModule)
        for option in ("--gradcheck-seed", "--gradcheck-max-examples", "--gradcheck-order"):
            if (value := self.config.getoption(option)) is not None:
                words.append(f"{option}={value}")
        return shlex.join(
            words + ["--gradcheck-jvp"] * bool(self.config.getoption("gradcheck_jvp"))
        )


class LayerModule(pytest.Module):
    """The layers that discovery finds in one file, under --gradcheck."""

    def __init__(self, *, source: Source, is_test_file: bool, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._source, self._is_test_file = source, is_test_file

    def collect(self) -> Iterator[pytest.Item | pytest.Collector]:
        try:
            layers, unpaired = search(self._source)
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
        for report in (report for report in unpaired if not _settings(self).excludes(report.name)):
            name = report.name.removeprefix(f"{self._source.label}:")
            item = LayerItem.from_parent(self, name=name, callobj=_raising(GradientError(report)))
            yield _waivable(item, report.name)
        if self.session.isinitpath(self.path) and not self._is_test_file:
            yield from (test for test in super().collect() if not isinstance(test, LayerItem))


def with_layers(
    collectors: list[pytest.Collector], path: Path, parent: pytest.Collector
) -> list[pytest.Collector]:
    """The collectors of a file, and one more for its layers."""
    (source,) = map(_settings(parent).spelling, modules(str(path)))
    if _settings(parent).excludes(source):
        return collectors
    is_test_file = any(map(path.match, parent.config.getini("python_files")))
    if not (is_test_file or parent.session.isinitpath(path)):
        has_layer = shows_layer(source)
        if path.name in SKIPPED_FILES or not has_layer:
            why = NOT_SEARCHED if has_layer else NO_LAYER
            parent.config.stash.setdefault(PASSED_OVER, {})[relative(path)] = why
            return collectors
    layers = LayerModule.from_parent(parent, path=path, source=source, is_test_file=is_test_file)
    # pytest imports any file named on the command line its own way, which fewer packages survive.
    kept = [other for other in collectors if is_test_file or type(other) is not pytest.Module]
    return [*kept, layers]


def passed_over(config: pytest.Config) -> Iterator[str]:
    """Notes on the files that --gradcheck did not import."""
    return summary.passed_over(config.stash.get(PASSED_OVER, {}))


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
        completed, notes = settings.complete(spec)
        if notes:
            item.user_properties.append(("unchecked", "\n".join(notes)))
        try:
            _record(item, audit(completed))
        except GradientError as error:
            _record(item, error.report)
            raise

    item = LayerItem.from_parent(parent, name=name, callobj=test)
    return _waivable(item, spec.name or name)


def _waivable(item: LayerItem, name: str) -> LayerItem:
    if waiver := _settings(item).waiver(name):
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


def _raising(error: Exception) -> Callable[[], None]:
    def test() -> None:
        raise error

    return test


def _settings(node: pytest.Collector | pytest.Item) -> Config:
    config = node.config
    if SETTINGS not in config.stash:
        try:
            asked = config.getoption("gradcheck_order"), config.getoption("gradcheck_jvp")
            config.stash[SETTINGS] = load_config(config.rootpath).asking(*asked)
        except UsageError as error:
            raise pytest.Collector.CollectError(str(error)) from None
    return config.stash[SETTINGS]
