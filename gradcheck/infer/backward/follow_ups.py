"""Parameter gradients that show only in a later method, or in an update at a rate of its own."""

from collections.abc import Iterator
from dataclasses import replace

from gradcheck.infer.backward.fit import Fit, try_fit
from gradcheck.infer.inputs.guess import Given
from gradcheck.layers import names
from gradcheck.layers.binding import Code
from gradcheck.layers.numpy import state
from gradcheck.layers.numpy.methods import methods
from gradcheck.search.literals import numbers_in

MOST_RATES = 6


def completed(fit: Fit, given: Given) -> Fit:
    """A reading with more gradients, if there is one.

    An update may be more than plain descent, so it counts only if it gives the right gradients.
    """
    is_complete = set(fit.probe.held) <= fit.layer.gradients.keys()
    if is_complete or not fit.layer.call.takes("upstream"):
        return fit
    for code in _extended(fit):
        found = try_fit(replace(fit.guess, code=code), given) or fit
        gained = found.layer.gradients.keys() - fit.layer.gradients.keys()
        is_stated = code.follow_up and code.follow_up.name in names.PARAMETER_GRADIENTS
        if gained and (is_stated or gained <= found.right):
            return found
    return fit


def _extended(fit: Fit) -> Iterator[Code]:
    code = fit.guess.code
    for wanted in (names.PARAMETER_GRADIENTS, names.UPDATE):
        yield from (
            replace(code, follow_up=method)
            for method in filter(code.may_call, methods(code.kind, wanted))
        )
    yield from (replace(code, own_rate=rate) for rate in _rates(fit)[:MOST_RATES])


def _rates(fit: Fit) -> list[float]:
    """The small numbers that it holds or that its code uses. One counts only if it fits."""
    code = fit.guess.code
    held = state.walk(fit.probe.centre.holder).values()
    numbers = [*held, *numbers_in(code.backward.function, code.owner)]
    return list(dict.fromkeys(n for n in numbers if type(n) is float and 1e-6 < n < 1))
