"""Whether the cost that a network's backward was matched with is the one that its code states."""

import inspect
import itertools
import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from gradcheck.infer.backward.fit import Fit
from gradcheck.infer.omissions import Doubt
from gradcheck.layers import names
from gradcheck.layers.binding import Objective
from gradcheck.layers.numpy.backward import returned_by
from gradcheck.layers.numpy.objectives import costs


def cost_doubts(fit: Fit) -> Iterator[Doubt]:
    """A cost is never taken from a name. The code's functions are run, and compared with ours."""
    call, holder = fit.layer.call, fit.probe.centre.holder
    if not (call.target and call.objective and call.objective.text):
        return
    code, remedy = fit.guess.code, "cost=lambda output, target: ..."
    methods = [getattr(holder, name) for name in dir(code.kind) if name in names.LOSS]
    own = _matching_costs(fit, methods)
    if own and call.objective.text not in (cost.text for cost in own):
        yield Doubt(
            f"its own cost is {own[0].text}, but it is right for {call.objective.text}", remedy
        )

    # A quadratic cost's backward that forgets the last activation looks like a logarithmic one's.
    scope = {**getattr(code.forward.function, "__globals__", {}), **getattr(holder, "__dict__", {})}
    stated = own or _matching_costs(fit, [f for name, f in scope.items() if name in names.LOSS])
    output = np.asarray(returned_by(call, fit.probe.centre))
    is_distribution = any(
        n > 1 and np.allclose(output.sum(i), 1) for i, n in enumerate(output.shape)
    )
    is_borne_out = all(cost.is_logarithmic for cost in stated) if stated else is_distribution
    if call.objective.is_logarithmic and not is_borne_out:
        yield Doubt(f"it is right only if its cost is {call.objective.text}", remedy)


def _matching_costs(fit: Fit, candidates: Iterable[Any]) -> list[Objective]:
    """The usual costs that have the value of one of these functions, or of their methods."""
    call, centre = fit.layer.call, fit.probe.centre
    output, target = returned_by(call, centre), centre.inputs[call.target or ""]
    data = [centre.inputs[name] for name in fit.guess.named("data")[:1]]
    values = []
    for candidate in candidates:
        methods = [getattr(candidate, name) for name in dir(candidate) if name in names.VALUE]
        functions = [candidate] if inspect.isroutine(candidate) else methods
        pairs = [(output, target), (target, output), (*data, target)]
        for function, arguments in itertools.product(functions, pairs):
            with suppress(Exception):
                values.append(float(function(*map(np.copy, arguments))))
    return [cost for cost in costs() if any(_is_value(cost, output, target, v) for v in values)]


def _is_value(cost: Objective, output: Any, target: Any, value: float) -> bool:
    with suppress(Exception):
        return math.isclose(cost.function(output, target), value, rel_tol=1e-5)
    return False
