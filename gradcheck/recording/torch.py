"""The calls of torch's Functions and custom operators, which all pass through `Function.apply`."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from gradcheck.layers.signature import Method
from gradcheck.layers.torch import LIBRARY, operators, private
from gradcheck.layers.torch.tensors import require_dense, strided_copy
from gradcheck.model.running import IS_CHECKING
from gradcheck.model.spec import Call, Spec
from gradcheck.recording import arguments, cutting
from gradcheck.recording.paths import path_in_model
from gradcheck.recording.recorder import Recorder
from gradcheck.recording.sightings import Sighting, key_of, kind_of, sighting_of

__tracebackhide__ = True
MOST_CLASSES = 4096


class Observer:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._by_class: dict[type, Sighting | None] = {}
        recorder.taps.add(private.apply_in_python(), self._apply)

    def search(self, namespace: Mapping[str, Any]) -> None:
        for value in list(namespace.values()):
            if type(value) is type(Function) and value.backward is not Function.backward:
                self._sighting(value)
            elif type(value) is private.CustomOp:
                self._of_operator(value, *private.custom_op_parts(value))

    def _apply(self, original: Callable[..., Any], kind: type, /, *args: Any, **kwargs: Any) -> Any:
        sighting = self._by_class[kind] if kind in self._by_class else self._sighting(kind)
        if sighting and self.recorder.cut:
            is_cut = (sighting.module, sighting.attribute) in self.recorder.cut
            result = original(kind, *args, **kwargs)
            return cutting.constant(result) if is_cut else result
        if sighting and torch.is_grad_enabled() and not IS_CHECKING.get():
            self.recorder.begin_forward(sighting)
            self._see(sighting, kind, args, kwargs)
        return original(kind, *args, **kwargs)

    def _see(self, sighting: Sighting, kind: Any, args: Sequence[Any], kwargs: Any) -> None:
        values = (*args, *kwargs.values())
        tensors = [value for value in values if isinstance(value, Tensor)]
        if not any(tensor.requires_grad for tensor in tensors):
            return
        device = tensors[0].device.type
        is_narrowed = device != "meta" and torch.is_autocast_enabled(device)
        autocast = torch.get_autocast_dtype(device) if is_narrowed else None
        slot = sighting.visit((autocast, key_of(values)), lambda: (autocast, kind_of(values)))
        if slot.is_due:
            rule = kind.vjp if kind.backward is Function.backward else kind.backward
            sighting.has_run |= not self.recorder.taps.add(rule, self._backward)
            slot.is_trained = True
            sighting.keep(slot, partial(_call, sighting.spec, kind, args, kwargs, autocast))

    def _backward(self, original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """A subclass may inherit it, so the node says whose it is."""
        kinds = filter(None, map(operators.function_of, args[:2]))  # a class method has `cls` first
        sighting = self._by_class.get(next(kinds, Function))
        if sighting and not IS_CHECKING.get():
            self.recorder.begin_backward(sighting)
        return original(*args, **kwargs)

    def _sighting(self, kind: Any) -> Sighting | None:
        if len(self._by_class) > MOST_CLASSES:  # a program may define one for each call
            self._by_class.clear()
        if operators.is_generated(kind):
            found = self._of_operator(*operators.operator_of(kind))
        else:
            found = sighting_of(self.recorder, Spec(kind), kind, kind.backward, "torch")
        self._by_class[kind] = found
        return found

    def _of_operator(self, operator: Any, named: Any, rule: Any) -> Sighting | None:
        return rule and sighting_of(
            self.recorder, Spec(operator, framework="torch"), named, rule, "torch"
        )


def _call(spec: Spec, kind: Any, args: Sequence[Any], kwargs: Any, autocast: Any) -> Call:
    is_operator = not inspect.isclass(spec.forward)
    if is_operator:
        args, kwargs = operators.arguments_of(args)
    forward = spec.forward if is_operator else kind
    method: Method = LIBRARY.code(forward, None).forward
    inputs = arguments.copied(arguments.by_name(method, args, kwargs), Tensor, _copy)
    return Call(inputs, forward=forward, autocast=autocast, path=path_in_model())


def _copy(tensor: Tensor) -> Tensor:
    plain = require_dense(tensor, "An input").detach()
    plain.data_ptr()  # raises under torch.func, whose tensors mean nothing afterwards
    return strided_copy(plain, plain.device).requires_grad_(tensor.requires_grad)
