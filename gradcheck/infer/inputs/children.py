"""Child layers and functions of our own, for a wrapper that is nothing without some."""

import itertools
from typing import Any

import numpy as np

from gradcheck.infer.inputs.guess import Guess
from gradcheck.layers import names
from gradcheck.layers.binding import Code
from gradcheck.layers.numpy import state
from gradcheck.layers.numpy.conventions import forward_spellings


class Child:
    """It mixes its last axis, so that children which are undone in the wrong order show."""

    __array_ufunc__ = None  # nothing to find in here, for those who walk a layer's state

    def __init__(self, phase: int) -> None:
        self._phase = phase
        self._tape: list[Any] = []

    def __call__(self, x: Any, *_: Any, **__: Any) -> Any:
        self._tape.append(np.cumsum(x, axis=-1) + self._phase)
        return np.sin(self._tape[-1])

    def _backward(self, dy: Any, rate: Any = None, **_: Any) -> Any:
        if np.ndim(rate):
            raise TypeError("it is not clear which of two arrays is the upstream gradient")
        return np.cumsum((dy * np.cos(self._tape.pop()))[..., ::-1], axis=-1)[..., ::-1]

    def __getattr__(self, name: str) -> Any:
        if name in names.FORWARD or name in names.BACKWARD:
            return self if name in names.FORWARD else self._backward
        raise AttributeError(f"a stand-in for its child layers has no {name}; audit an instance")

    def __repr__(self) -> str:
        return "<a stand-in layer>"


def function_for(name: str, code: Code) -> np.ufunc | None:
    """For either half of a constructor's `(f, f_prime)`."""
    required = [each for method in code.builders[:1] for each in method.required]
    for function, derivative in itertools.pairwise(required):
        spellings = forward_spellings(names.snake(derivative))
        if name in (function, derivative) and names.snake(function) in spellings:
            return np.sin if name == function else np.cos
    return None


def given_stand_ins(guess: Guess) -> list[str]:
    """The arguments that hold one."""
    guessed = {n: v for n, v in guess.flat.items() if guess.slot(n).origin == "guess"}
    held = state.walk(guessed).items()
    return list(dict.fromkeys(path[0] for path, v in held if isinstance(v, Child | np.ufunc)))
