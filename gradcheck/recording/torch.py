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
            result = original(kind, *args, **kwargs)
            return cutting.constant(result) if self.recorder.cut_of(sighting) else result
        if not sighting or not torch.is_grad_enabled() or IS_CHECKING.get():
            return original(kind, *args, **kwargs)
        self.recorder.begin_forward(sighting)
        self._see(sighting, kind, args, kwargs)
        result = original(kind, *args, **kwargs)
        if self.recorder.steps or not sighting.has_run:
            self._await_backward(sighting, result)
        return result

    def _see(self, sighting: Sighting, kind: Any, args: Sequence[Any], kwargs: Any) -> None:
        values = (*args, *kwargs.values()) if kwargs else args
        for value in values:
            if isinstance(value, Tensor) and value.requires_grad and not value.is_meta:
                device = "cpu" if value.is_cpu else value.device.type
                break
        else:
            return
        autocast = torch.is_autocast_enabled(device) and torch.get_autocast_dtype(device)
        slot = sighting.visit((autocast, key_of(values)), lambda: (autocast, kind_of(values)))
        if slot.is_due:
            slot.is_trained = True
            sighting.keep(slot, partial(_call, sighting.spec, kind, args, kwargs, autocast or None))

    def _await_backward(self, sighting: Sighting, result: Any) -> None:
        """The hook goes on the node, as torch.compile must find the backward unchanged."""

        def hook(_: Any) -> None:
            if self.recorder.is_on and not IS_CHECKING.get():
                self.recorder.begin_backward(sighting)

        outputs = (each for each in private.tree_leaves(result) if isinstance(each, Tensor))
        if node := next(filter(None, (each.grad_fn for each in outputs)), None):
            node.register_prehook(hook)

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
