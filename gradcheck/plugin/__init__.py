"""The pytest plugin. Every pytest run loads this file, so it imports nothing until it is used."""

import argparse
import sys
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gradcheck")
    group.addoption(
        "--gradcheck", action="store_true", help="Audit every layer found in the collected files."
    )
    group.addoption(
        "--gradcheck-seed",
        type=_at_least(0),
        metavar="N",
        help="Seed of each audit that sets none. Default: 0.",
    )
    group.addoption(
        "--gradcheck-max-examples",
        type=_at_least(1),
        metavar="N",
        help="Budget of each audit that sets none. Default: 100.",
    )
    group.addoption(
        "--gradcheck-order",
        type=int,
        choices=(1, 2),
        metavar="N",
        help="With 2, also check the gradient of each collected backward that has one.",
    )
    group.addoption(
        "--gradcheck-jvp",
        action="store_true",
        default=None,
        help="Also check forward mode, where a collected layer has one.",
    )


def pytest_configure(config: pytest.Config) -> None:
    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    options = config.getoption("gradcheck_seed"), config.getoption("gradcheck_max_examples")
    if options != (None, None):
        from gradcheck.api import defaults

        cleanup.enter_context(defaults.set_to(*options))
    # pytest-benchmark is installed with gradcheck, and makes this folder in every run.
    if not (storage := Path(".benchmarks").absolute()).exists():
        cleanup.callback(_remove_if_empty, storage)


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    """Ordinary tests that pass must not read as layers that pass."""
    reports = (report for reports in terminalreporter.stats.values() for report in reports)
    calls = (report for report in reports if getattr(report, "when", "") == "call")
    properties = [dict(getattr(call, "user_properties", ())) for call in calls]
    unchecked = Counter(n for each in properties for n in each.get("unchecked", "").splitlines())
    for note, count in unchecked.items():
        terminalreporter.write_line(f"gradcheck: {count} x {note}")
    if not config.getoption("gradcheck") or config.getoption("collectonly"):
        return
    from gradcheck.plugin.items import passed_over

    for note in passed_over(config):
        terminalreporter.write_line(f"gradcheck: {note}")
    if not any("verdict" in each for each in properties):
        terminalreporter.write_line("gradcheck: no layer was audited in this run.", yellow=True)


@pytest.hookimpl(wrapper=True)
def pytest_collect_file(
    file_path: Path, parent: pytest.Collector
) -> Generator[None, list[pytest.Collector], list[pytest.Collector]]:
    collectors = yield
    if file_path.suffix != ".py" or not parent.config.getoption("gradcheck"):
        return collectors
    from gradcheck.plugin.items import with_layers

    return with_layers(collectors, file_path, parent)


def pytest_pycollect_makeitem(
    collector: pytest.Module | pytest.Class, name: str, obj: object
) -> pytest.Item | None:
    if "gradcheck.model.spec" not in sys.modules:  # then no Spec exists
        return None
    from gradcheck.plugin.items import item_for

    return item_for(collector, name, obj)


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return whole_number
