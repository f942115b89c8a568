"""Which framework an object belongs to, told without importing any."""

import sys
from collections.abc import Iterator
from typing import Any

from gradcheck.errors import UsageError
from gradcheck.spec import Spec
from gradcheck.spec.trees import children

FRAMEWORKS = ("numpy", "torch", "jax")
PACKAGES = {"torch": "torch", "jax": "jax", "jaxlib": "jax"}
RULE_ATTRIBUTES: dict[str | None, tuple[str, ...]] = {
    "torch": ("_backward_fn", "backward"),  # of a custom operator, and of an autograd.Function
    "jax": ("bwd", "jvp"),
}


def framework_of(spec: Spec) -> str:
    """The framework that a Spec names, or that its target or inputs show."""
    if spec.framework is None:
        shown = map(maker_of, (spec.forward, *_values(spec.inputs)))
        return next(filter(None, shown), "numpy")
    if spec.framework not in FRAMEWORKS:
        raise UsageError(
            f"framework={spec.framework!r} is unknown. Choose from: {', '.join(FRAMEWORKS)}."
        )
    return spec.framework


def finds(obj: Any) -> bool:
    """Whether `obj` is a torch or JAX layer that is worth auditing."""
    if (torch := sys.modules.get("torch")) and maker_of(obj) == "torch":
        kind: Any = obj if isinstance(obj, type) else type(obj)
        if torch.autograd.Function in kind.__mro__:
            return bool(kind.forward is not torch.autograd.Function.forward)
        if torch.nn.Module in kind.__mro__:
            return bool(kind.forward is not torch.nn.Module.forward)
        return isinstance(obj, torch.library.CustomOpDef) and obj._backward_fn is not None
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(obj, jax.custom_vjp | jax.custom_jvp)


def backward_of(forward: Any) -> Any:
    """The derivative rule that a target holds, or None."""
    owner = getattr(forward, "__self__", forward)  # Function.apply is bound to its class
    names = RULE_ATTRIBUTES.get(maker_of(owner), ("backward",))
    return next(filter(None, (getattr(owner, name, None) for name in names)), None)


def maker_of(obj: Any) -> str | None:
    """The framework that defines this object, its class, or a class that it inherits from."""
    owner = getattr(obj, "__self__", None)  # Function.apply is bound to its class
    for part in (obj, owner):
        kinds = (part if isinstance(part, type) else type(part)).__mro__
        for origin in (part, *kinds):
            package = str(getattr(origin, "__module__", "")).partition(".")[0]
            if package in PACKAGES:
                return PACKAGES[package]
    return None


def _values(tree: Any) -> Iterator[Any]:
    for _, _, child in children(tree, ""):
        yield child
        yield from _values(child)
