"""The claim that a network's gradients are right: as a whole, and one layer at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gradcheck.model.layer import Array
from gradcheck.model.spec import Spec
from gradcheck.pipeline import check_spec
from gradcheck.reference import Feedforward, Module, Network, Residual
from gradcheck.report import Report
from gradcheck.strategies import FeedforwardCase, NetworkCase

JUNCTION = "Each path is right alone. Look at their sum, and at what they share: x, dy or a cache."


def check_pair(
    where: str,
    forward: Callable[..., Any],
    backward: Callable[..., Any],
    inputs: Mapping[str, Array],
    seed: int,
) -> Report:
    """A backward must work from its arguments alone, since it too may be run in mpmath."""
    spec = Spec(forward, backward, inputs=inputs)
    # Diagnosing a whole network is slow, and is wasted once the layer has been found.
    report = check_spec(spec, seed=seed, screen=False, diagnose=bool(where))
    return replace(report, name=where, location="")


def whole_feedforward(case: FeedforwardCase, seed: int) -> Iterator[Report]:
    yield _judge_feedforward("", case, seed)


def feedforward_by_layer(case: FeedforwardCase, seed: int) -> Iterator[Report]:
    """Ever longer tails of the network, so that the first to fail begins with the culprit."""
    network, x, y = case
    below = [x, *network.forward(x)[1]]
    for l in reversed(range(len(network.weights))):
        where = f"layer {l}, {network.activations[l]}"
        yield _judge_feedforward(where, FeedforwardCase(tail(network, l), below[l], y), seed, l)


def whole_network(case: NetworkCase, seed: int) -> Iterator[Report]:
    yield _judge_layer("", case.network, (), case.x, seed)


def network_by_layer(case: NetworkCase, seed: int, path: str = "") -> Iterator[Report]:
    """Each layer with all that follows it, going backwards. A block comes after its own parts."""
    layers = case.network.layers
    for l, x in reversed(list(enumerate(layer_inputs(case)))):
        for name, part in _parts(layers[l], f"{path}{l}.").items():
            yield from network_by_layer(NetworkCase(part, x), seed, name)
        report = _judge_layer(f"layer {path}{l}, {layers[l]}", layers[l], layers[l + 1 :], x, seed)
        yield replace(report, notes=(JUNCTION,)) if isinstance(layers[l], Residual) else report


def tail(network: Feedforward, l: int) -> Feedforward:
    weights, biases, activations = network.weights, network.biases, network.activations
    return Feedforward(weights[l:], biases[l:], activations[l:], network.cost)


def layer_inputs(case: NetworkCase) -> list[Array]:
    inputs = [case.x]
    for layer in case.network.layers:
        inputs.append(layer.forward(inputs[-1].copy())[0])  # a user's layer may work in place
    return inputs[:-1]


def _parts(layer: Module, path: str) -> dict[str, Network]:
    if isinstance(layer, Residual):
        return {f"{path}{name}.": part for name, part in layer.paths().items()}
    return {path: layer} if isinstance(layer, Network) else {}


def _judge_feedforward(where: str, case: FeedforwardCase, seed: int, first: int = 0) -> Report:
    """The inputs are named as in the network that this one is the tail of, from layer `first`."""
    network, x, y = case
    names = {f"{name[0]}{int(name[1:]) + first}": name for name in network.parameters()}

    def holding(parameters: Mapping[str, Array]) -> Feedforward:
        return network.with_parameters({names[name]: p for name, p in parameters.items()})

    def forward(x: Array, **parameters: Array) -> float:
        return holding(parameters).evaluate(x, y)

    def backward(dcost: Array, x: Array, **parameters: Array) -> list[Array]:
        model = holding(parameters)
        gradients = [model.trace(x, y).dx, *model.gradients(x, y)[1].values()]
        return [dcost * gradient for gradient in gradients]

    inputs = {"x": x, **dict(zip(names, network.parameters().values()))}
    return check_pair(where, forward, backward, inputs, seed)


def _judge_layer(where: str, layer: Module, rest: Sequence[Module], x: Array, seed: int) -> Report:
    """The gradients for one layer's input and parameters, through the layers that follow it."""

    def forward(x: Array, **parameters: Array) -> Array:
        return Network([layer.with_parameters(parameters), *rest])(x)

    def backward(dy: Array, x: Array, **parameters: Array) -> list[Array | None]:
        network = Network([layer.with_parameters(parameters), *rest])
        dx, gradients = network.backward(dy, network.forward(x.copy())[1])
        return [dx, *(gradients.get(f"0.{name}") for name in parameters)]

    return check_pair(where, forward, backward, {"x": x, **layer.parameters()}, seed)
