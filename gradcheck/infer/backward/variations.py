"""The options, ranks and modes that a NumPy layer is audited in, besides those it was fitted in."""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from gradcheck.infer.backward.bending import bends
from gradcheck.infer.backward.fit import Fit, fit, try_fit
from gradcheck.infer.inputs import paste
from gradcheck.infer.inputs.domains import domains
from gradcheck.infer.inputs.guess import Given, Guess, Slot, runs
from gradcheck.infer.inputs.options import (
    Reach,
    optional_arrays,
    other_ranks,
    swept_options,
    value_of,
)
from gradcheck.infer.omissions import Caveats
from gradcheck.layers import names
from gradcheck.layers.binding import Argument
from gradcheck.layers.numpy.instance import Instance
from gradcheck.layers.source import source_of
from gradcheck.model import running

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
    caveats: Caveats = field(default_factory=Caveats)
    optional: dict[str, str] = field(default_factory=dict)  # the argument that a mode adds
    partial: set[str] = field(default_factory=set)  # the modes that switch some gradients off

    @cached_property
    def reach(self) -> Reach:
        return Reach(self.base.guess, lambda guess: fit(guess, self.given))

    def explore(self) -> Self:
        # If the defaults already show a fault, they show it more simply.
        if self.base.agrees and not self.base.guess.is_at_a_point:
            self.options = swept_options(self.base.guess, self._admits, self.reach)
            self._add_optional_arrays()
            if not self.base.guess.code.variables:  # a formula's Jacobian is for one rank
                self._add_ranks()
            self._excuse_other_settings()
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
        if self.reach.missing and not runs(variant):
            self._add_on_its_own_domain(variant, slot)
        if self.base.probe.is_changed_by(variant):
            return self._reads_alike(variant, slot)
        value, gained = variant.values[slot.name], self.reach.gained_by(variant)
        if not (gained or value == slot.default) or not (found := try_fit(variant, self.given)):
            return False
        # The forward ignores it, so it bends gradients, switches some off, or finds them otherwise.
        if bends(self.base, variant, self.base.guess):
            self.caveats.excused_branches += map(str, gained)
        elif found.agrees and found.layer.gradients == self.base.layer.gradients:
            return True
        elif found.layer.call.takes("upstream") and slot.name not in names.TRUNCATION:
            self.modes[setting := f"{slot.name}={value!r}"] = without_idle_gradients(found)
            self.partial.add(setting)
        return False

    def _add_on_its_own_domain(self, variant: Guess, slot: Slot) -> None:
        """An option may narrow the domain, as a fractional power does."""
        with suppress(Exception):
            narrowed = next(domains(variant))
            if self.reach.gained_by(narrowed):
                self.modes[f"{slot.name}={variant.values[slot.name]!r}"] = fit(narrowed, self.given)

    def _excuse_other_settings(self) -> None:
        """The branches of a base class that no object of this class takes, as it is built."""
        probe, code = self.base.probe, self.base.guess.code
        if code.owner is None or any(method.parameters for method in code.builders):
            return
        built = getattr(Instance(probe.binding, probe.guess.sample()).holder, "__dict__", {})
        fixed = {
            f"self.{name}"
            for name, value in built.items()
            if type(value) in (int, float, str) and getattr(probe.centre.holder, name) is value
        }
        settled = (b for b in self.reach.missing if b.depends_on and set(b.depends_on) <= fixed)
        self.caveats.excused_branches += map(str, settled)

    def _add_optional_arrays(self) -> None:
        for name, variants in optional_arrays(self.base.guess):
            fits = [found for each in variants if (found := try_fit(each, self.given))]
            if best := max(fits, key=lambda f: (name in f.layer.gradients, *f.score), default=None):
                is_needless = name in self.options and name not in best.layer.gradients
                if not (is_needless or best.misshapen):
                    self.modes[f"with {name}"] = best
                    self.optional[f"with {name}"] = name

    def _reads_alike(self, variant: Guess, slot: Slot) -> bool:
        """A flag may add a parameter or an output. It then needs a problem of its own."""
        value = variant.values[slot.name]
        if not isinstance(value, bool | str) and value_of(slot, self.base.guess) is not None:
            return True
        found, base = try_fit(variant, self.given), self.base.layer
        is_whole = found and found.layer.gradients.keys() >= base.gradients.keys()
        if not found or not (found.agrees or (is_whole and found.layer.call.certain)):
            self.caveats.notes.append(
                f"Not checked with {slot.name}={value!r}: it gives no full backward."
            )
            return False
        if (
            found.layer.gradients == base.gradients
            and found.layer.call.outputs == base.call.outputs
        ):
            return True
        self.modes[f"{slot.name}={value!r}"] = found
        return False

    def _add_ranks(self) -> None:
        """A forward often accepts other ranks than its author meant. Only some invite them."""
        guess = self.base.guess
        takes_any = MEANT_FOR_ANY_RANK.search(source_of(guess.code.forward.function))
        for rank, variant in other_ranks(guess):
            found, has_its_branch = try_fit(variant, self.given), self.reach.gained_by(variant)
            if found and (has_its_branch or (rank == 3 and takes_any and not found.agrees)):
                self.modes[f"{rank}-D input"] = found
            elif found and not found.agrees and rank > 2 and "3-D input" not in self.modes:
                tried = ", ".join(
                    f"{k} = {paste.text(variant.values[k])}" for k in guess.named("data")
                )
                self.caveats.notes.append(
                    f"It also runs on {rank}-D input ({tried}), where its gradients look wrong. "
                    "That was not judged: declare such inputs in a Spec if it is meant for them."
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
                self.caveats.notes.append(
                    "The backward does not run in eval mode, which is no fault."
                )


def without_idle_gradients(found: Fit) -> Fit:
    """The fit without the parameters whose gradients are left at zero, as a frozen layer's are."""
    layer, probe = found.layer, found.probe
    pulled = running.run(layer, probe.values, 0)[1]([dy.copy() for dy in found.dy])
    kept = {
        k: path for k, path in layer.gradients.items() if k not in layer.held or np.any(pulled[k])
    }
    return replace(found, layer=replace(layer, binding=replace(layer.binding, gradients=kept)))
