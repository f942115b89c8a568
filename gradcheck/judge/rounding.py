"""Whether a mismatch is honest rounding, lost digits or a wrong formula."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from gradcheck.judge.finding import MICROSCOPIC, NEGLIGIBLE, UNRESOLVED, Finding, unjudged
from gradcheck.judge.reading import Reading, claim_of
from gradcheck.judge.surroundings import nearby_slopes, nudge_effects, term_sizes
from gradcheck.layer import Array
from gradcheck.oracle.point import norm
from gradcheck.oracle.richardson import Richardson

BLIND = 0.1  # a comparison that allows this relative error shows nothing
EXACT_ROUNDING = 2.0**-150  # even in mpmath, 1 - s cancels once s is close enough to 1


def agreement(reading: Reading) -> Finding | None:
    """Agreement to within the rounding of the gradient itself."""
    miss, allowed, panel = reading.miss, reading.tolerance, reading.panel
    if not (reading.slope.is_finite and miss <= allowed):
        return None
    if panel.backward_is_opaque():  # then `excuse` could not tell this much from a wrong formula
        allowed += 2 * panel.precision.agreement * reading.output_scale + 12 * reading.slope.error
        if _is_blind(reading, allowed):
            return unjudged(UNRESOLVED)
    error = miss / reading.tolerance * (panel.precision.agreement + reading.rtol)
    return Finding("agrees", error, allowed + 4 * miss, at_tie=bool(reading.slope.split_ties))


def excuse(reading: Reading) -> Finding | None:
    """Agreement to within the rounding of the terms, which may dwarf the gradient.

    If the backward runs in mpmath, its formula must be right before it is granted this.
    """
    panel, precision = reading.panel, reading.panel.precision
    formula_allowed = _formula_agrees(reading)
    if formula_allowed is None and panel.exact_gradients is not None:
        return _approximation(reading)
    relative = precision.agreement if formula_allowed is None else precision.stability
    relative *= max(1, panel.forward_error / precision.epsilon)
    # A backward may reuse the rounded output. That costs it a whole slope only if the slope is too
    # small to change the output's last bit.
    from_output = 0 if panel.narrowing else relative * reading.output_scale
    last_bit = min(
        from_output, precision.epsilon / 2 * reading.output_scale / reading.panel.point.magnitude
    )
    wanted = (reading.unexplained - from_output) / (relative + reading.rtol) - reading.scale
    sizes = (reading.scale + term for term in itertools.chain([0], term_sizes(reading, wanted)))
    granted = _first_to_cover(
        reading,
        (
            (relative + reading.rtol) * size + min(from_output, BLIND * size + last_bit)
            for size in sizes
        ),
        [min(precision.underflow, precision.epsilon) * reading.length],
        _for_a_right_formula(reading) if formula_allowed else [],
        nudge_effects(reading, max(precision.agreement / 4, precision.epsilon), thorough=True),
    )
    if granted is None:
        return None
    allowed = reading.tolerance + granted
    if formula_allowed is None and _is_blind(reading, allowed):
        return unjudged(UNRESOLVED)
    error = reading.excess / max(reading.scale, allowed / (precision.agreement + reading.rtol))
    return Finding("agrees", error, formula_allowed or allowed)


def accusation(reading: Reading) -> Finding:
    """The fault, for a mismatch that has no excuse."""
    panel, precision = reading.panel, reading.panel.precision
    error = reading.excess / reading.scale
    if _is_microscopic(reading):
        return unjudged(MICROSCOPIC)
    if (exact := panel.exact_gradients) is None:
        return Finding("unstable" if panel.formula_is_undefined else "wrong", error)
    formula_agrees = _formula_agrees(reading) is not None
    if formula_agrees and panel.narrowing:
        return Finding("wrong", error, reason=f"the backward rounds through {panel.narrowing}")
    # A formula that loses most of its digits may lose those of mpmath too.
    is_noisy = _noise(reading, exact) > max(
        reading.excess / 1000, 1000 * precision.stability * reading.scale
    )
    if formula_agrees or (is_noisy and not panel.narrowing and not _cancels(reading)):
        return Finding("unstable", error)
    # A clip far out in a tail, or a rounded constant, changes the formula but no result.
    # Only a gradient that cancels to zero may be measured against the other gradients.
    probe = term_sizes if _cancels(reading) else nearby_slopes
    negligible = min(precision.agreement, 1e-4)
    terms = probe(reading, reading.unexplained / negligible)
    granted = _first_to_cover(
        reading,
        (negligible * term for term in terms),
        nudge_effects(reading, min(8 * precision.epsilon, precision.agreement / 2), thorough=False),
    )
    return Finding("wrong", error) if granted is None else unjudged(NEGLIGIBLE)


def _is_microscopic(reading: Reading) -> bool:
    """mpmath's step is too small to wake a solver that has converged, or to leave a guard at 0."""
    if reading.panel.method == Richardson.name:
        return False
    within = min(reading.excess / 20, 1e-9 * reading.scale)
    return Richardson(reading.panel.point).bears_out(reading.direction, reading.claim, within)


