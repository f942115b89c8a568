"""A call of `check`, as both drop-ins make it."""

import sys
import warnings
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from gradcheck.api import check
from gradcheck.judge.finding import Aside
from gradcheck.model.tolerances import BLIND
from gradcheck.report import GradientError, Report

EMPTY = {Aside.EMPTY_INPUTS, Aside.EMPTY_OUTPUT}


def failure_of(
    function: Callable[..., Any],
    inputs: Mapping[str, Any],
    derivatives: Collection[str],
    framework: str,
    name: str,
) -> Report | None:
    """None on a pass, and with a warning where the Jacobian has no entries to be wrong."""
    try:
        passed = check(
            lambda *values: function(*values),  # no names, parameters or rules of its own
            inputs=inputs,
            derivatives=derivatives,
            framework=framework,
            name=name,
            screen="always",
        )
    except GradientError as failure:
        report = replace(failure.report, location="")
    else:
        # The caller sees no report, so a pass that saw little must say so. At 1 all slopes are 0.
        if BLIND < (seen := passed.sensitivity or 0) < 1:
            _warn(f"{name} passes, but an error below {seen:.0%} would not have been seen")
        return None
    reasons = report.set_aside_for
    if report.verdict == "inconclusive" and reasons and EMPTY.issuperset(reasons):
        warn(report)
        return None
    return report


def warn(report: Report) -> None:
    _warn(f"{report.name} was not checked: {report.reason}")


def _warn(message: str) -> None:
    """At the user's line."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def name_of(function: Any) -> str:
    function = getattr(function, "func", function)  # a functools.partial
    owner = getattr(function, "__self__", None)  # Function.apply is bound to its class
    named = owner if isinstance(owner, type) else function
    return str(getattr(named, "__name__", type(named).__name__))
