"""The ways in which a backward may want to be called, likeliest first."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.errors import UsageError
from gradcheck.infer.inputs.guess import Given, Guess
from gradcheck.layers import names
from gradcheck.layers.binding import Argument, BackwardCall, Kind, Objective
from gradcheck.layers.numpy import objectives
from gradcheck.layers.numpy.backward import outputs_of
from gradcheck.layers.numpy.conventions import convention_of, may_take_upstream
from gradcheck.layers.numpy.instance import Instance, supplied_role
from gradcheck.layers.source import returned_names
from gradcheck.model.flat import flat_outputs

UPSTREAM, OUTPUT, CACHE = Argument("upstream"), Argument("output"), Argument("cache")
STORED = Argument("stored output")
ARRAY_ROLES = ("data", "state", "target", "weight")

Choice = tuple[Argument, bool]  # and whether a mismatch under it would be the layer's fault


def backward_calls(guess: Guess, run: Instance, given: Given) -> Iterator[BackwardCall]:
    position, cost = guess.code.loss_position, given.cost
    if guess.code.variables:
        yield _of_formula(guess, run, given)
        return
    if position is not None:
        if not isinstance(run.result, tuple | list):
            raise UsageError("There is no backward. Pass it after the forward.")
        yield from _with_objectives(BackwardCall(outputs=position), guess, run, cost)
        return
    meanings = _Meanings(guess, run.result, given.call.takes if given.call else {})
    wanted = list(filter(meanings.is_passed, guess.code.backward.parameters))
    for choices in itertools.product(*map(meanings.choices, wanted)):
        arguments = [argument for argument, _ in choices]
        if len(set(arguments) - {UPSTREAM}) == len(arguments) - arguments.count(UPSTREAM):
            call = BackwardCall(
                dict(zip(wanted, arguments)), certain=all(sure for _, sure in choices)
            )
            for split in _splits(call, run.result, meanings.returned):
                yield from _with_objectives(split, guess, run, cost)


def _of_formula(guess: Guess, run: Instance, given: Given) -> BackwardCall:
    """The function's own arguments: by name, or else in their order, and last as `*args`."""
    function, derivative = guess.code.forward, guess.code.backward
    others = [name for name in function.required if name not in derivative.parameters]
    own = [name for name in derivative.required if name not in function.parameters]
    renamed = zip([*own, *(f"*{name}" for name in others[len(own) :])], others)
    sources = {name: name for name in derivative.parameters if name in guess.tree} | dict(renamed)
    # The number of a real problem's unknowns is the program's to choose.
    shape = np.shape(run.inputs[guess.code.variables[0]])
    is_fixed = given.call and len(shape) == 1
    return BackwardCall(
        {name: Argument("input", source) for name, source in sources.items()},
        length=shape[0] if is_fixed else None,
    )


