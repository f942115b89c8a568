"""How far a known fault extends, so that it can excuse itself and nothing else."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gradcheck.discover import Config, Found
from gradcheck.engine.survey import Mark, Probe, Surveyor
from gradcheck.judge.native import gradient_name
from gradcheck.model.dtypes import epsilon, is_inexact
from gradcheck.model.example import Example
from gradcheck.model.running import preserved_state
from gradcheck.prepare import prepare
from gradcheck.report import FAULTS
from gradcheck.report.values import relative
from gradcheck.runner.tasks import portable
from gradcheck.search.limits import elements

KEPT = 40  # probes of each faulty mode
LARGEST = 1000  # elements in a probe, unless no other shows its fault
ROUNDING_SWAY = 100  # how many times larger rounding may make an error on another machine
SMALLER = 0.99  # of its former size, for an error to have shrunk


class Survey(NamedTuple):
    """What a faulty layer does now."""

    revisited: Sequence[Probe | None]  # at each stored example; None where that no longer fits
    explored: Sequence[Probe]  # at new examples: those that are worth storing


def survey(
    found: Found, *, config: Config, seed: int, budget: int, stored: Sequence[Example]
) -> Survey:
    """The task of a worker."""
    with preserved_state():
        problems = prepare(config.complete(found.spec)[0])
        surveyors = {str(problem.mode): Surveyor(problem) for problem in problems}
        # An example from before the layer had modes goes to the first.
        homes = {"": next(iter(surveyors.values())), **surveyors}
        revisited = [homes[e.mode].revisit(e) if e.mode in homes else None for e in stored]
        by_mode = [_worth_storing([*each.explore(seed, budget)]) for each in surveyors.values()]
    explored = [_portable(probe) for probes in by_mode for probe in probes]
    return Survey([probe and _portable(probe) for probe in revisited], explored)


def second_faults(before: Sequence[Probe], now: Survey) -> Iterator[str]:
    """Each way in which the layer fails where, or as, it did not."""
    known = set()
    for old, new in zip(before, now.revisited):
        mode = (new or old).example.mode
        known |= {(mode, name, verdict) for _, name, verdict in old.faults}
    # Where a formula is barely wrong, it may look like mere rounding.
    known |= {(mode, name, "unstable") for mode, name, verdict in known if verdict == "wrong"}
    faults = {fault for probe in (*now.revisited, *now.explored) if probe for fault in probe.faults}
    for mode, name, verdict in sorted(faults - known):
        where = f" in {mode} mode" if mode else ""
        yield f"{gradient_name(name)} now has the verdict {verdict}{where}, beside the known fault"
    for _, name, old_mark, new_mark in _pairs(before, now):
        if old_mark.verdict == "pass" and _is_clear_fault(new_mark, old_mark):
            yield f"{gradient_name(name)} now fails at an input where it passed"
    if any(probe.faults for probe in before) and not any(p and p.faults for p in now.revisited):
        yield "it no longer fails at the stored inputs, but at this one"


def growths(before: Sequence[Probe], now: Survey) -> Iterator[str]:
    """Each gradient that was at fault at a stored input, and is further off there."""
    for example, name, old, new in _pairs(before, now):
        if old.verdict not in FAULTS or new.verdict not in FAULTS:
            continue
        if old.checksums and new.checksums:
            has_grown = _has_changed(old, new, example) and new.error > SMALLER * old.error
        else:
            has_grown = new.error > ROUNDING_SWAY * old.error > 0
        if has_grown:
            yield (
                f"{gradient_name(name)} has changed at a stored input, and is off by "
                f"{relative(new.error)} there, against {relative(old.error)} before"
            )


def losses(before: Sequence[Probe], now: Survey) -> Iterator[str]:
    """Each gradient that is judged at clearly fewer of the stored inputs."""
    fitting = [(old, new) for old, new in zip(before, now.revisited) if new]
    for name in dict.fromkeys(name for old, _ in fitting for name in old.marks):
        still = [name in new.marks for old, new in fitting if name in old.marks]
        if sum(still) < 0.75 * len(still):
            yield f"{gradient_name(name)} is judged at {sum(still)} of {len(still)} stored inputs"


def has_receded(before: Sequence[Probe], now: Survey) -> bool:
    """Whether a formula that was wrong at a stored input is right there now, or nearer."""
    return any(
        old.verdict != "unstable"
        and old.verdict in FAULTS
        and (new.verdict == "pass" or _has_changed(old, new, example))
        for example, _, old, new in _pairs(before, now)
    )


def _pairs(before: Sequence[Probe], now: Survey) -> Iterator[tuple[Example, str, Mark, Mark]]:
    for old, new in zip(before, now.revisited):
        for name, mark in new.marks.items() if new else ():
            if name in old.marks:
                yield old.example, name, old.marks[name], mark


def _is_clear_fault(mark: Mark, passed: Mark) -> bool:
    """An example on the edge of `unstable` falls to either side, by machine."""
    if mark.verdict == "unstable":
        return mark.error > ROUNDING_SWAY * passed.error
    return mark.verdict in FAULTS


def _has_changed(old: Mark, new: Mark, example: Example) -> bool:
    arrays = [x for x in (*example.inputs.values(), *example.dy) if isinstance(x, np.ndarray)]
    rounding = max(
        (epsilon(x.dtype) for x in arrays if is_inexact(x)), default=epsilon(np.dtype(float))
    )
    pairs = zip(old.checksums, new.checksums)
    return not all(math.isclose(a, b, rel_tol=rounding**0.5) for a, b in pairs)


def _worth_storing(probes: Sequence[Probe]) -> list[Probe]:
    """The first few, and one more for any fault that those lack. A mode that passes needs none."""
    if not any(probe.faults for probe in probes):
        return []
    kept = [probe for probe in probes if probe.marks and elements(probe.example) <= LARGEST][:KEPT]
    for probe in sorted(probes, key=lambda probe: elements(probe.example)):
        if probe.faults.difference(*(each.faults for each in kept)):
            kept.append(probe)
    return kept


def _portable(probe: Probe) -> Probe:
    return replace(probe, example=portable(probe.example))
