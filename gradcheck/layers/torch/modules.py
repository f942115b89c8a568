"""A torch module for each run: built once for its options, and then copied."""

import copy
import inspect
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

from gradcheck.errors import UsageError
from gradcheck.layers.binding import Binding, Code
from gradcheck.layers.keys import cache_key
from gradcheck.layers.signature import Method
from gradcheck.layers.torch import private
from gradcheck.layers.torch.state import seeded
from gradcheck.layers.torch.tensors import is_inexact, require_dense
from gradcheck.model.layer import BuildFailed, Inputs
from gradcheck.model.trees import rebuild


class Modules:
    """Makes copies of a module, or of its class, so that the user's own is never touched."""

    def __init__(self, binding: Binding, device: torch.device) -> None:
        self.binding, self.device = binding, device
        self.source, self.tree = binding.code.original, binding.tree
        self.options = _constructor_options(binding.code, self.tree)
        passed = [name for name in self.tree if name not in self.options]
        self.arrange = binding.code.forward.arrangement("forward", passed)
        self.names: set[str] = set()  # of all the parameters so far
        self.note = ""  # on a conversion that the user may not expect
        self.built: dict[Hashable, nn.Module] = {}

    def parameters(self, values: Inputs) -> dict[str, Tensor]:
        held = self._trainable(self._module(rebuild(self.tree, "", values), values))
        self.names.update(held)
        return held

    def copy(self, values: Inputs) -> nn.Module:
        """A module of our own, with the parameters among `values`."""
        module = self._module(rebuild(self.tree, "", values), values)
        return _copy(module, {id(p): values[name] for name, p in self._trainable(module).items()})

    def key(self, values: Inputs) -> Hashable:
        """The same for any values that one module serves."""
        arguments = rebuild(self.tree, "", values) if self.options else {}
        return tuple(_option_key(arguments[name]) for name in self.options)

    def _trainable(self, module: nn.Module) -> dict[str, Tensor]:
        held = {
            f"self.{name}" if name in self.tree else name: require_dense(parameter, name)
            for name, parameter in module.named_parameters()
            if parameter.requires_grad
        }
        return {name: parameter for name, parameter in held.items() if self.binding.wants(name)}

    def _module(self, arguments: Inputs, values: Inputs) -> nn.Module:
        if (key := self.key(values)) not in self.built:
            module = self._build({name: arguments[name] for name in self.options})
            self.built[key] = self._in_dtype(module, _working_dtype(values), arguments)
        if not any(map(nn.parameter.is_lazy, self.built[key].parameters())):
            return self.built[key]
        args, kwargs = self.arrange(arguments)
        shapes = (key, *(x.shape for x in (*args, *kwargs.values()) if isinstance(x, Tensor)))
        if shapes not in self.built:
            lazy = _copy(self.built[key], {})
            with seeded(0, self.device), torch.no_grad():
                lazy(*args, **kwargs)
            self.built[shapes] = lazy
        return self.built[shapes]

    def _build(self, options: Inputs) -> nn.Module:
        try:
            with seeded(0, self.device), torch.no_grad():
                made = self.source(**options) if isinstance(self.source, type) else self.source
        except Exception as error:
            raise BuildFailed(error) from error
        return _copy(made, {}).to(self.device).train(self.binding.training is not False)

    def _in_dtype(
        self, module: nn.Module, dtype: torch.dtype | None, arguments: Inputs
    ) -> nn.Module:
        """float32 is only the default, while any other dtype was a choice.

        But an instance may ship with float32 weights and narrower inputs, if it runs so.
        """
        held = {t.dtype for t in (*module.parameters(), *module.buffers()) if is_inexact(t)}
        if dtype in (None, torch.float32) or held != {torch.float32} or self.binding.autocast:
            return module
        if dtype is torch.float64 or isinstance(self.source, type):
            return module.to(dtype)
        if self._failure(module, arguments) is None:
            return module
        if (failure := self._failure(module.to(dtype), arguments)) is not None:
            raise BuildFailed(failure)  # these inputs settle nothing, so the next will be asked
        self.note = f"The module was converted to {dtype}, as its forward raises in mixed dtypes."
        return module

    def _failure(self, module: nn.Module, arguments: Inputs) -> Exception | None:
        args, kwargs = private.tree_map_only(Tensor, Tensor.clone, self.arrange(arguments))
        try:
            with seeded(0, self.device):
                _copy(module, {})(*args, **kwargs)
        except Exception as failure:
            return failure
        return None


def _constructor_options(code: Code, tree: Inputs) -> list[str]:
    """The inputs that a class takes when it is built, and not when it is called."""
    if not isinstance(source := code.original, type):
        return []
    constructors = [vars(kind).get("__init__") for kind in source.__mro__]
    taken = {name for init in filter(None, constructors) for name in Method.of(init).parameters}
    options = [n for n in tree if n in taken and n not in code.forward.parameters]
    try:
        inspect.signature(source.__init__).bind(None, **dict.fromkeys(options))  # type: ignore[misc]
    except TypeError as mismatch:
        raise UsageError(
            f"{source.__name__} cannot be built from these inputs: {mismatch}. "
            "Add its constructor's arguments to inputs, or pass an instance."
        ) from None
    return options


def parameter_shapes(code: Code, given: Inputs) -> list[tuple[int, ...]]:
    """Empty for what is no module, needs arguments or is lazy: its sizes are ours to choose."""
    with suppress(Exception), seeded(0, torch.device("cpu")):
        module = code.owner() if code.builders else code.owner
        return [tuple(parameter.shape) for parameter in module.parameters()]
    return []


def _option_key(value: Any) -> Hashable:
    return cache_key(value.tolist() if isinstance(value, Tensor) else value)


def _working_dtype(values: Inputs) -> torch.dtype | None:
    dtypes = (value.dtype.to_real() for value in values.values() if is_inexact(value))
    return next(dtypes, None)


def _copy(module: nn.Module, replacements: dict[int, Any]) -> nn.Module:
    """A deep copy with some tensors replaced, by id, so that tied weights stay tied."""
    cached = {  # results of an earlier forward, which torch refuses to copy
        id(value): value.detach()
        for part in module.modules()
        for value in vars(part).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    return copy.deepcopy(module, cached | replacements)
