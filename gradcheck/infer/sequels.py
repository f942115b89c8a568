"""Parameter gradients that show only in a later method, or in an update at a rate of its own."""

import re
from collections.abc import Iterator
from dataclasses import replace

from gradcheck.adapters import names, state
from gradcheck.adapters.subject import Subject, methods
from gradcheck.infer.fit import Fit, try_fit
from gradcheck.spec import Spec

MOST_RATES = 6


def completed(fit: Fit, spec: Spec) -> Fit:
    """A reading with more gradients, if there is one.

    An update may be more than plain descent, so it counts only if it gives the right gradients.
    """
    is_complete = set(fit.probe.held) <= fit.layer.gradients.keys()
    if is_complete or not fit.layer.wiring.takes("upstream"):
        return fit
    for subject in _extended(fit):
        found = try_fit(replace(fit.guess, subject=subject), spec) or fit
        gained = found.layer.gradients.keys() - fit.layer.gradients.keys()
        is_stated = subject.sequel and subject.sequel.name in names.PARAMETER_GRADIENTS
        if gained and (is_stated or gained <= found.right):
            return found
    return fit


def _extended(fit: Fit) -> Iterator[Subject]:
    subject = fit.guess.subject
    for wanted in (names.PARAMETER_GRADIENTS, names.UPDATE):
        yield from (replace(subject, sequel=method) for method in methods(subject.kind, wanted))
    yield from (replace(subject, own_rate=rate) for rate in _rates(fit)[:MOST_RATES])


def _rates(fit: Fit) -> list[float]:
    """The small numbers that it holds, spells out or takes from its module."""
    subject = fit.guess.subject
    scope = getattr(subject.backward.function, "__globals__", {})
    numbers = [
        *state.walk(fit.probe.centre.holder).values(),
        *map(float, re.findall(r"\b(?:0\.\d+|[\d.]+e-\d+)", subject.source)),
        *map(scope.get, re.findall(r"\w+", subject.source)),
    ]
    return list(dict.fromkeys(n for n in numbers if type(n) is float and 1e-6 < n < 1))
