"""Calling a function, an `autograd.Function`, a custom operator or a module with named inputs."""

import copy
import functools
import inspect
from collections.abc import Callable, Hashable
from typing import Any

import torch
from torch import Tensor, nn
from torch._library.custom_ops import CustomOpDef

from gradcheck.errors import UsageError
from gradcheck.frameworks.calling import Interface, arrangement, cache_key, signature_of
from gradcheck.frameworks.torch.state import seeded
from gradcheck.frameworks.torch.tensors import is_inexact, require_dense
from gradcheck.layer import Inputs
from gradcheck.spec.trees import rebuild


class Target:
    """A plain callable. Its values arrive flat, and as tensors."""

    is_eval = False

    def __init__(self, forward: Any, tree: Inputs) -> None:
        self.forward = forward.apply if _is_subclass(forward, torch.autograd.Function) else forward
        self.tree = tree
        self.arrange = arrangement(
            signature_of(interface(forward).forward), list(tree), gapless=True
        )

    def bind(self, values: Inputs) -> Callable[[], Any]:
        args, kwargs = self.arrange(rebuild(self.tree, "", values))
        return functools.partial(self.forward, *args, **kwargs)


class ModuleTarget(Target):
    """A module or its class. Each run gets its own copy, so the user's is never touched."""

    def __init__(self, source: Any, tree: Inputs, device: torch.device, is_eval: bool) -> None:
        self.source, self.tree, self.device, self.is_eval = source, tree, device, is_eval
        signature = signature_of(interface(source).forward)
        self.options = _constructor_options(source, tree, signature)
        self.arrange = arrangement(signature, [name for name in tree if name not in self.options])
        self.built: dict[Hashable, nn.Module] = {}

    def parameters(self, values: Inputs) -> dict[str, Tensor]:
        return self._trainable(self._module(rebuild(self.tree, "", values), values))

    def bind(self, values: Inputs) -> Callable[[], Any]:
        arguments = rebuild(self.tree, "", values)
        module = self._module(arguments, values)
        given = {id(p): values[name] for name, p in self._trainable(module).items()}
        args, kwargs = self.arrange(arguments)
        return functools.partial(_copy(module, given), *args, **kwargs)

    def _trainable(self, module: nn.Module) -> dict[str, Tensor]:
        return {
            f"self.{name}" if name in self.tree else name: require_dense(parameter, name)
            for name, parameter in module.named_parameters()
            if parameter.requires_grad
        }

    def _module(self, arguments: Inputs, values: Inputs) -> nn.Module:
        options = {name: arguments[name] for name in self.options}
        key = tuple(map(_option_key, options.values()))
        if key not in self.built:
            self.built[key] = self._build(options, _working_dtype(values))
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

    def _build(self, options: Inputs, dtype: torch.dtype | None) -> nn.Module:
        with seeded(0, self.device), torch.no_grad():
            made = self.source(**options) if isinstance(self.source, type) else self.source
        module = _copy(made, {}).to(self.device).train(not self.is_eval)
        held = {t.dtype for t in (*module.parameters(), *module.buffers()) if is_inexact(t)}
        # float32 is only the default, while any other dtype was a choice.
        return module.to(dtype) if dtype and held == {torch.float32} else module


def is_module(forward: Any) -> bool:
    return isinstance(forward, nn.Module) or _is_subclass(forward, nn.Module)


def interface(target: Any) -> Interface:
    owner = getattr(target, "__self__", target)
    if _is_subclass(owner, torch.autograd.Function):
        takes_ctx = owner.setup_context is torch.autograd.Function.setup_context
        return Interface(owner.__name__, functools.partial(owner.forward, *[None] * takes_ctx))
    if _is_subclass(target, nn.Module):
        forward, build = (functools.partial(f, None) for f in (target.forward, target.__init__))
        return Interface(target.__name__, forward, build, functools.partial(_shapes, target))
    if isinstance(target, nn.Module):
        return Interface("layer", target.forward, None, functools.partial(_shapes, target))
    function = target._init_fn if isinstance(target, CustomOpDef) else target
    return Interface(getattr(function, "__name__", "layer"), function)


def _shapes(source: Any) -> list[tuple[int, ...]]:
    try:
        with seeded(0, torch.device("cpu")):
            module = source() if isinstance(source, type) else source
        return [tuple(parameter.shape) for parameter in module.parameters()]
    except Exception:  # it needs arguments, or is lazy, so its sizes are ours to choose
        return []


def _constructor_options(source: Any, tree: Inputs, forward: inspect.Signature | None) -> list[str]:
    """The inputs that a class takes when it is built, and not when it is called."""
    if not isinstance(source, type):
        return []
    constructors = [vars(kind).get("__init__") for kind in source.__mro__]
    taken = {name for init in filter(None, constructors) for name in _parameters(init)}
    options = [n for n in tree if n in taken and n not in (forward.parameters if forward else ())]
    try:
        inspect.signature(source.__init__).bind(None, **dict.fromkeys(options))  # type: ignore[misc]
    except TypeError as mismatch:
        raise UsageError(
            f"{source.__name__} cannot be built from these inputs: {mismatch}. "
            "Add its constructor's arguments to inputs, or pass an instance."
        ) from None
    return options


def _parameters(function: Any) -> list[str]:
    signature = signature_of(function)
    return list(signature.parameters) if signature else []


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


def _is_subclass(obj: Any, base: type) -> bool:
    return isinstance(obj, type) and issubclass(obj, base)
