"""Other options, ranks and modes to try a layer in. Most real faults need one of them to show."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from gradcheck.adapters import code, names
from gradcheck.infer.fit import Fit, try_fit
from gradcheck.infer.forms import neutral, words_compared_with
from gradcheck.infer.guess import OMIT, Guess, Slot
from gradcheck.infer.probe import runs
from gradcheck.spec import Spec
from gradcheck.spec.declarations import Floats

WHOLE_NUMBERS = [
    (names.WINDOW, (1, 2, 3)),
    (names.STRIDE, (1, 2, 3)),
    (names.PADDING, (0, 1, 2)),
    (names.GROUPS, (1, 2)),
    (names.AXIS, (0, 1, -1)),
]
NOT_SWEPT = (
    names.INITIAL_VALUE,
    names.SEED,
    names.RATE,
    names.DERIVATIVE_FLAG,
    names.TRAINABLE,
    names.OUTPUT_MASK,
)
MEANT_FOR_ANY_RANK = re.compile(
    r"shape\[-1\]|axis=-1|\.\.\.|prod\(|reshape\(+[A-Za-z][^,]*, -1\)|flatten|ravel"
)


@dataclass
class Variants:
    """What varies within one problem, what needs a problem of its own, and what was left out."""

    base: Fit
    spec: Spec
    options: dict[str, list[Any]] = field(default_factory=dict)
    modes: dict[str, Fit] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def explore(self) -> "Variants":
        # If the defaults already show a fault, they show it more simply.
        if self.base.agrees and not self.base.guess.is_at_a_point:
            for slot in self.base.guess.slots.values():
                if slot.role == "option" and slot.origin == "guess" and self._is_seen(slot.name):
                    self._sweep(slot)
            self._add_ranks()
        self._add_eval()
        return self

    def _is_seen(self, name: str) -> bool:
        """Whether the backward has any way to know the value of an option."""
        subject, wiring = self.base.guess.subject, self.base.layer.wiring
        argument = name.partition(".")[0]
        is_passed = argument in subject.backward.parameters or subject.loss_position is not None
        is_remembered = wiring.takes("cache") or not wiring.takes("input")
        return argument not in subject.forward.parameters or is_passed or is_remembered

    def _sweep(self, slot: Slot) -> None:
        guess = self.base.guess
        current = slot.default if guess.values[slot.name] is OMIT else guess.values[slot.name]
        kept = [current]
        for value in _alternatives(slot, current, guess):
            variant = guess.having({slot.name: value})
            # An option that leaves the forward alone can only switch gradients off, or clip them.
            is_new = value not in (*kept, OMIT) and self.base.probe.is_changed_by(variant)
            if is_new and self._reads_alike(variant, slot):
                kept.append(value)
        if len(kept) > 1:
            self.options[slot.name] = kept
        elif neutral(slot.name) and slot.default != current:
            self.notes.append(
                f"Checked with {slot.name}={current:g}, so as not to bend the gradient."
            )

    def _reads_alike(self, variant: Guess, slot: Slot) -> bool:
        """A flag may add a parameter or an output. It then needs a problem of its own."""
        value = variant.values[slot.name]
        if not isinstance(value, bool | str):
            return True
        found, base = try_fit(variant, self.spec), self.base.layer
        is_whole = found and found.layer.gradients.keys() >= base.gradients.keys()
        if not found or not (found.agrees or (is_whole and found.layer.wiring.certain)):
            self.notes.append(f"Not checked with {slot.name}={value!r}: it gives no full backward.")
            return False
        if (
            found.layer.gradients == base.gradients
            and found.layer.wiring.outputs == base.wiring.outputs
        ):
            return True
        self.modes[f"{slot.name}={value!r}"] = found
        return False

    def _add_ranks(self) -> None:
        """A forward often accepts more axes than its author meant. Only some code invites them."""
        guess = self.base.guess
        source = code.source(guess.subject.forward.function)
        for rank, variant in _higher_ranks(guess):
            found = try_fit(variant, self.spec)
            is_named = re.search(rf"(ndim|shape\)) (== {rank}|> 2|>= 3|!= 2)", source)
            is_invited = is_named or (rank == 3 and MEANT_FOR_ANY_RANK.search(source))
            if found and (is_invited if not found.agrees else is_named):
                self.modes[f"{rank}-D input"] = found
            elif found and not found.agrees and "3-D input" not in self.modes:
                self.notes.append(
                    f"It also runs on {rank}-D input, where its gradients look wrong. That was not "
                    "judged: declare such inputs in a Spec if it is meant to take them."
                )
                return

    def _add_eval(self) -> None:
        guess = self.base.guess
        variant = replace(guess, training=False)
        if guess.training and self.base.probe.is_changed_by(variant):
            found = try_fit(variant, self.spec)
            if found and found.layer.gradients.keys() >= self.base.layer.gradients.keys():
                self.modes["eval"] = found
            else:
                self.notes.append("The backward does not run in eval mode, which is no fault.")


def _alternatives(slot: Slot, current: Any, guess: Guess) -> list[Any]:
    key = slot.name.rpartition(".")[2]
    whole = next((values for spellings, values in WHOLE_NUMBERS if key in spellings), ())
    if any(key in kept for kept in NOT_SWEPT):
        return []
    match current:
        case bool():
            return [not current]
        case str():
            forms = [form for form in slot.forms if isinstance(form, str)]
            opposite = {"same": "valid", "SAME": "VALID", "valid": "same", "VALID": "SAME"}
            return [
                *words_compared_with(key, guess.subject),
                *forms,
                opposite.get(current, current),
            ]
        case (int(), int()) if whole:
            return [type(current)(pair) for pair in (whole[:2], whole[1:], whole[1::-1])]
        case int() if whole or key == "dim":
            return list(whole or (0, 1, -1))
        case int() | float() if neutral(key):
            return [0.25, 0.6] if current == 0 else [slot.default]
        case int() | float() if key in names.EPSILON:
            return [1e-4]
        case int() | float() if 0 <= current < 1:
            return [0.25, 0.6]
        case int() | float():
            return [current + 1] if isinstance(current, int) else [current / 2, current * 1.5]
    return []


def _higher_ranks(guess: Guess) -> Iterator[tuple[int, Guess]]:
    """A batch of rows, as a batch of sequences and as one of images."""
    data = {name: guess.values.get(name) for name in guess.named("data")}
    if guess.named("target") or not data or not all(map(_is_free_batch, data.values())):
        return
    if any(guess.slots[name].origin != "guess" for name in data):
        return
    for rank, layouts in {3: ("B steps N", "B N 1"), 4: ("B N rows cols", "B rows cols N")}.items():
        variants = (
            guess.having({name: _laid_out(x, layout) for name, x in data.items()}).resized(
                {axis: 2 + i for i, axis in enumerate(re.findall("[a-z]+", layout))}
            )
            for layout in layouts
        )
        if variant := next(filter(runs, variants), None):
            yield rank, variant


def _is_free_batch(value: Any) -> bool:
    return isinstance(value, Floats) and len(value.dims) == 2 and not value.dims[0].isdigit()


def _laid_out(x: Any, layout: str) -> Any:
    return replace(
        x, dims=tuple(dict(zip("BN", x.dims)).get(term, term) for term in layout.split())
    )
