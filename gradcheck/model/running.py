"""Running a layer as its user would, on copies and with its random numbers held fixed."""

import copy
import random
import traceback
import warnings
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from gradcheck.model.dtypes import is_array
from gradcheck.model.example import Example, Layout
from gradcheck.model.layer import Array, BuildFailed, Inputs, Layer, Pullback

LAYER_FAILURES = (Exception, SystemExit)  # a layer's exit(0) must not end a run as a success

_REMARKS: ContextVar[dict[str, None] | None] = ContextVar("remarks", default=None)


IS_CHECKING = ContextVar("is_checking", default=False)  # such calls are not the user's program's


@contextmanager
def as_the_program() -> Iterator[None]:
    """Let a recording see the calls within, though a check makes them."""
    token = IS_CHECKING.set(False)
    try:
        yield
    finally:
        IS_CHECKING.reset(token)


def remark(text: str) -> None:
    """Say, from within a layer's run, what that run leaves out. The report will list it."""
    if (made := _REMARKS.get()) is not None:
        made[text] = None


@contextmanager
def remarks() -> Iterator[Collection[str]]:
    """Collect the remarks of the runs within."""
    made: dict[str, None] = {}
    token = _REMARKS.set(made)
    try:
        yield made
    finally:
        _REMARKS.reset(token)


@contextmanager
def preserved_state() -> Iterator[None]:
    """Silence the warnings that extreme inputs cause, and put the global generators back."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    token = IS_CHECKING.set(True)
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        IS_CHECKING.reset(token)
        np.random.set_state(numpy_state)
        random.setstate(python_state)


def run(layer: Layer, inputs: Inputs, seed: int) -> tuple[list[Any], Pullback]:
    seed_generators(seed)
    return layer.run(inputs)


def outputs(layer: Layer, inputs: Inputs, seed: int) -> list[Any]:
    seed_generators(seed)
    return layer.outputs(inputs)


def seed_generators(seed: int) -> None:
    np.random.seed(seed % 2**32)
    random.seed(seed)


def try_forward(layer: Layer, example: Example) -> list[Array] | None:
    """The outputs alone, in their own dtype. None outside the forward's domain."""
    try:
        arrays = [np.asarray(y) for y in outputs(layer, fresh_inputs(example), example.seed)]
    except LAYER_FAILURES:
        return None
    return arrays if all(np.isfinite(y).all() for y in arrays) else None


def fresh_inputs(example: Example) -> dict[str, Any]:
    return {name: fresh(value, example.layouts.get(name)) for name, value in example.inputs.items()}


def fresh(value: Any, layout: Layout | None = None) -> Any:
    """A copy for the layer to own, laid out in memory as asked."""
    if isinstance(value, np.random.Generator | np.random.RandomState):
        return copy.deepcopy(value)
    if not isinstance(value, np.ndarray):
        return value
    if layout == "strided" and value.ndim:
        return np.repeat(value, 2, axis=-1)[..., ::2]
    return value.copy(order="F" if layout == "transposed" else "C")


def copies(inputs: Inputs) -> dict[str, Any]:
    """Inputs that a forward may overwrite, native or lifted, each in the layout that it has."""
    return {k: v.copy(order="K") if is_array(v) else fresh(v) for k, v in inputs.items()}


def layout_of(array: Array) -> Layout | None:
    if array.flags.c_contiguous:
        return None
    return "transposed" if array.flags.f_contiguous else "strided"


def describe(failure: BaseException) -> str:
    """An exception on one line, with the place where the user's code raised it."""
    failure = failure.cause if isinstance(failure, BuildFailed) else failure
    ours = str(Path(__file__).parents[1])
    frames = [(f.f_code.co_filename, line) for f, line in traceback.walk_tb(failure.__traceback__)]
    theirs = [frame for frame in frames if not frame[0].startswith(ours)]
    outside_libraries = [frame for frame in theirs if "site-packages" not in frame[0]]
    message = " ".join(str(failure).split())[:200]
    text = f"{type(failure).__name__}: {message}" if message else type(failure).__name__
    for file, line in outside_libraries[-1:] or theirs[:1]:
        text += f" ({Path(file).name}:{line})"
    return text
