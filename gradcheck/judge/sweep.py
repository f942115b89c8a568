"""The directions along which one example is judged, the cheapest first."""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from gradcheck.judge import directions
from gradcheck.judge.comparison import Comparison
from gradcheck.judge.finding import Finding
from gradcheck.judge.kinks import along_kinks
from gradcheck.judge.reading import claim_of
from gradcheck.oracle.point import Claim, Direction


class Result(NamedTuple):
    direction: Direction
    shares: Mapping[str, float]  # of each gradient in the slope claimed
    finding: Finding


def sweep(comparison: Comparison) -> Iterator[Result]:
    """All inputs at once; then those in doubt one by one; then along kinks; then off bounds."""
    point, gradients = comparison.panel.point, comparison.gradients
    seeds = directions.seeds(gradients, point.example.seed)
    probes = {
        name: directions.probing(point, name, g, seeds[name]) for name, g in gradients.items()
    }
    claims = {name: claim_of(gradients, {name: probe}) for name, probe in probes.items()}
    if not all(math.isfinite(claim.size + claim.value) for claim in claims.values()):
        yield _non_finite(comparison)
        return
    doubtful = {name: claim for name, claim in claims.items() if claim.size or probes[name].any()}
    results = []
    for batch in _batches(doubtful):
        if result := _together(comparison, probes, batch):
            results.append(result)
            doubtful = {name: claim for name, claim in doubtful.items() if name not in batch}
            yield result
    for name, claim in doubtful.items():
        direction = {name: probes[name]}
        results.append(Result(direction, {name: claim.value}, comparison.along(direction, claim)))
        yield results[-1]
    # A tie across inputs shows only when both move.
    tied = [result for result in results if result.finding.is_kink or result.finding.at_tie]
    if len(tied) > 1 or any(result.finding.is_kink for result in tied):
        names = [name for result in tied for name in result.direction]
        yield from (_result(comparison, *found) for found in along_kinks(comparison, names))
    for name in gradients:
        if (step := directions.inward(point, name, seeds[name])) is not None:
            yield _result(comparison, {name: step}, comparison.along({name: step}, inward=True))


def _batches(claims: Mapping[str, Claim]) -> list[dict[str, Claim]]:
    """Inputs that one direction can judge together. A zero gradient has no size to scale by."""
    largest = max((claim.size for claim in claims.values()), default=0)
    sizeable = {name: claim for name, claim in claims.items() if claim.size > largest * 2**-100}
    zero = {name: claim for name, claim in claims.items() if not claim.size}
    return [batch for batch in (sizeable, zero) if len(batch) > 1]


def _together(
    comparison: Comparison, probes: Direction, batch: Mapping[str, Claim]
) -> Result | None:
    """Each input's part is scaled by a power of two, so that none hides behind another."""
    exponents = {name: math.frexp(claim.size)[1] for name, claim in batch.items()}
    weights = {name: 2.0 ** (min(exponents.values()) - e) for name, e in exponents.items()}
    direction = {name: probes[name] * weight for name, weight in weights.items()}
    shares = {name: batch[name].value * weight for name, weight in weights.items()}
    size = math.hypot(*(batch[name].size * weight for name, weight in weights.items()))
    finding = comparison.clear_agreement(direction, Claim(sum(shares.values()), size))
    return Result(direction, shares, finding) if finding and finding.outcome == "agrees" else None


def _non_finite(comparison: Comparison) -> Result:
    point, direction, on_bound = comparison.panel.point, {}, False
    for name, gradient in comparison.gradients.items():
        # A gradient that is merely about to overflow makes the sum do so.
        if (broken := ~np.isfinite(gradient * 4 * gradient.size)).any():
            part = directions.valid(point, name, broken * directions.signed(broken.shape, 0))
            if (step := directions.inward(point, name, 0)) is not None and (step * broken).any():
                part, on_bound = part + step * broken, True
            direction[name] = part
    return Result(direction, {}, comparison.non_finite(direction, on_bound))


def _result(comparison: Comparison, direction: Direction, finding: Finding) -> Result:
    shares = {k: claim_of(comparison.gradients, {k: part}).value for k, part in direction.items()}
    return Result(direction, shares, finding)
