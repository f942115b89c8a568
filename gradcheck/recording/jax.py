"""The calls of JAX's `custom_vjp` and `custom_jvp`, which show as they are traced."""

import functools
import inspect
import itertools
import sys
from collections.abc import Mapping
from contextlib import suppress
from types import CellType, FunctionType, MethodType
from typing import Any

import jax
import numpy as np

from gradcheck.layers.jax.trees import Tree
from gradcheck.layers.signature import Method
from gradcheck.model.dtypes import is_inexact
from gradcheck.model.running import IS_CHECKING
from gradcheck.model.spec import Call, Spec
from gradcheck.recording import arguments, cutting
from gradcheck.recording.paths import path_in_model
from gradcheck.recording.recorder import Recorder
from gradcheck.recording.sightings import Sighting, Slot, key_of, kind_of, sighting_of
from gradcheck.recording.taps import with_closure

__tracebackhide__ = True
KINDS = {jax.custom_vjp: "bwd", jax.custom_jvp: "jvp"}  # and the attribute that holds the rule


class Observer:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        for kind, attribute in KINDS.items():
            recorder.taps.add(kind.__call__, functools.partial(self._call, attribute))
        if recorder.is_whole:  # or what was traced before would not show
            jax.clear_caches()  # type: ignore[no-untyped-call]

    def search(self, namespace: Mapping[str, Any]) -> None:
        for value in list(namespace.values()):
            attribute = KINDS.get(type(value))
            if attribute and getattr(value, "__module__", None) == namespace.get("__name__"):
                self._sighting(value, attribute)

    def _call(self, attribute: str, original: Any, layer: Any, /, *args: Any, **kwargs: Any) -> Any:
        sighting = self._sighting(layer, attribute)
        if sighting and self.recorder.cut:
            result = original(layer, *args, **kwargs)
            return cutting.constant(result) if self.recorder.cut_of(sighting) else result
        if sighting is None or IS_CHECKING.get():
            return original(layer, *args, **kwargs)
        self.recorder.begin_forward(sighting)
        values = [*jax.tree.leaves((args, kwargs)), *_closed_over(layer)]
        is_staged = any(_is_abstract(value) for value in values)
        slot = sighting.visit((is_staged, key_of(values)), lambda: (is_staged, kind_of(values)))
        if slot.is_due:
            sighting.keep(slot, functools.partial(_call, layer, args, kwargs))
        if not slot.is_trained or self.recorder.steps:
            layer = _twin(layer)
            rule = self._watched(getattr(layer, attribute), sighting, slot, is_staged)
            setattr(layer, attribute, rule)
        return original(layer, *args, **kwargs)

    def _watched(self, rule: Any, sighting: Sighting, slot: Slot, is_staged: bool) -> Any:
        """A compiled step runs no Python, so only a callback can count its passes."""
        recorder, passes = self.recorder, itertools.count(1)

        def count() -> None:
            if next(passes) == recorder.steps:
                recorder.interrupt()

        @functools.wraps(rule)
        def watched(*args: Any, **kwargs: Any) -> Any:
            sighting.has_run = slot.is_trained = True
            if recorder.steps and is_staged:
                jax.debug.callback(count)
            elif recorder.is_on:
                recorder.begin_backward(sighting)
            return rule(*args, **kwargs)

        return watched

    def _sighting(self, layer: Any, attribute: str) -> Sighting | None:
        if (rule := getattr(layer, attribute)) is None:
            return None
        named = _innermost(layer.fun)
        is_own = self.recorder.is_wanted(str(getattr(named, "__module__", "")))
        named = named if is_own else _innermost(rule)  # a rule of one's own for JAX's function
        held = vars(sys.modules.get(named.__module__, sys)) if hasattr(named, "__module__") else {}
        name = next((name for name, value in list(held.items()) if value is layer), "")
        return sighting_of(self.recorder, Spec(layer), named, rule, "jax", name)


def _twin(layer: Any) -> Any:
    """`copy` cannot make one, as its class takes arguments to `__new__`."""
    twin = object.__new__(type(layer))
    vars(twin).update(vars(layer))
    return twin