class _Meanings:
    """What each parameter of the backward may stand for, given what the forward took and gave."""

    def __init__(self, guess: Guess, result: Any, seen: Mapping[str, str]) -> None:
        self.guess, self.result, self.seen = guess, result, seen
        self.forward, self.backward = guess.code.forward, guess.code.backward
        arrays = [n for n in guess.tree if guess.slots[n].role in ARRAY_ROLES]
        self.inputs = [name for name in arrays if name in self.forward.parameters]
        self.targets = [name for name in self.inputs if guess.slots[name].role == "target"]
        self.required = [name for name in self.backward.required if not supplied_role(name)]
        self.returned = returned_names(self.forward.function) if type(result) is tuple else ()
        convention = convention_of(self.backward.name)
        self.chains = may_take_upstream(self.backward.name)
        self.stated = dict(zip(self.backward.parameters, convention.takes if convention else ()))

    def is_passed(self, name: str) -> bool:
        """Most parameters that have a default keep it."""
        default = self.backward.parameters[name].default
        if (
            name in self.stated
            or name in self.seen
            or name in self.backward.required
            or name in self.guess.tree
            or supplied_role(name)
        ):
            return True
        if isinstance(default, bool):
            return not default and name in names.DERIVATIVE_FLAG and self.backward == self.forward
        # A loss with a target and `dout=1` expects to end the graph.
        is_scalar = all(np.size(part) == 1 for part in flat_outputs(self.result).values())
        return (
            name in names.UPSTREAM
            and (default is None or default == 1)
            and not (is_scalar and self.targets)
        )

    def choices(self, name: str) -> list[Choice]:
        if name in self.seen:
            return [(self._as_seen(self.seen[name]), True)]
        if kind := self.stated.get(name):
            return [(self._as_stated(name, kind), True)]
        if name in self.guess.tree:
            return self._namesake(name)
        if self.backward.parameters[name].default is False:
            return [(Argument("true"), True)]
        if name in names.CACHE and name not in self.forward.parameters:
            bare = [*(Argument("input", each) for each in self.inputs[:1]), OUTPUT]
            return [(CACHE, True)] if isinstance(self.result, tuple) else [(a, False) for a in bare]
        if name in self.returned and name not in names.UPSTREAM:
            return [(Argument("result", self.returned.index(name)), True)]
        if role := supplied_role("lr" if name == "alpha" else name):
            return [(Argument(role), True)]
        return self._renamed(name)

    def _as_seen(self, given: str) -> Argument:
        """What a real call was given, as `Call.takes` spells it."""
        if part := re.fullmatch(r"output\[(\d+)]", given):
            return Argument("result", int(part[1]))
        named = {"dy": UPSTREAM, "output": OUTPUT, "cache": CACHE}
        if given not in (*named, *self.guess.tree):
            raise UsageError(
                f"takes has {given!r}. Give one of {', '.join([*named, *self.guess.tree])}."
            )
        return named.get(given) or Argument("input", given)

    def _as_stated(self, name: str, kind: Kind) -> Argument:
        """Where a convention passes several inputs, they come in the forward's order."""
        place = [each for each, its in self.stated.items() if its == kind].index(name)
        return Argument(kind, list(self.forward.parameters)[place] if kind == "input" else None)

    def _namesake(self, name: str) -> list[Choice]:
        """For a parameter that is named as one of the forward's is."""
        own, is_alone = (Argument("input", name), True), self.required == [name]
        if is_alone and self.inputs == [name]:  # `backward(self, x)` is often given dy as x
            return [*self._upstream(), own, (OUTPUT, False)]
        if name in self.forward.parameters or self.guess.named("length", "weight"):
            return [own]
        # With no weights to train, the y of `backward(self, y)` is more likely the output, or dy.
        return [own, (OUTPUT, is_alone), *self._upstream()]

    def _renamed(self, name: str) -> list[Choice]:
        unclaimed = [n for n in self.inputs if n not in self.required and n not in self.targets]
        inputs = [(Argument("input", each), len(unclaimed) == 1) for each in unclaimed]
        is_target = name in names.TARGET and name == min(self.required, key=names.TARGET.rank)
        if self.targets and is_target:
            return [(Argument("input", self.targets[0]), True)]
        if name in names.UPSTREAM:
            # Where it stands in place of the prediction, a loss takes that under this name.
            mirrors = self.targets and len(inputs) == 1 and len(self.required) == len(self.inputs)
            return [*inputs, (STORED, True), (UPSTREAM, True)] if mirrors else [(UPSTREAM, True)]
        if isinstance(self.result, tuple) and name == self.required[-1]:
            return [(CACHE, True), *inputs]
        if self.targets and name in names.PREDICTION:
            return [*inputs, (STORED, False)]
        if name in names.OUTPUT:
            return [(OUTPUT, True), *inputs, *self._upstream()]
        if name in names.DATA:
            return [*inputs, *self._upstream(), (OUTPUT, False)]
        return [*self._upstream(), *inputs, (OUTPUT, False)]

    def _upstream(self) -> list[Choice]:
        """For a name that does not say `dy`. Only a function called a backward may mean it."""
        return [(UPSTREAM, len(self.required) == 1)] if self.chains else []


def _splits(call: BackwardCall, result: Any, returned: tuple[str, ...]) -> Iterator[BackwardCall]:
    """Which items of a returned tuple are outputs, and which `dy` belongs to each."""
    upstream = [name for name, argument in call.arguments.items() if argument == UPSTREAM]
    if not isinstance(result, tuple):
        yield from [call] * (len(upstream) < 2)
    elif len(upstream) > 1:
        numbered = {name: Argument("upstream", i) for i, name in enumerate(upstream)}
        outputs = slice(len(upstream))
        yield replace(call, arguments={**call.arguments, **numbered}, outputs=outputs)
    else:
        end = len(result) - call.takes("cache")
        unused = [i for i in range(1, end) if Argument("result", i) not in call.arguments.values()]
        is_named = any(f"d{name}" in upstream for name in returned[:1])  # as dh is after h
        yield replace(call, outputs=0, certain=call.certain and (is_named or not unused))
        if end > 1:
            yield replace(call, outputs=slice(end), certain=False)
            yield from (replace(call, outputs=i, certain=False) for i in sorted({1, end - 1}))


def _with_objectives(
    call: BackwardCall, guess: Guess, run: Instance, cost: Any
) -> Iterator[BackwardCall]:
    target = next(iter(guess.named("target")), None)
    compares = target is not None and Argument("input", target) in call.arguments.values()
    if compares and target not in guess.code.forward.parameters:
        if cost:
            yield replace(call, objective=Objective("", cost), target=target)
            return
        for objective in objectives.costs():
            yield replace(call, objective=objective, target=target, certain=False)
        return
    shapes = [np.shape(part) for part in outputs_of(call, run)]
    if call.takes("upstream") or shapes == [()]:
        yield call
    elif len(shapes) == 1:
        is_elementwise = shapes[0] in [np.shape(run.inputs[name]) for name in guess.named("data")]
        if target is None:
            # With weights and no dy, it may well be descending some cost of its own.
            is_local = bool(guess.named("data")) and not guess.named("weight", "length")
            is_local |= [*map(np.shape, run.inputs.values())] == shapes and guess.code.owner is None
            is_misshapen_loss = guess.code.loss_position is not None and not is_elementwise
            yield replace(call, certain=call.certain and is_local and not is_misshapen_loss)
        if target is not None or not is_elementwise:
            certain = call.certain and target is not None
            for objective in objectives.reductions():
                yield replace(call, objective=objective, certain=certain)
