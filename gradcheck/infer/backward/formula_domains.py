"""Where a formula runs, and yet is not meant to be used. The report names what is left."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from gradcheck.infer.backward.fit import Fit, try_fit
from gradcheck.infer.inputs.domains import UNGUARDED
from gradcheck.infer.inputs.guess import Given
from gradcheck.layers import names
from gradcheck.layers.numpy.code import of_object
from gradcheck.model import running
from gradcheck.model.declarations import Floats

OUTWARDS = np.arange(0.25, 64, 0.25)
FLOOR, FADED = 1e-10, 1e-4  # of a derivative's peak


def within_its_use(fit: Fit, given: Given) -> Fit:
    """The fit on the part of a guessed domain that the code is written for."""
    guess = fit.guess
    for name in guess.code.variables[:1]:
        x = guess.values[name]
        if guess.slots[name].origin != "guess" or not isinstance(x, Floats) or len(x.dims) != 1:
            break
        low, high = (
            _start_of_floor(fit, name, side) or _end_of_range(fit, side) if end is None else end
            for side, end in ((-1, x.min), (1, x.max))
        )
        if (low, high) != (x.min, x.max):
            return try_fit(guess.having({name: replace(x, min=low, max=high)}), given) or fit
    return fit


def _start_of_floor(fit: Fit, name: str, side: int) -> float | None:
    """Where the derivative has faded away, if a clip then holds it a hair off zero."""
    with suppress(Exception), np.errstate(all="ignore"):
        (output,), pullback = running.run(fit.layer, fit.probe.values | {name: side * OUTWARDS}, 0)
        sizes = np.abs(pullback([np.ones_like(output)])[name])
        if 0 < sizes[-1] == sizes[-2] < FLOOR * sizes.max():
            return float(side * OUTWARDS[sizes > FADED * sizes.max()][-1])
    return None


def _end_of_range(fit: Fit, side: int) -> float | None:
    """An inverse takes only what its object's own function gives, which may have one sign."""
    code = fit.guess.code
    if code.forward.name in names.INVERSE and (main := of_object(code.owner)):
        with suppress(Exception), np.errstate(all="ignore"):
            reals = np.concatenate([sign * 2.0 ** np.arange(-20, 21) for sign in (-1, 1)])
            values = main.forward.call(fit.probe.centre.holder, {main.forward.required[0]: reals})
            if not (side * values > 0).any() and (side * values < 0).any():
                return -side * UNGUARDED
    return None
