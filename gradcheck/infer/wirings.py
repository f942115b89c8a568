"""The ways in which a backward may want to be called, likeliest first."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gradcheck.adapters import names, objectives
from gradcheck.adapters.flat import flat_outputs
from gradcheck.adapters.run import Run, supplied_role
from gradcheck.adapters.wiring import Argument, Wiring
from gradcheck.errors import UsageError
from gradcheck.infer.guess import Guess

UPSTREAM, OUTPUT, CACHE = Argument("upstream"), Argument("output"), Argument("cache")

Choice = tuple[Argument, bool]  # and whether a mismatch under it would be the layer's fault


def wirings(guess: Guess, run: Run, cost: Any = None) -> Iterator[Wiring]:
    position = guess.subject.loss_position
    if position is not None:
        if not isinstance(run.result, tuple | list):
            raise UsageError("There is no backward. Pass it after the forward.")
        yield Wiring(outputs=position)
        return
    wanted = [name for name in guess.subject.backward.parameters if _is_wanted(name, guess, run)]
    for choices in itertools.product(*(_choices(name, guess, run) for name in wanted)):
        arguments = [argument for argument, _ in choices]
        if len(set(arguments) - {UPSTREAM}) == len(arguments) - arguments.count(UPSTREAM):
            wiring = Wiring(dict(zip(wanted, arguments)), certain=all(sure for _, sure in choices))
            for split in _splits(wiring, run.result):
                yield from _with_objectives(split, guess, run, cost)


def _is_wanted(name: str, guess: Guess, run: Run) -> bool:
    """Whether to pass this parameter. Most that have a default keep it."""
    subject = guess.subject
    default = subject.backward.parameters[name].default
    if name in subject.backward.required or name in guess.tree or supplied_role(name):
        return True
    if isinstance(default, bool):
        return not default and name in names.DERIVATIVE_FLAG and subject.backward == subject.forward
    # A loss with `dout=1` expects to end the graph.
    is_scalar = all(np.size(part) == 1 for part in flat_outputs(run.result).values())
    return name in names.UPSTREAM and (default is None or default == 1) and not is_scalar


def _choices(name: str, guess: Guess, run: Run) -> list[Choice]:
    subject = guess.subject
    flowing = [n for n in guess.tree if n in subject.forward.parameters and _flows(n, guess)]
    first = Argument("input", flowing[0] if flowing else None)
    required = [n for n in subject.backward.required if not supplied_role(n)]
    chains = subject.backward.name in names.BACKWARD or "back" in subject.backward.name.lower()
    if subject.backward.parameters[name].default is False and name not in guess.tree:
        return [(Argument("true"), True)]
    if name in guess.tree:
        own = Argument("input", name)
        if required == [name] == flowing:  # `backward(self, x)` is often given dy as x
            return [*[(UPSTREAM, True)] * chains, (own, True), (OUTPUT, False)]
        if name in subject.forward.parameters or guess.named("length", "weight"):
            return [(own, True)]
        # With no weights to train, the y of `backward(self, y)` is more likely the output, or dy.
        is_alone = required == [name]
        return [(own, True), (OUTPUT, is_alone), *[(UPSTREAM, True)] * is_alone]
    if name in names.CONTEXT and name in subject.forward.parameters:
        return [(Argument("context"), True)]
    if name in names.CACHE:
        if isinstance(run.result, tuple):
            return [(CACHE, True)]
        return [(first, False), (OUTPUT, False)]
    if role := supplied_role(name) or ("rate" if name == "alpha" else None):
        return [(Argument(role), True)]  # type: ignore[arg-type]
    return _array_choices(name, guess, flowing, required, chains, run)


def _array_choices(
    name: str, guess: Guess, flowing: list[str], required: list[str], chains: bool, run: Run
) -> list[Choice]:
    """For an array that the backward calls by another name than the forward does."""
    targets = [n for n in flowing if guess.slots[n].role == "target"]
    unclaimed = [n for n in flowing if n not in required and n not in targets]
    inputs = [(Argument("input", n), len(unclaimed) == 1) for n in unclaimed]
    if targets and name in names.TARGET and name == min(required, key=names.TARGET.rank):
        return [(Argument("input", targets[0]), True)]
    if name in names.UPSTREAM:
        if targets and not inputs[1:] and len(required) == len(flowing):
            # It stands where the prediction does, so a loss takes that under this name.
            return [*inputs, (Argument("stored output"), True), (UPSTREAM, True)]
        return [(UPSTREAM, True)]
    if isinstance(run.result, tuple) and name == required[-1]:
        return [(CACHE, True), *inputs]
    if targets and name in names.PREDICTION:
        return [*inputs, (Argument("stored output"), False)]
    upstream = [(UPSTREAM, len(required) == 1)] * chains
    if name in names.OUTPUT:
        return [(OUTPUT, True), *inputs, *upstream]
    if name in names.DATA or not chains:
        return [*inputs, *upstream, (OUTPUT, False)]
    return [*upstream, *inputs, (OUTPUT, False)]


def _flows(name: str, guess: Guess) -> bool:
    return guess.slots[name].role in ("data", "state", "target", "weight")


def _splits(wiring: Wiring, result: Any) -> Iterator[Wiring]:
    """Which items of a returned tuple are outputs, and which `dy` belongs to each."""
    upstream = [name for name, argument in wiring.arguments.items() if argument == UPSTREAM]
    if not isinstance(result, tuple):
        yield from [wiring] * (len(upstream) < 2)
    elif len(upstream) > 1:
        numbered = {name: Argument("upstream", i) for i, name in enumerate(upstream)}
        outputs = slice(len(upstream))
        yield replace(wiring, arguments={**wiring.arguments, **numbered}, outputs=outputs)
    else:
        end = len(result) - wiring.takes("cache")
        yield replace(wiring, outputs=0, certain=wiring.certain and end == 1)
        if end > 1:
            yield replace(wiring, outputs=slice(end), certain=False)
            yield replace(wiring, outputs=1, certain=False)


def _with_objectives(wiring: Wiring, guess: Guess, run: Run, cost: Any) -> Iterator[Wiring]:
    target = next(iter(guess.named("target")), None)
    compares = target is not None and Argument("input", target) in wiring.arguments.values()
    if compares and target not in guess.subject.forward.parameters:
        if cost:
            yield replace(wiring, objective=objectives.Objective("", cost), target=target)
            return
        for objective in objectives.costs():
            yield replace(wiring, objective=objective, target=target, certain=False)
        return
    shapes = [np.shape(part) for part in wiring.differentiated(run)]
    if wiring.takes("upstream") or shapes == [()]:
        yield wiring
    elif len(shapes) == 1:
        is_elementwise = shapes[0] in [np.shape(run.inputs[name]) for name in guess.named("data")]
        if target is None:
            # With weights and no dy, it may well be descending some cost of its own.
            yield replace(wiring, certain=wiring.certain and not guess.named("weight", "length"))
        if target is not None or not is_elementwise:
            certain = wiring.certain and target is not None
            for objective in objectives.reductions():
                yield replace(wiring, objective=objective, certain=certain)
