"""JAX's `check_grads`. A higher order is the first order of a derivative."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np

from gradcheck.compat.verdict import failure_of, name_of
from gradcheck.errors import UsageError
from gradcheck.model.problem import Derivative
from gradcheck.model.vectors import random_like
from gradcheck.report import GradientError

__tracebackhide__ = True

Function: TypeAlias = Callable[..., Any]
Arguments: TypeAlias = tuple[Any, ...]

MODES = ("fwd", "rev", "lin")
PLAIN = {"fwd": Derivative.FORWARD, "rev": Derivative.REVERSE}


def require_right(f: Function, args: Iterable[Any], order: int, modes: Collection[str]) -> None:
    listed = [modes] if isinstance(modes, str) else list(modes)
    if not listed or any(mode not in MODES for mode in listed):
        raise UsageError(f"modes={modes!r} is no list of modes. List some of: {MODES}.")
    _check(f, jax.tree.map(_as_jax_takes_it, tuple(args)), order, listed, name_of(f))


def _check(f: Function, args: Arguments, order: int, modes: list[str], name: str) -> None:
    if derivatives := [kind for mode, kind in PLAIN.items() if mode in modes]:
        _require_pass(f, args, derivatives, name)
    if "lin" in modes:
        _require_pass(_linearised(f), args, [Derivative.FORWARD], f"{name}, linearised")
    if order > 1:
        for kind, derivative, more in _derivatives(f, args, modes):
            _check(derivative, more, order - 1, modes, f"the {kind} of {name}")


def _require_pass(f: Function, args: Arguments, derivatives: list[Derivative], name: str) -> None:
    inputs = {f"args[{index}]": value for index, value in enumerate(args)}
    if report := failure_of(f, inputs, derivatives, "jax", name):
        if report.verdict == "error":  # the user's own exception, as JAX lets it through
            if Derivative.FORWARD in derivatives:
                jax.jvp(f, args, _random_like(args))
            if Derivative.REVERSE in derivatives:
                outputs, backward = jax.vjp(f, *args)
                backward(_random_like(outputs))
        raise GradientError(report)


def _derivatives(
    f: Function, args: Arguments, modes: list[str]
) -> Iterator[tuple[str, Function, Arguments]]:
    """Each as a function of the arguments, and of a tangent or a cotangent."""
    if "fwd" in modes:
        yield "jvp", partial(_jvp, f), (args, _random_like(args))
    if "rev" in modes:
        yield "vjp", lambda x, dy: jax.vjp(f, *x)[1](dy), (args, _random_like(f(*args)))
    if "lin" in modes:
        yield "linearisation", partial(_jvp, _linearised(f)), (args, _random_like(args))


def _jvp(f: Function, args: Arguments, tangents: Arguments) -> Any:
    return jax.jvp(f, args, tangents)[1]


def _linearised(f: Function) -> Function:
    """The same function, whose forward mode goes through `jax.linearize`."""

    def rule(args: Arguments, tangents: Arguments) -> tuple[Any, Any]:
        outputs, linear = jax.linearize(f, *args)
        return outputs, linear(*tangents)

    same = jax.custom_jvp(lambda *args: f(*args))
    same.defjvp(rule)
    return same


def _as_jax_takes_it(leaf: Any) -> Any:
    """Python's floats are differentiated too, and NumPy's are narrowed outside 64-bit mode."""
    is_numeric = isinstance(leaf, float | complex | np.inexact | np.ndarray)
    return jnp.asarray(leaf) if is_numeric else leaf


def _random_like(tree: Any) -> Any:
    rng = np.random.default_rng(0)

    def tangent(leaf: Any) -> Any:
        if jnp.issubdtype((x := jnp.asarray(leaf)).dtype, np.inexact):
            return jnp.asarray(random_like(np.asarray(x), rng))
        return np.zeros(x.shape, jax.dtypes.float0)

    return jax.tree.map(tangent, tree)
