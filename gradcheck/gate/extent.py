"""How far a known fault extends, so that it can excuse itself and nothing else."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradcheck.discover import Config, Found
from gradcheck.engine.survey import Mark, StoredProbe, Surveyor
from gradcheck.judge.native import gradient_name
from gradcheck.model.dtypes import epsilon, is_inexact
from gradcheck.model.example import Example
from gradcheck.model.running import preserved_state
from gradcheck.prepare import prepare
from gradcheck.report import FAULTS, WORST_FIRST
from gradcheck.runner.tasks import portable
from gradcheck.search.limits import elements

KEPT = 40  # probes of each faulty mode
LARGEST = 1000  # elements in a probe, unless no other shows its fault
ROUNDING_SWAY = 100  # how many times larger rounding may make an error on another machine
SMALLER = 0.99  # of its former size, for an error to have shrunk


class Extent(NamedTuple):
    """Where a layer fails and where it does not, as the baseline holds that."""

    probes: Sequence[StoredProbe]
    numbers: Sequence[float]  # those in its code, at which a fault may begin or end


class Survey(NamedTuple):
    """What a faulty layer does now."""

    revisited: Sequence[StoredProbe | None]  # at each known probe; None where that no longer fits
    edges: Sequence[float]  # the numbers that are new in its code, and bound a fault
    extent: Extent


def survey(
    found: Found,
    *,
    config: Config,
    seed: int,
    budget: int,
    known: Extent | None,
    case: Example | None,
) -> Survey:
    """The task of a worker. `case` is the audit's counterexample, which a survey might miss."""
    with preserved_state():
        problems = prepare(config.complete(found.spec)[0])
        surveyors = {str(problem.mode): Surveyor(problem) for problem in problems}
        # An example from before the layer had modes goes to the first.
        homes = {"": next(iter(surveyors.values())), **surveyors}

        def revisit(example: Example | None) -> StoredProbe | None:
            return (
                homes[example.mode].revisit(example) if example and example.mode in homes else None
            )

        revisited = [revisit(probe.example) for probe in (known.probes if known else ())]
        by_mode = [_worth_storing([*each.explore(seed, budget)]) for each in surveyors.values()]
        probes = [*filter(None, [revisit(case)]), *itertools.chain(*by_mode)]
        numbers = sorted({float(n) for each in surveyors.values() for n in each.builder.literals})
        new = [number for number in numbers if known and number not in known.numbers]
        starts = _simplest([*filter(None, revisited)])
        edges = [n for n in new if any(homes[e.mode].has_edge(e, n) for e in starts)]
    extent = Extent(tuple(map(_portable, probes)), tuple(numbers))
    return Survey([probe and _portable(probe) for probe in revisited], edges, extent)


def second_faults(before: Sequence[StoredProbe], now: Survey) -> Iterator[str]:
    """Each way in which the layer fails where, or as, it did not."""
    known = set()
    for old, new in zip(before, now.revisited):
        mode = (new or old).example.mode
        known |= {(mode, name, verdict) for _, name, verdict in old.faults}
    # Where a formula is barely wrong, it may look like mere rounding.
    known |= {(mode, name, "unstable") for mode, name, verdict in known if verdict == "wrong"}
    faults = {
        fault for probe in (*now.revisited, *now.extent.probes) if probe for fault in probe.faults
    }
    for mode, name, verdict in sorted(faults - known):
        where = f" in {mode} mode" if mode else ""
        yield f"{gradient_name(name)} now has the verdict {verdict}{where}, beside the known fault"
    for _, name, old_mark, new_mark in _pairs(before, now):
        if _is_graver(new_mark, old_mark):
            change = f"from {old_mark.verdict} to {new_mark.verdict}"
            yield f"at a stored input, {gradient_name(name)} went {change}"
    if any(probe.faults for probe in before) and not any(p and p.faults for p in now.revisited):
        yield "it no longer fails at the stored inputs, but at this one"
    if now.edges and not has_receded(before, now):  # or it is the known fault, made narrower
        yield f"a fault begins or ends at {now.edges[0]:g}, a number that is new in its code"