def _formula_agrees(reading: Reading) -> float | None:
    """The error allowed to the backward in high precision, if it stays within that."""
    if (exact := reading.panel.exact_gradients) is None:
        return None
    formula = replace(reading, claim=claim_of(exact, reading.direction))
    # Its constants are still rounded, which costs about as much as the native run's rounding.
    allowed = (
        formula.tolerance
        + 4 * _noise(reading, exact)
        + EXACT_ROUNDING * reading.output_scale / reading.panel.point.magnitude
    )
    return allowed if formula.excess <= allowed else None


def _for_a_right_formula(reading: Reading) -> Iterator[float]:
    """Losses that no probe of the forward shows, granted only to a formula known to be right."""
    precision, magnitude = reading.panel.precision, min(reading.panel.point.magnitude, 1e9)
    # Products of large inputs, such as attention scores, cost digits in any backward.
    relative = min(precision.stability * magnitude**2, precision.epsilon**0.4)
    yield relative * max(reading.scale, reading.gradient_scale)
    if _cancels(reading):  # where the forward is flat, the terms that cancel are out of sight
        dy = max(map(norm, reading.panel.point.dy))
        yield math.sqrt(precision.epsilon) * dy * magnitude * reading.length


def _noise(reading: Reading, exact: Mapping[str, Array]) -> float:
    """What rounding did to the backward."""
    errors = {name: reading.gradients[name] - exact[name] for name in reading.direction}
    return claim_of(errors, reading.direction).size


def _cancels(reading: Reading) -> bool:
    """Whether the truth is zero, beside the mismatch."""
    return abs(reading.slope.value) < reading.excess / 1000


def _approximation(reading: Reading) -> Finding | None:
    """A formula that is within the user's `rtol` of the slopes nearby, as in a tail."""
    if not reading.rtol:
        return None
    nearby = nearby_slopes(reading, reading.unexplained / reading.rtol)
    granted = _first_to_cover(reading, (reading.rtol * slope for slope in nearby))
    if granted is None:
        return None
    allowed = reading.tolerance + granted
    return Finding("agrees", reading.rtol * reading.excess / allowed, allowed)


def _is_blind(reading: Reading, allowed: float) -> bool:
    """A gradient of zero is seen well enough if it is tiny beside the other gradients."""
    return allowed > (BLIND + 2 * reading.rtol) * max(reading.scale, reading.gradient_scale) > 0


def _first_to_cover(reading: Reading, *allowances: Iterable[float]) -> float | None:
    """The allowances are costly, and computed only until one suffices."""
    needed = reading.unexplained
    return next((extra for extra in itertools.chain(*allowances) if extra >= needed), None)
