"""Evaluate a jaxpr in a precise arithmetic.

Every float is lifted, and nominally float64 so that rules add no rounding of their own. Integers
and booleans are NumPy's, and random keys stay JAX's.
"""

import itertools
import os
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import jax
import numpy as np
from jax.extend import source_info_util
from jax.extend.core import Literal

from gradcheck.layers.formulas import Rule
from gradcheck.layers.jax.rules import RULES
from gradcheck.layers.jax.rules.elementwise import BIT_TRICKS
from gradcheck.layers.jax.rules.indexing import scatter
from gradcheck.model.dtypes import is_inexact
from gradcheck.model.vectors import widened
from gradcheck.precise import Lifted, constant
from gradcheck.precise.array import stopped
from gradcheck.precise.watch import Leak, Unsupported, note_precision

HOME = os.path.dirname(jax.__file__) + os.sep
CALLS = "checkpoint closed_call core_call custom_vjp_call jit remat2"


def evaluate(closed: Any, arguments: Sequence[Any]) -> list[Any]:
    jaxpr, consts = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
    variables = (*jaxpr.constvars, *jaxpr.invars)
    values = {
        v: _admitted(x, v.aval) for v, x in zip(variables, (*consts, *arguments), strict=True)
    }

    def read(atom: Any) -> Any:
        return _admitted(atom.val, atom.aval) if isinstance(atom, Literal) else values[atom]

    for equation in jaxpr.eqns:
        results = _apply(equation, [read(atom) for atom in equation.invars])
        for variable, result in zip(equation.outvars, results, strict=True):
            values[variable] = _admitted(result, variable.aval)
    return [read(atom) for atom in jaxpr.outvars]


def _admitted(value: Any, aval: Any) -> Any:
    dtype = aval.dtype
    if _is_key(aval):
        return value
    if not is_inexact(aval):
        return np.asarray(value).astype(dtype, copy=False)
    if not isinstance(value, Lifted):
        return constant(widened(np.asarray(value, dtype)))
    if value.origin.varies and dtype != np.float64:
        note_precision(dtype)
    return value if value.dtype in (np.float64, np.complex128) else widened(value)


def _apply(equation: Any, operands: list[Any]) -> Sequence[Any]:
    primitive = equation.primitive
    if primitive.name == "stop_gradient":
        return [_stopped(equation, operands[0])]
    rule = CONTROL.get(primitive.name)
    has_key = any(_is_key(atom.aval) for atom in equation.invars)
    if has_key and rule is _scatter:
        rule = None
    elif rule is None and not has_key:
        rule = RULES.get(primitive.name)
    results = rule(*operands, **equation.params) if rule else _natively(equation, operands)
    return results if primitive.multiple_results else [results]


def _natively(equation: Any, operands: list[Any]) -> Any:
    """A primitive with no rule may still run in JAX, if no lifted input reaches it."""
    if any(isinstance(x, Lifted) and x.origin.varies for x in operands):
        name, line = equation.primitive.name, _user_line(equation)
        if "callback" in name:
            raise Leak(f"a value left JAX through {name}{line}")
        raise Unsupported(f"there is no precise rule for JAX's {name}{line}")
    native = [
        x.rounded().astype(atom.aval.dtype) if isinstance(x, Lifted) else x
        for x, atom in zip(operands, equation.invars)
    ]
    return equation.primitive.bind(*native, **equation.params)


def _stopped(equation: Any, value: Any) -> Any:
    """JAX's own functions stop only gradients that cancel, such as that of a softmax's shift."""
    frames = getattr(equation.source_info.traceback, "frames", ())
    callers = [b for a, b in itertools.pairwise(frames) if a.function_name == "stop_gradient"]
    is_own = callers and callers[-1].file_name.startswith(HOME)
    line = source_info_util.summarize(equation.source_info).partition(" (")[0].rpartition(":")[0]
    return value if is_own else stopped(value, line=line)


