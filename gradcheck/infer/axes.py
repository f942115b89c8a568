"""Which axes must be equally long, found by changing some and seeing what still runs.

A guess starts with all of its axes equal, which nearly any layer accepts.
"""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from gradcheck.infer.fit import Fit, try_fit
from gradcheck.infer.guess import Guess, axes_of, with_terms
from gradcheck.infer.probe import runs
from gradcheck.layer import Size
from gradcheck.spec import Spec

Group = tuple[str, ...]

MOST_TRIALS = 800
LETTERS = "n m k p q r s t u v c d e f g h i j".split()


def untied(tied: Fit, spec: Spec) -> Guess:
    """The same guess, with one name for each set of axes that go together, and unequal sizes."""
    guess = tied.guess
    groups = _groups(tied, spec)
    terms = {axis: str(size) for axis, size in guess.sizes.items() if _is_ours(axis)}
    sizes = {axis: size for axis, size in guess.sizes.items() if not _is_ours(axis)}
    bounds = dict(guess.bounds)
    for group in groups:
        name = _name(group, guess, {*sizes, *guess.slots})
        size = guess.sizes[group[0]]
        is_even = _is_ours(group[0]) and not runs(_sized(guess, group, size + 1))
        terms |= {axis: f"2*{name}" if is_even else name for axis in group}
        sizes[name] = size // 2 if is_even else size
        if _is_kernel(group):
            bounds[name] = (1, 3)
    rename = lambda term: re.sub(r"\b_\w+", lambda axis: terms[axis[0]], term)  # noqa: E731
    values = with_terms(dict(guess.values), rename)
    return _unequal(replace(guess, values=values, sizes=sizes, bounds=bounds))


def bounds(guess: Guess, variants: list[Guess], spec: Spec) -> dict[str, Size]:
    """The lengths to draw: long enough for every option, and short where loops make them dear."""
    rank = max((len(getattr(value, "dims", ())) for value in guess.flat.values()), default=0)
    found: dict[str, Size] = {}
    for axis, size in guess.sizes.items():
        least = size
        while least > 1 and all(runs(g.resized({axis: least - 1})) for g in [guess, *variants]):
            least -= 1
        is_small = rank > 2 or len(guess.sizes) > 3
        found[axis] = (least, least + (3 if rank > 3 else 4) if is_small else None)
    return found | dict(guess.bounds) | dict(spec.sizes)


def _groups(tied: Fit, spec: Spec) -> list[Group]:
    guess = tied.guess
    flowing = [axis for name in guess.named("data") for axis in axes_of(guess.flat[name])]
    movable = [axis for axis in guess.sizes if not isinstance(spec.sizes.get(axis), int)]
    left = sorted(movable, key=lambda axis: axis not in flowing)
    groups = []
    # An image may only be able to grow, so those that can also shrink are settled first.
    for can_move in (_can_grow_and_shrink, _can_grow):
        for group in itertools.islice(_subsets(left), MOST_TRIALS):
            if set(group) <= set(left) and can_move(guess, group):
                group += _silent_partner(tied, group, [a for a in left if a not in flowing], spec)
                groups.append(group)
                left[:] = [axis for axis in left if axis not in group]
    return sorted(groups, key=lambda group: min(map(list(guess.sizes).index, group)))


def _subsets(left: list[str]) -> Iterator[Group]:
    """The smallest first, of a list that shrinks meanwhile. The whole comes early, as it is likely."""
    for count in range(1, len(left) + 1):
        yield from [tuple(left)] * (count == 6 and len(left) > 8)
        for group in itertools.combinations(list(left), count):
            if set(group) <= set(left):
                yield group


def _silent_partner(tied: Fit, group: Group, others: list[str], spec: Spec) -> Group:
    """A constructor may be told a length that only the backward uses."""
    if not (others := [axis for axis in others if axis not in group]):
        return ()

    def holds_up(axes: Group) -> bool:
        grown = _grown(tied.guess, axes)
        found = try_fit(grown, spec) if runs(grown) else None
        return found is not None and found.score[:2] >= tied.score[:2]

    partners = [axis for axis in others if _can_grow(tied.guess, (*group, axis))]
    if not partners or holds_up(group):
        return ()
    return next(((axis,) for axis in partners if holds_up((*group, axis))), ())


def _can_grow_and_shrink(guess: Guess, group: Group) -> bool:
    size = guess.sizes[group[0]]
    shrunk = (_sized(guess, group, smaller) for smaller in {size - 1, size // 2})
    return _can_grow(guess, group) and any(map(runs, shrunk))


def _can_grow(guess: Guess, group: Group) -> bool:
    return len({guess.sizes[axis] for axis in group}) == 1 and runs(_grown(guess, group))


def _grown(guess: Guess, group: Group) -> Guess:
    return _sized(guess, group, guess.sizes[group[0]] * 3 // 2)


def _sized(guess: Guess, group: Group, size: int) -> Guess:
    return guess.resized(dict.fromkeys(group, size))


def _unequal(guess: Guess) -> Guess:
    for axis, size in list(guess.sizes.items()):
        taken = {length for other, length in guess.sizes.items() if other != axis}
        if size in taken and axis not in guess.bounds:
            trials = (guess.resized({axis: n}) for n in (3, 5, 6, 7, 2, 9) if n not in taken)
            guess = next(filter(runs, trials), guess)
    return guess


def _name(group: Group, guess: Guess, taken: set[str]) -> str:
    if given := [axis for axis in group if not _is_ours(axis)]:
        return given[0]
    flowing = [axes_of(guess.flat[name]) for name in guess.named("data", "state", "target")]
    is_batch = any(len(axes) > 1 and axes[0] in group for axes in flowing)
    is_batch &= set(group) <= {axis for axes in flowing for axis in axes}
    numbered = (f"n{i}" for i in itertools.count())
    return next(
        n for n in itertools.chain(["batch"] * is_batch, LETTERS, numbered) if n not in taken
    )


def _is_ours(axis: str) -> bool:
    return axis.startswith("_")


def _is_kernel(group: Group) -> bool:
    return all(axis.startswith("_k") for axis in group)