def growths(before: Sequence[StoredProbe], now: Survey) -> Iterator[str]:
    """Each gradient that was at fault at a stored input, and is further off there."""
    for example, name, old, new in _pairs(before, now):
        if old.verdict not in FAULTS or new.verdict != old.verdict:
            continue
        if old.checksums:
            has_grown = _has_changed(old, new, example) and new.error >= SMALLER * old.error
        else:
            has_grown = new.error > ROUNDING_SWAY * old.error > 0
        if has_grown:
            times = new.error / old.error if old.error else math.inf
            how = (
                f"{times:.3g} times as far off" if math.isfinite(times) else "wrong in another way"
            )
            yield f"at a stored input, {gradient_name(name)} has changed and is {how}"


def losses(before: Sequence[StoredProbe], now: Survey) -> Iterator[str]:
    """Each gradient that is judged at clearly fewer of the stored inputs."""
    fitting = [(old, new) for old, new in zip(before, now.revisited) if new]
    for name in dict.fromkeys(name for old, _ in fitting for name in old.marks):
        still = [name in new.marks for old, new in fitting if name in old.marks]
        if sum(still) < 0.75 * len(still):
            yield f"{gradient_name(name)} is judged at {sum(still)} of {len(still)} stored inputs"


def has_receded(before: Sequence[StoredProbe], now: Survey) -> bool:
    """Whether a formula that was wrong at a stored input is right there now, or nearer."""
    return any(
        old.verdict not in ("pass", "unstable")
        and (new.verdict == "pass" or _has_changed(old, new, example))
        for example, _, old, new in _pairs(before, now)
    )


def _pairs(before: Sequence[StoredProbe], now: Survey) -> Iterator[tuple[Example, str, Mark, Mark]]:
    for old, new in zip(before, now.revisited):
        for name, mark in new.marks.items() if new else ():
            if name in old.marks:
                yield old.example, name, old.marks[name], mark


def _is_graver(new: Mark, old: Mark) -> bool:
    """An example on the edge of `unstable` falls to either side, by machine."""
    if (old.verdict, new.verdict) == ("pass", "unstable"):
        return new.error > ROUNDING_SWAY * old.error
    if new.verdict == "error":  # the mildest in rank, yet it leaves no gradient at all
        return old.verdict != "error"
    return WORST_FIRST.index(new.verdict) < WORST_FIRST.index(old.verdict)


def _has_changed(old: Mark, new: Mark, example: Example) -> bool:
    arrays = [x for x in (*example.inputs.values(), *example.dy) if isinstance(x, np.ndarray)]
    rounding = max(
        (epsilon(x.dtype) for x in arrays if is_inexact(x)), default=epsilon(np.dtype(float))
    )
    pairs = zip(old.checksums, new.checksums)
    return not all(math.isclose(a, b, rel_tol=rounding**0.5) for a, b in pairs)


def _worth_storing(probes: Sequence[StoredProbe]) -> list[StoredProbe]:
    """The first few, and one more for any fault that those lack. A mode that passes needs none."""
    if not any(probe.faults for probe in probes):
        return []
    kept = [probe for probe in probes if probe.marks and elements(probe.example) <= LARGEST][:KEPT]
    for probe in sorted(probes, key=lambda probe: elements(probe.example)):
        if probe.faults.difference(*(each.faults for each in kept)):
            kept.append(probe)
    return kept


def _simplest(probes: Sequence[StoredProbe]) -> list[Example]:
    """In each mode, the smallest example that passes and the smallest that fails."""
    judged = (probe for probe in probes if probe.marks and elements(probe.example) <= LARGEST)
    by_size = sorted(judged, key=lambda probe: -elements(probe.example))
    return [*{(p.example.mode, bool(p.faults)): p.example for p in by_size}.values()]


def _portable(probe: StoredProbe) -> StoredProbe:
    return replace(probe, example=portable(probe.example))
