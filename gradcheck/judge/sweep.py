"""The directions along which one example is judged, the cheapest first."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gradcheck.judge import directions
from gradcheck.judge.finding import Finding
from gradcheck.judge.kinks import along_kinks
from gradcheck.judge.rules import along, clear_agreement, non_finite, screen_agreement
from gradcheck.judge.systematic import has_coarse_rounding, systematic_errors
from gradcheck.model import tolerances
from gradcheck.model.layer import Array
from gradcheck.model.vectors import Direction, dot, seeds, signed
from gradcheck.oracle.oracle import Oracle
from gradcheck.oracle.slope import Claim, claim_of

ZERO_WEIGHT = 40  # a gradient of zero moves 2**40 times as far as the others, so any slope shows


def sweep(oracle: Oracle, names: Sequence[str], rtol: float) -> Iterator[Finding]:
    """All inputs at once; then those in doubt one by one; then along kinks; then off bounds."""
    point = oracle.point
    gradients = {name: point.gradients[name] for name in names}
    seed_of = seeds(point.values, point.example.seed)
    probes, claims = _probes(oracle, names)
    if not all(math.isfinite(claim.size + claim.value) for claim in claims.values()):
        yield _non_finite(oracle, gradients)
        return

    if has_coarse_rounding(oracle):
        yield from systematic_errors(oracle, probes, rtol)

    def judge(direction: Direction, **known: bool) -> Finding:
        finding = along(oracle, rtol, direction, claim_of(gradients, direction), **known)
        shares = {name: dot(gradients[name], part) for name, part in direction.items()}
        return replace(finding, direction=direction, shares=shares)

    doubtful = {name: claim for name, claim in claims.items() if claim.size or probes[name].any()}
    findings = []
    for batch in _batches(doubtful):
        is_mixed = len({bool(claim.size) for claim in batch.values()}) > 1
        agreement = screen_agreement if is_mixed else clear_agreement
        if batch.keys() <= doubtful.keys() and (
            finding := _together(oracle, rtol, probes, batch, agreement)
        ):
            findings.append(finding)
            doubtful = {name: claim for name, claim in doubtful.items() if name not in batch}
            yield finding
    for name in doubtful:
        findings.append(judge({name: probes[name]}))
        yield findings[-1]

    # A tie across inputs shows only when both move.
    tied = [finding for finding in findings if finding.at_kink or finding.at_tie]
    if len(tied) > 1 or any(finding.at_kink for finding in tied):
        moved = [name for finding in tied for name in finding.direction]
        yield from along_kinks(point, moved, partial(judge, at_kink=True))
    for name in names:
        if (step := directions.inward(point, name, seed_of[name])) is not None:
            yield judge({name: step}, inward=True)


def is_clear(oracle: Oracle, names: Sequence[str]) -> bool:
    """Whether the screen agrees with all these gradients at its first look, with no tie."""
    probes, claims = _probes(oracle, names)
    if not all(0 < claim.size < math.inf for claim in claims.values()):
        return False
    finding = _together(oracle, 0, probes, claims, screen_agreement)
    on_bounds = any(not probe.all() for probe in probes.values())
    return finding is not None and not (finding.at_tie or on_bounds)


def _probes(oracle: Oracle, names: Sequence[str]) -> tuple[dict[str, Array], dict[str, Claim]]:
    point = oracle.point
    seed_of = seeds(point.values, point.example.seed)
    probes = {k: directions.probing(point, k, point.gradients[k], seed_of[k]) for k in names}
    return probes, {k: claim_of(point.gradients, {k: probe}) for k, probe in probes.items()}


def _batches(claims: Mapping[str, Claim]) -> list[dict[str, Claim]]:
    """Inputs that one direction can judge together. A zero gradient has no size to scale by.

    One that is tiny beside the others has often lost digits, and would spoil their agreement.
    """
    largest = max((claim.size for claim in claims.values()), default=0)
    sizeable = {
        name: claim
        for name, claim in claims.items()
        if claim.size > largest * tolerances.NEGLIGIBLE
    }
    zero = {name: claim for name, claim in claims.items() if not claim.size}
    first = [sizeable | zero] if sizeable and zero else []
    return [batch for batch in (*first, sizeable, zero) if len(batch) > 1]


def _together(
    oracle: Oracle,
    rtol: float,
    probes: Direction,
    batch: Mapping[str, Claim],
    agreement: Callable[..., Finding | None],
) -> Finding | None:
    """Judge several inputs at once, each scaled by a power of two so that none hides."""
    exponents = {name: math.frexp(claim.size)[1] for name, claim in batch.items()}
    least = min((e for name, e in exponents.items() if batch[name].size), default=None)
    weights = {
        name: 2.0 ** (0 if least is None else least - e if batch[name].size else ZERO_WEIGHT)
        for name, e in exponents.items()
    }
    direction = {name: probes[name] * weight for name, weight in weights.items()}
    shares = {name: batch[name].value * weight for name, weight in weights.items()}
    size = math.hypot(*(batch[name].size * weight for name, weight in weights.items()))
    finding = agreement(oracle, rtol, direction, Claim(sum(shares.values()), size))
    agrees = finding and finding.verdict == "pass"
    return replace(finding, direction=direction, shares=shares) if finding and agrees else None


def _non_finite(oracle: Oracle, gradients: Mapping[str, Array]) -> Finding:
    point, direction, on_bound = oracle.point, {}, False
    for name, gradient in gradients.items():
        # A gradient that is merely about to overflow makes the sum do so.
        if (broken := ~np.isfinite(gradient * 4 * gradient.size)).any():
            part = directions.valid(point, name, broken * signed(broken.shape, 0))
            if (step := directions.inward(point, name, 0)) is not None and (step * broken).any():
                part, on_bound = part + step * broken, True
            direction[name] = part
    return replace(non_finite(oracle, direction, on_bound), direction=direction)
