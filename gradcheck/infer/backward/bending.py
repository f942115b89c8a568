"""Options that bend a gradient on purpose, such as weight decay or clipping in a backward.

They are told by behaviour: the forward ignores them, and what they do is not linear in dy.
"""

from contextlib import suppress

import numpy as np

from gradcheck.infer.backward.fit import Fit, rebound, try_fit
from gradcheck.infer.inputs.forms import neutral
from gradcheck.infer.inputs.guess import OMIT, Given, Guess, Slot, runs
from gradcheck.infer.inputs.options import value_of
from gradcheck.infer.omissions import Caveats, Doubt
from gradcheck.layers import names
from gradcheck.model import running
from gradcheck.model.layer import Array
from gradcheck.model.vectors import joined

LARGE = 2.0**30  # a dy that any clipping acts on
OFF = (0.0, 1e30)


def unbent(fit: Fit, given: Given, caveats: Caveats) -> Fit:
    """The fit with each such option switched off, and noted in `caveats`."""
    for slot in fit.guess.slots.values():
        current, off = value_of(slot, fit.guess), neutral(slot.name.rpartition(".")[2])
        is_off = current in off if isinstance(current, int | float) else False
        on = (slot.default if slot.default is not OMIT else 0.5) if is_off else current
        if (
            slot.origin != "guess"
            or type(on) not in (int, float)
            or not on
            or slot.role != "option"
        ):
            continue
        with_it = fit.guess.having({slot.name: on})
        for value in (current,) if is_off else OFF:
            without = fit.guess.having({slot.name: value})
            if not (runs(with_it) and runs(without)):
                continue
            if fit.probe.is_changed_by(with_it if is_off else without):
                break
            if bends(fit, with_it, without):
                fit = fit if is_off else try_fit(without, given) or fit
                caveats.notes.append(
                    f"Checked with {slot.name}={value:g}, so as not to bend the gradient."
                )
                break
            if is_off and not _is_idle(fit, with_it, slot):
                caveats.doubts.append(Doubt(f"it is right only with {slot.name}={value:g}"))
            elif is_off:
                fit = try_fit(with_it, given) or fit
    return fit


def bends(fit: Fit, with_it: Guess, without: Guess) -> bool:
    """Whether the two differ by something that does not scale with dy."""
    with suppress(Exception):
        on, off = ([_gradients(fit, guess, k) for k in (1, LARGE)] for guess in (with_it, without))
        is_whole = np.count_nonzero(off[0]) >= np.count_nonzero(on[0]) / 2  # not clipped to zero
        effects = on[0] - off[0], (on[1] - off[1]) / LARGE
        return bool(is_whole) and not np.allclose(
            *effects, rtol=1e-3, atol=1e-14 * np.abs(off[0]).max()
        )
    return False


def _is_idle(fit: Fit, with_it: Guess, slot: Slot) -> bool:
    """Whether the option does nothing to the backward. Truncation may only show on longer data."""
    with suppress(Exception):
        is_same = np.array_equal(_gradients(fit, with_it, 1), _gradients(fit, fit.guess, 1))
        return is_same and slot.name not in names.TRUNCATION
    return False


def _gradients(fit: Fit, guess: Guess, scale: float) -> Array:
    layer = rebound(fit.layer.binding, guess).layer()
    parameters = {name: fit.probe.values[name] for name in fit.layer.held}
    _, pullback = running.run(layer, guess.sample() | parameters, 0)
    return joined([g for g in pullback([scale * dy for dy in fit.dy]).values() if g is not None])