def _innermost(function: Any) -> Any:
    function = inspect.unwrap(function)
    return _innermost(function.func) if isinstance(function, functools.partial) else function


def _closed_over(layer: Any) -> list[Any]:
    """The options of a closure tell its calls apart, as arguments do."""
    return [_contents(cell) for cell in getattr(layer.fun, "__closure__", None) or ()]


def _contents(cell: CellType) -> Any:
    with suppress(ValueError):  # not yet assigned
        return cell.cell_contents
    return None


def _is_abstract(value: Any) -> bool:
    return isinstance(value, jax.core.Tracer) and value.to_concrete_value() is None  # type: ignore[no-untyped-call]


def _call(layer: Any, args: Any, kwargs: Any) -> Call:
    inputs = arguments.by_name(Method.of(layer), args, kwargs)
    trees = [Tree(value, name) for name, value in inputs.items()]
    made_up = [n for tree in trees for n, x in zip(tree.names, tree.leaves) if _is_abstract(x)]
    lasting = _Lasting()
    inputs = arguments.copied(lasting(inputs), np.ndarray, np.array)
    return Call(inputs, forward=lasting(layer), path=path_in_model(), made_up=made_up)


class _Lasting:
    """Copies values and closures without their tracers, which mean nothing once a trace ends."""

    def __init__(self) -> None:
        self._copies: dict[int, Any] = {}
        self._rng = np.random.default_rng(0)

    def __call__(self, tree: Any) -> Any:
        if type(tree) is dict:  # JAX would sort its keys
            return {key: self(value) for key, value in tree.items()}
        leaves, structure = jax.tree.flatten(tree)
        copies = [self._once(leaf) for leaf in leaves]
        is_same = all(new is old for new, old in zip(copies, leaves))
        return tree if is_same else jax.tree.unflatten(structure, copies)

    def _once(self, leaf: Any) -> Any:
        if id(leaf) not in self._copies:
            self._copy(leaf)
        return self._copies.setdefault(id(leaf), leaf)

    def _copy(self, leaf: Any) -> None:
        """A rule often refers to its own function, so each copy is noted before it is filled."""
        if isinstance(leaf, jax.Array | jax.core.Tracer):
            self._copies[id(leaf)] = self._array(leaf)
        elif isinstance(leaf, FunctionType) and "<locals>" in leaf.__code__.co_qualname:
            cells = [CellType() for _ in leaf.__closure__ or ()]
            self._copies[id(leaf)] = twin = with_closure(leaf, tuple(cells))
            for cell, old in zip(cells, leaf.__closure__ or ()):
                cell.cell_contents = self._held(_contents(old))
            twin.__defaults__ = self._held(leaf.__defaults__)
        elif isinstance(leaf, MethodType):
            self._copies[id(leaf)] = MethodType(leaf.__func__, self._held(leaf.__self__))
        elif type(leaf) is functools.partial:
            parts = self._held((leaf.func, leaf.args, leaf.keywords))
            self._copies[id(leaf)] = functools.partial(parts[0], *parts[1], **parts[2])
        elif type(leaf) in KINDS:
            self._copies[id(leaf)] = other = _twin(leaf)
            vars(other).update(self(vars(leaf)))

    def _held(self, value: Any) -> Any:
        """What a closure holds stays as it is, if it cannot be taken apart."""
        with suppress(Exception):
            return self(value)
        return value

    def _array(self, leaf: Any) -> Any:
        is_key = jax.numpy.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        if _is_abstract(leaf):
            if is_key:
                with jax.ensure_compile_time_eval():
                    return jax.random.split(jax.random.key(0), leaf.shape)
            values = self._rng.uniform(0.1, 0.9, leaf.shape)  # within nearly any domain
            return np.asarray(values if is_inexact(leaf) else np.round(values), leaf.dtype)
        concrete = leaf.to_concrete_value() if isinstance(leaf, jax.core.Tracer) else leaf  # type: ignore[no-untyped-call]
        return concrete if is_key else np.array(concrete)
