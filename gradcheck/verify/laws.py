"""The laws of docs/maths.md as properties. Each is judged layer by layer, going backwards."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from gradcheck.model.layer import Array
from gradcheck.oracle.differences import Differences
from gradcheck.precise import Multiprecision, Patcher
from gradcheck.reference import Feedforward, Module, Network, Residual, Trace
from gradcheck.report import Report
from gradcheck.strategies import FeedforwardCase, NetworkCase
from gradcheck.verify.gradients import check_pair, layer_inputs, tail

R1_BITS = 256
R1_TOLERANCE = 2.0**-200  # the two sides differ only in the order of their sums


def bp1(case: FeedforwardCase, seed: int) -> Iterator[Report]:
    yield _delta_is_dC_dz(case, len(case.network.weights) - 1, seed)


def bp2(case: FeedforwardCase, seed: int) -> Iterator[Report]:
    for l in reversed(range(len(case.network.weights) - 1)):
        yield _delta_is_dC_dz(case, l, seed)


def bp3(case: FeedforwardCase, seed: int) -> Iterator[Report]:
    return _each_layer(case, "b", seed, lambda trace, l: trace.delta[l].sum(axis=0))


def bp4(case: FeedforwardCase, seed: int) -> Iterator[Report]:
    def summed_over_samples(trace: Trace, l: int) -> Array:
        below = trace.a[l - 1] if l else case.x
        products: Array = np.einsum("nk,nj->jk", below, trace.delta[l])
        return products

    return _each_layer(case, "w", seed, summed_over_samples)


def batch_is_mean_of_online(case: FeedforwardCase, seed: int) -> Iterator[Report]:
    network, x, y = case

    def batch_cost(**parameters: Array) -> float:
        return network.with_parameters(parameters).evaluate(x, y)

    def mean_of_online(dcost: Array, **parameters: Array) -> list[Array]:
        model = network.with_parameters(parameters)
        online = [model.gradients(x[[i]], y[[i]])[1] for i in range(len(x))]
        return [dcost * sum(each[name] for each in online) / len(x) for name in parameters]

    yield check_pair("", batch_cost, mean_of_online, network.parameters(), seed)


def r1(case: NetworkCase, seed: int) -> Iterator[Report]:
    """x[L] = x[l] + the sum of the branches from l on, with both sides run in mpmath."""
    for l, x in reversed(list(enumerate(layer_inputs(case)))):
        error = _r1_error(Network(case.network.layers[l:]), x)
        method = Differences.name
        report = Report(f"layer {l}", "pass", method, error, R1_TOLERANCE, judged_by={method: 1})
        reason = f"x[L] departs from x[{l}] plus the sum of the branches by {error:.2g} of its size"
        yield report if error <= R1_TOLERANCE else replace(report, verdict="wrong", reason=reason)


def r2(case: NetworkCase, seed: int) -> Iterator[Report]:
    """The network's dloss/dx[l], against mpmath's derivative by x[l] of the right side of R1."""
    for l, x in reversed(list(enumerate(layer_inputs(case)))):
        yield _judge_r2(f"layer {l}", Network(case.network.layers[l:]), x, seed)


def _delta_is_dC_dz(case: FeedforwardCase, l: int, seed: int) -> Report:
    network, x, y = case
    z = network.forward(x)[0][l]
    # With w = I and b = 0 in its first layer, the tail takes z[l] itself as input.
    after, width = tail(network, l), z.shape[1]
    from_z = after.with_parameters(
        after.parameters() | {"w0": np.eye(width), "b0": np.zeros(width)}
    )
    return check_pair(
        f"layer {l}, {network.activations[l]}",
        lambda z: from_z.evaluate(z, y),
        lambda dcost, z: dcost * from_z.trace(z, y).delta[0],
        {"z": z},
        seed,
    )


def _each_layer(
    case: FeedforwardCase, kind: str, seed: int, formula: Callable[[Trace, int], Array]
) -> Iterator[Report]:
    """That `formula` gives the gradient for each layer's "w", or for each layer's "b"."""
    network, x, y = case
    parameters = network.parameters()

    def judge_layer(l: int) -> Report:
        def holding(varied: dict[str, Array]) -> Feedforward:
            return network.with_parameters(parameters | varied)

        return check_pair(
            f"layer {l}, {network.activations[l]}",
            lambda **varied: holding(varied).evaluate(x, y),
            lambda dcost, **varied: dcost * formula(holding(varied).trace(x, y), l),
            {f"{kind}{l}": parameters[f"{kind}{l}"]},
            seed,
        )

    return map(judge_layer, reversed(range(len(network.weights))))


def _input_plus_branches(layers: Sequence[Module], x: Array) -> Array:
    branches = []
    x_i = x
    for layer in layers:
        branches += [layer.branch(x_i)] if isinstance(layer, Residual) else []
        x_i, _ = layer.forward(x_i)
    return x + sum(branches)


def _r1_error(network: Network, x: Array) -> float:
    arithmetic = Multiprecision(R1_BITS)

    def relative_gap() -> float:
        exact = arithmetic.lift(x)
        sides = network(exact), _input_plus_branches(network.layers, exact)
        gap, size = (np.abs(arithmetic.lower(v)).max() for v in (sides[0] - sides[1], sides[1]))
        return float(gap / size)

    return Patcher().run(arithmetic, relative_gap, lambda: network(x))[0]


def _judge_r2(where: str, network: Network, x: Array, seed: int) -> Report:
    return check_pair(
        where,
        lambda x: _input_plus_branches(network.layers, x),
        lambda dy, x: network.backward(dy, network.forward(x)[1])[0],
        {"x": x},
        seed,
    )
