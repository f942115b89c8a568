"""Which axes must be equally long, found by changing some and seeing what still runs.

A guess starts with all of its axes equal, which nearly any layer accepts.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

from gradcheck.infer.inputs.forms import lengths_in
from gradcheck.infer.inputs.guess import OUR_AXIS, Guess, Lengths, axes_of, runs, same, with_terms
from gradcheck.model.dims import Size
from gradcheck.search.literals import numbers_in

Group = tuple[str, ...]
Check = Callable[[Guess], bool]

SMALL_BLOCK = 16  # every axis gets past this, and past the code's own block sizes
MOST_TRIALS = 400
LETTERS = ["n", "m", "k", "p", "q", "r", "s", "t", "u", "v", "c", "d", "e", "f", "g", "h", "i", "j"]


def untied(guess: Guess, holds_up: Check = runs) -> Guess:
    """The same guess, with one name for each set of axes that go together, and unequal sizes."""
    if guess.is_at_a_point:
        made = guess.sample()
        return guess.fixing({n: made[n] for n, v in guess.values.items() if isinstance(v, Lengths)})
    groups = _groups(guess, holds_up)
    terms = {axis: str(size) for axis, size in guess.sizes.items() if _is_ours(axis)}
    sizes = {axis: size for axis, size in guess.sizes.items() if not _is_ours(axis)}
    bounds = dict(guess.bounds)
    for group in groups:
        name = _name(group, guess, {*sizes, *guess.slots})
        size = guess.sizes[group[0]]
        is_even = _is_ours(group[0]) and not runs(_sized(guess, group, size + 1))
        terms |= dict.fromkeys(group, f"2*{name}" if is_even else name)
        sizes[name] = size // 2 if is_even else size
        if _is_kernel(group):
            bounds[name] = (1, 3)
    values = with_terms(dict(guess.values), lambda t: OUR_AXIS.sub(lambda m: terms[m[0]], t))
    return _unequal(replace(guess, values=values, sizes=sizes, bounds=bounds))


def bounds(guess: Guess, variants: list[Guess], is_dear: bool = False) -> dict[str, Size]:
    """The lengths to draw: long enough for every option, and short where loops make them dear."""
    rank = max((len(getattr(value, "dims", ())) for value in guess.flat.values()), default=0)
    found: dict[str, Size] = {}
    literals = numbers_in(guess.code.forward.function, guess.code.backward.function)
    blocks = [int(n) + 2 for n in (SMALL_BLOCK, *literals) if n == int(n) and n <= 256]
    stated = axes_of([v for name, v in guess.values.items() if guess.slots[name].origin == "spec"])
    for axis in [axis for axis in guess.sizes if axis not in stated]:
        least = guess.sizes[axis]
        while least > 1 and all(runs(g.resized({axis: least - 1})) for g in [guess, *variants]):
            least -= 1
        is_small = is_dear or rank > 2 or len(guess.sizes) > 3
        found[axis] = (least, max(least + 4, *blocks) if is_small else None)
    return found | dict(guess.bounds)


def _groups(guess: Guess, holds_up: Check) -> list[Group]:
    flowing = [axis for name in guess.named("data") for axis in axes_of(guess.flat[name])]
    movable = [axis for axis in guess.sizes if not isinstance(guess.bounds.get(axis), int)]
    silent = [axis for axis in movable if axis not in flowing and _is_silent(guess, axis)]
    left = sorted((a for a in movable if a not in silent), key=lambda axis: axis not in flowing)
    groups = []
    # An image may only be able to grow, so those that can also shrink are settled first.
    for can_move in (_can_grow_and_shrink, _can_grow):
        for group in itertools.islice(_subsets(left), MOST_TRIALS):
            if can_move(guess, group):
                group += _silent_partners(guess, group, silent, holds_up)
                groups.append(group)
                left[:] = [axis for axis in left if axis not in group]
                silent = [axis for axis in silent if axis not in group]
    for axis, limit in itertools.product(list(left), list(silent)):  # as a longest sequence is
        if axis in left and limit in silent and _can_grow(guess, (axis, limit)):
            groups.append((axis, limit))
            left.remove(axis)
            silent.remove(limit)
    if left and _can_grow(guess, tuple(left)):  # too many to have tried every subset
        groups.append(tuple(left))
    groups += [(axis,) for axis in silent]
    return sorted(groups, key=lambda group: min(map(list(guess.sizes).index, group)))


def _subsets(left: list[str]) -> Iterator[Group]:
    """The smallest first, of a list that shrinks meanwhile."""
    for count in range(1, len(left) + 1):
        groups = itertools.combinations(list(left), count)
        yield from (group for group in groups if set(group) <= set(left))


def _silent_partners(guess: Guess, group: Group, silent: list[str], holds_up: Check) -> Group:
    """A layer may be told a length that its forward ignores, and its backward relies on."""
    if not silent:
        return ()
    choices = (each for count in range(3) for each in itertools.combinations(silent, count))
    return next((each for each in choices if holds_up(_grown(guess, group + each))), ())


def _is_silent(guess: Guess, axis: str) -> bool:
    """Whether the forward ignores this length."""
    return _can_grow(guess, (axis,)) and same(_grown(guess, (axis,)).outputs(), guess.outputs())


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
    """Equal lengths would leave it open which of them a gradient was divided by."""
    fixed = set(lengths_in(guess.flat))
    for axis, size in list(guess.sizes.items()):
        taken = fixed | {length for other, length in guess.sizes.items() if other != axis}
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


def is_square(named: Guess, tied: Guess) -> bool:
    """Whether all the axes of the data turned out to be one."""
    first = named.named("data")[:1]
    return any(len(axes_of(named.flat[n])) == 1 < len(axes_of(tied.flat[n])) for n in first)
