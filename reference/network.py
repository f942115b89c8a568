"""The two ways to join layers: one after another, and around a shortcut."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol, TypeAlias

from gradcheck.reference.common import Array
from gradcheck.reference.stateful import Stateful

Named: TypeAlias = dict[str, Array]  # parameters, or their gradients: {"2.branch.0.w": ...}


class Module(Protocol):
    """A layer, a block or a whole network. None keeps any state between calls."""

    def forward(self, x: Array) -> tuple[Array, Any]:
        """The output, and a cache of whatever `backward` will need."""

    def backward(self, dy: Array, cache: Any) -> tuple[Array, Named]:
        """The gradients for the input and for each of `parameters()`."""

    def parameters(self) -> Named: ...

    def with_parameters(self, parameters: Mapping[str, Array]) -> "Module":
        """The same architecture, holding these arrays."""


class Network:
    """Layers in a row: modules, or objects that keep their own cache. It may be empty."""

    def __init__(self, layers: Iterable[Any] = ()) -> None:
        self.layers = tuple(map(_as_module, layers))

    def __call__(self, x: Array) -> Array:
        return self.forward(x)[0]

    def forward(self, x: Array) -> tuple[Array, list[Any]]:
        caches = []
        for l, layer in enumerate(self.layers):
            try:
                x, cache = _pair(layer.forward(x))
            except ValueError as error:
                raise ValueError(f"In layer {l}, {layer}: {error}") from error
            caches.append(cache)
        return x, caches

    def backward(self, dy: Array, cache: list[Any]) -> tuple[Array, Named]:
        gradients = {}
        for l in reversed(range(len(self.layers))):
            dy, gradients[l] = self.layers[l].backward(dy, cache[l])
        return dy, _join(reversed(gradients.items()))

    def parameters(self) -> Named:
        return _join((l, layer.parameters()) for l, layer in enumerate(self.layers))

    def with_parameters(self, parameters: Mapping[str, Array]) -> "Network":
        return Network(
            layer.with_parameters(_part(parameters, l, layer))
            for l, layer in enumerate(self.layers)
        )

    def __repr__(self) -> str:
        return f"[{', '.join(map(str, self.layers))}]"


class Residual:
    """y = h(x) + F(x), for the branch F and the shortcut h. The f of f(y) is the next layer."""

    def __init__(self, branch: Iterable[Any], shortcut: Iterable[Any] = ()) -> None:
        self.branch = Network(branch)
        self.shortcut = Network(shortcut)

    def forward(self, x: Array) -> tuple[Array, Any]:
        F, branch_cache = self.branch.forward(x)
        h, shortcut_cache = self.shortcut.forward(x)
        if F.shape != h.shape:
            raise ValueError(
                f"the branch gives shape {F.shape} and the shortcut {h.shape}. "
                "Put a projection on the shortcut."
            )
        return h + F, (branch_cache, shortcut_cache)

    def backward(self, dy: Array, cache: Any) -> tuple[Array, Named]:
        # Both paths get the same dy, so neither may overwrite it.
        through_branch, dbranch = self.branch.backward(dy, cache[0])
        through_shortcut, dshortcut = self.shortcut.backward(dy, cache[1])
        dx = through_shortcut + through_branch
        return dx, _join([("branch", dbranch), ("shortcut", dshortcut)])

    def parameters(self) -> Named:
        return _join((name, path.parameters()) for name, path in self.paths().items())

    def with_parameters(self, parameters: Mapping[str, Array]) -> "Residual":
        branch, shortcut = (
            path.with_parameters(_part(parameters, name, path))
            for name, path in self.paths().items()
        )
        return Residual(branch.layers, shortcut.layers)

    def paths(self) -> dict[str, Network]:
        return {"branch": self.branch, "shortcut": self.shortcut}

    def __repr__(self) -> str:
        return f"Residual({self.branch}, {self.shortcut})".replace(", [])", ")")


def _as_module(layer: Any) -> Module:
    if isinstance(layer, type) or not hasattr(layer, "forward"):
        raise ValueError(f"{layer!r} is no layer. Give an object with a forward and a backward.")
    return Stateful(layer) if Stateful.suits(layer) else layer


def _pair(returned: tuple[Array, Any]) -> tuple[Array, Any]:
    """A bare output of two rows would unpack too."""
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise ValueError(
            "its forward must return (output, cache), or else its backward must take dy alone."
        )
    return returned


def _join(parts: Iterable[tuple[int | str, Named]]) -> Named:
    return {f"{key}.{name}": array for key, part in parts for name, array in part.items()}


def _part(parameters: Mapping[str, Array], key: int | str, module: Module) -> Named:
    return {name: parameters[f"{key}.{name}"] for name in module.parameters()}
