"""Why a formula's derivative may disagree with its function, and still be right."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from gradcheck.infer.backward.differencing import takes_differences
from gradcheck.infer.backward.fit import Fit, try_fit
from gradcheck.infer.backward.search import Candidate
from gradcheck.infer.inputs.guess import Given, Guess, Signs, Slot, runs
from gradcheck.infer.omissions import Doubt
from gradcheck.layers import names
from gradcheck.layers.binding import Code
from gradcheck.layers.numpy.code import further_pairs, of_object
from gradcheck.layers.numpy.formulas import function_spellings
from gradcheck.layers.signature import Method
from gradcheck.model import running
from gradcheck.model.declarations import Floats, PositiveDefinite
from gradcheck.model.structures import Binary
from gradcheck.model.vectors import signed

STEP = 1e-4  # of a second difference
ALLOWANCE = 1e-4


def formula_obstacle(found: Candidate, given: Given) -> Doubt | None:
    fit = found.fit
    code = fit.guess.code
    if not code.variables:
        return None
    if fit.agrees:
        is_rough = not given.is_tolerant and takes_differences(fit)
        reason = f"{code.backward.name} takes finite differences, so say how exact it is to be"
        return Doubt(reason, "rtol=1e-6") if is_rough else None
    if fit.misshapen and any(slot.origin == "guess" for slot in _arrays(fit.guess)):
        return Doubt(f"no guess at its inputs gave {code.backward.name} the shape of a derivative")
    for what, narrower in _narrower(found.tied):
        if runs(narrower) and (other := try_fit(narrower, given)) and other.agrees:
            return Doubt(f"it is right only for {what}; declare that, if it is meant")
    if (function := _function_behind(code)) and _is_second_derivative(fit, function):
        return Doubt(
            f"{code.backward.name} fits {function.name}, but is judged against "
            f"{code.forward.name}, which does not; correct that first"
        )
    return None


def _arrays(guess: Guess) -> Iterator[Slot]:
    return (guess.slot(name) for name in guess.named("data", "constant"))


def _narrower(guess: Guess) -> Iterator[tuple[str, Guess]]:
    """The guess with a structure that one of its constants may be counted on to have."""
    for name in guess.named("constant"):
        x = guess.flat[name]
        if type(x) is not Floats or guess.slot(name).origin != "guess":
            continue
        if len(x.dims) == 2:
            yield f"symmetric {name}", guess.having({name: PositiveDefinite(x.dims)})
        elif x.dims and (name in names.TARGET or name in names.SAMPLES):
            yield f"labels of 0 and 1 in {name}", guess.having({name: Binary(x.dims)})
            yield f"labels of -1 and 1 in {name}", guess.having({name: Signs(x.dims)})


def _function_behind(code: Code) -> Method | None:
    """What the forward is itself the derivative of."""
    if code.owner is not None:
        pairs = filter(None, [of_object(code.owner), *further_pairs(code.owner)])
        return next((pair.forward for pair in pairs if pair.backward == code.forward), None)
    scope = getattr(code.forward.function, "__globals__", {})
    found = (scope.get(name) for name in function_spellings(code.forward.name))
    return next((Method.of(function) for function in found if callable(function)), None)


def _is_second_derivative(fit: Fit, function: Method) -> bool:
    """By native differences, which only ever withhold an accusation."""
    guess, values = fit.guess, fit.probe.values
    name, holder = guess.code.variables[0], fit.probe.centre.holder
    renamed = dict(zip(guess.code.forward.required, function.required))

    def total(x: Any) -> float:
        arguments = fit.probe.centre.arguments | {name: x}
        return float(
            np.sum(function.call(holder, {renamed.get(k, k): v for k, v in arguments.items()}))
        )

    with suppress(Exception):
        x, (u,) = values[name], fit.dy
        v = signed(x.shape, 1) / 2
        corners = [(a * b, total(x + STEP * (a * u + b * v))) for a in (1, -1) for b in (1, -1)]
        bend = sum(sign * value for sign, value in corners) / (4 * STEP**2)
        terms = running.run(fit.layer, values, 0)[1]([u.copy()])[name] * v
        return bool(abs(terms.sum() - bend) < ALLOWANCE * np.abs(terms).sum())
    return False