def _user_line(equation: Any) -> str:
    frame = source_info_util.summarize(equation.source_info)
    return f" at {frame}" if frame else ""


def _is_key(aval: Any) -> bool:
    return not isinstance(aval.dtype, np.dtype)


def _call(*operands: Any, jaxpr: Any = None, call_jaxpr: Any = None, **_: Any) -> list[Any]:
    return evaluate(jaxpr or call_jaxpr, operands)


def _custom_jvp_call(*operands: Any, call_jaxpr: Any, **_: Any) -> list[Any]:
    source = getattr(call_jaxpr, "jaxpr", call_jaxpr).debug_info.func_src_info
    name, _at, place = source.partition(" at ")
    if name in BIT_TRICKS and place.startswith(HOME):
        return [BIT_TRICKS[name](operands[-1])]
    return evaluate(call_jaxpr, operands)


def _cond(index: Any, *operands: Any, branches: Any, **_: Any) -> list[Any]:
    return evaluate(branches[int(index)], operands)


def _while(
    *operands: Any, cond_jaxpr: Any, body_jaxpr: Any, cond_nconsts: int, body_nconsts: int
) -> list[Any]:
    tests, rest = operands[:cond_nconsts], operands[cond_nconsts:]
    consts, carry = rest[:body_nconsts], list(rest[body_nconsts:])
    while (going := evaluate(cond_jaxpr, [*tests, *carry])[0]).any():
        stepped = evaluate(body_jaxpr, [*consts, *carry])
        carry = [_where(going, new, old) for new, old in zip(stepped, carry)]
    return carry


def _where(going: Any, new: Any, old: Any) -> Any:
    """Under vmap, each member of the batch stops on its own."""
    return np.where(going.reshape(-1, *[1] * (new.ndim - 1)), new, old) if going.ndim else new


def _scan(*operands: Any, jaxpr: Any, length: int, reverse: bool, **layout: Any) -> list[Any]:
    if "ft_in" in layout:  # from JAX 0.11
        num_consts, num_carry, _ = (len(list(part)) for part in layout["ft_in"].unpack())
    else:
        num_consts, num_carry = layout["num_consts"], layout["num_carry"]
    consts, rest = operands[:num_consts], operands[num_consts:]
    carry, sequences, steps = rest[:num_carry], rest[num_carry:], []
    order = slice(None, None, -1 if reverse else 1)
    for step in range(length)[order]:
        results = evaluate(jaxpr, [*consts, *carry, *(x[step] for x in sequences)])
        carry = tuple(results[:num_carry])
        steps.append(results[num_carry:])
    if not length:
        return [*carry, *(np.zeros((0, *aval.shape)) for aval in jaxpr.out_avals[num_carry:])]
    return [*carry, *(np.stack(column[order]) for column in zip(*steps))]


def _linear_solve(*operands: Any, const_lengths: Any, jaxprs: Any) -> list[Any]:
    first = const_lengths.matvec + const_lengths.vecmat
    consts = operands[first : first + const_lengths.solve]
    return evaluate(jaxprs.solve, [*consts, *operands[sum(const_lengths) :]])


def _scatter(*operands: Any, update_jaxpr: Any, update_consts: Any, **options: Any) -> Any:
    """`x.at[i].apply(f)` is a scatter that runs f on each entry that it reaches."""

    def at(flat: Any, places: Any, updates: Any) -> None:
        closed = SimpleNamespace(jaxpr=update_jaxpr, consts=update_consts)
        for place, update in zip(places, updates):
            flat[place] = evaluate(closed, [flat[place], update])[0]

    return scatter(update_jaxpr and SimpleNamespace(at=at))(*operands, **options)


CONTROL: dict[str, Rule] = {
    **dict.fromkeys(CALLS.split(), _call),
    "custom_jvp_call": _custom_jvp_call,
    "scatter": _scatter,
    "cond": _cond,
    "while": _while,
    "scan": _scan,
    "custom_linear_solve": _linear_solve,
}
