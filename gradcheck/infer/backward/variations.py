"""The options, ranks and modes that a NumPy layer is audited in, besides those it was fitted in."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

from gradcheck.infer.backward.fit import Fit, try_fit
from gradcheck.infer.inputs.guess import Given, Guess, Slot, runs
from gradcheck.infer.inputs.options import swept_options
from gradcheck.layers.binding import Argument
from gradcheck.layers.source import source_of
from gradcheck.model.declarations import Floats

MEANT_FOR_ANY_RANK = re.compile(
    r"shape\[-1\]|axis=-1|\.\.\.|prod\(|reshape\(+[A-Za-z][^,]*, -1\)|flatten|ravel"
)


@dataclass
class Variations:
    """What varies within one problem, what needs a problem of its own, and what was left out."""

    base: Fit
    given: Given
    options: dict[str, list[Any]] = field(default_factory=dict)
    modes: dict[str, Fit] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def explore(self) -> Self:
        # If the defaults already show a fault, they show it more simply.
        if self.base.agrees and not self.base.guess.is_at_a_point:
            self.options = swept_options(self.base.guess, self._admits)
            self._add_ranks()
        self._add_eval()
        return self

    def _is_seen(self, name: str) -> bool:
        """Whether the backward has any way to know the value of an option."""
        code, call = self.base.guess.code, self.base.layer.call
        argument = name.partition(".")[0]
        is_passed = argument in code.backward.parameters or code.loss_position is not None
        is_remembered = call.takes("cache") or not call.takes("input")
        return argument not in code.forward.parameters or is_passed or is_remembered

    def _admits(self, variant: Guess, slot: Slot) -> bool:
        """Whether an option's other value belongs in the same problem."""
        asks_for_derivative = self.base.layer.call.arguments.get(slot.name) == Argument("true")
        if asks_for_derivative or not self._is_seen(slot.name):
            return False
        if self.base.probe.is_changed_by(variant):
            return self._reads_alike(variant, slot)
        # An option that leaves the forward alone can only switch gradients off, or clip them. But
        # the gradients that are left under its default must be right.
        found = try_fit(variant, self.given) if variant.values[slot.name] == slot.default else None
        if found and set(found.probe.inputs) & found.layer.gradients.keys() - found.right:
            self.modes[f"{slot.name}={slot.default!r}"] = found
        return False

    def _reads_alike(self, variant: Guess, slot: Slot) -> bool:
        """A flag may add a parameter or an output. It then needs a problem of its own."""
        value = variant.values[slot.name]
        if not isinstance(value, bool | str):
            return True
        found, base = try_fit(variant, self.given), self.base.layer
        is_whole = found and found.layer.gradients.keys() >= base.gradients.keys()
        if not found or not (found.agrees or (is_whole and found.layer.call.certain)):
            self.notes.append(f"Not checked with {slot.name}={value!r}: it gives no full backward.")
            return False
        if (
            found.layer.gradients == base.gradients
            and found.layer.call.outputs == base.call.outputs
        ):
            return True
        self.modes[f"{slot.name}={value!r}"] = found
        return False

    def _add_ranks(self) -> None:
        """A forward often accepts more axes than its author meant. Only some code invites them."""
        guess = self.base.guess
        source = source_of(guess.code.forward.function)
        for rank, variant in _higher_ranks(guess):
            found = try_fit(variant, self.given)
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
            found = try_fit(variant, self.given)
            if found and found.layer.gradients.keys() >= self.base.layer.gradients.keys():
                self.modes["eval"] = found
            else:
                self.notes.append("The backward does not run in eval mode, which is no fault.")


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
