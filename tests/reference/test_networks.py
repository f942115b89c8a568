import sys

import numpy as np
import pytest

from gradcheck import reference as ref
from gradcheck.reference import operations as ops


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_backprop_on_one_unit_by_hand():
    cost, dw, db = ref.backprop(
        [np.zeros((1, 1))], [np.zeros(1)], np.full((1, 1), 2), np.ones((1, 1))
    )
    assert (cost, dw[0].item(), db[0].item()) == (1 / 8, -1 / 4, -1 / 8)


def test_a_trace_opens_every_layer(rng):
    network = ref.Feedforward.random([4, 3, 2], ["relu", "softmax"], "cross_entropy")
    x, y = rng.normal(size=(5, 4)), np.eye(2)[[0, 1, 1, 0, 1]]
    trace = network.trace(x, y)
    for arrays in (trace.z, trace.a, trace.delta):
        assert [array.shape for array in arrays] == [(5, 3), (5, 2)]
    np.testing.assert_allclose(trace.delta[-1], (trace.a[-1] - y) / 5)
    assert trace.dx.shape == x.shape


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("cost", "output"), [(c, o) for c in ref.COSTS for o in ref.COSTS[c]])
def test_large_inputs_stay_finite_and_silent(cost, output):
    x = np.array([[-1e5, 800.0, 0.0], [1e5, -800.0, 40.0]])
    value, dw, db = ref.backprop([np.eye(3)], [np.zeros(3)], x, np.eye(3)[:2], output, cost)
    assert np.isfinite([value, *dw[0].flat, *db[0]]).all()


def test_saturated_slopes_keep_their_digits():
    z = np.array([-300.0, 300.0])
    np.testing.assert_allclose(ref.ACTIVATIONS["sigmoid"].backward(1, z), np.exp(-300), 1e-14)
    np.testing.assert_allclose(ref.ACTIVATIONS["tanh"].backward(1, z), 4 * np.exp(-600), 1e-14)


def test_convolution_against_a_loop_over_pixels(rng):
    x, w, b = rng.normal(size=(2, 3, 5, 6)), rng.normal(size=(4, 3, 2, 3)), rng.normal(size=4)
    y = ops.conv2d(x, w, b, stride=2, padding=1)
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    assert y.shape == (2, 4, 3, 3)
    for n, k, i, j in np.ndindex(y.shape):
        patch = padded[n, :, 2 * i : 2 * i + 2, 2 * j : 2 * j + 3]
        assert y[n, k, i, j] == pytest.approx((patch * w[k]).sum() + b[k])


@pytest.mark.parametrize(
    ("depth", "design"),
    [
        (20, ref.Design()),
        (20, ref.Design(preactivation=True)),
        (29, ref.Design("bottleneck")),
        (14, ref.Design(kernel=None, norm=None)),
    ],
)
def test_depth_counts_weight_layers(depth, design, rng):
    network = ref.resnet(depth, widths=(4, 8, 16), design=design)
    twin = ref.plain_twin(network)
    x = rng.normal(size=(2, 3, 8, 8) if design.kernel else (2, 3))
    assert network(x).shape == twin(x).shape == (2, 10)
    assert sum(name.endswith(".w") for name in twin.parameters()) == depth
    assert sum(".shortcut.0.w" in name for name in network.parameters()) == 2


def test_a_twin_starts_equal_and_shares_nothing():
    network = ref.resnet(8)
    ours, theirs = (
        network.parameters()["3.branch.0.w"],
        ref.plain_twin(network).parameters()["3.0.w"],
    )
    assert (ours == theirs).all()
    assert not np.shares_memory(ours, theirs)


def test_depth_never_meets_the_recursion_limit():
    depth, x = 3 * sys.getrecursionlimit(), np.ones((1, 1))
    network = ref.Network([ref.Residual([ref.Activation("sigmoid")])] * depth)
    assert ref.plain_twin(network).with_parameters({})(x) < 1
    assert network.backward(x, network.forward(x)[1])[0] > 1
    assert len(ref.Feedforward.random([1] * (depth + 1)).trace(x, x).delta) == depth


@pytest.mark.parametrize(("batch_size", "rate"), [(1, 0.1), (3, 0.2), (None, 0.5)])
@pytest.mark.parametrize("kind", ["feedforward", "residual"])
def test_descent_learns_xor(kind, batch_size, rate, rng):
    x, y = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]]), np.eye(2)[[0, 1, 1, 0]]
    block = ref.Design(activation="tanh", norm=None, kernel=None).block(2, 8, rng)
    model = {
        "feedforward": ref.Feedforward.random([2, 8, 2], ["tanh", "softmax"], "cross_entropy"),
        "residual": ref.Model(ref.Network([*block, ref.Dense(8, 2, rng)])),
    }[kind]
    epochs = ref.descend(model, x, y, rate, batch_size, momentum=0.5)
    costs = [next(epochs) for _ in range(150)]
    assert costs[-1] < 0.05 < costs[0]


def test_a_batch_step_is_the_rate_times_the_gradient(rng):
    network, (x, y) = ref.Feedforward.random([2, 2]), rng.normal(size=(2, 5, 2))
    expected = network.weights[0] - 0.3 * network.trace(x, y).dw[0]
    next(ref.descend(network, x, y, rate=0.3))
    np.testing.assert_allclose(network.weights[0], expected)


RNG = np.random.default_rng(0)
X, IMAGE = np.ones((2, 3)), np.ones((1, 3, 2, 2))
W, B = [np.ones((4, 3)), np.ones((1, 4))], [np.ones(4), np.ones(1)]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ref.backprop([W[0], W[0]], B, X, X), r"layer 1.*\(4, 3\).*4 inputs"),
        (lambda: ref.backprop(W, [B[0][:, None], B[1]], X, X), "layer 0"),
        (lambda: ref.backprop(W, B[:1], X, X), "2 weight matrices, 1 biases"),
        (lambda: ref.backprop(W, B, X[0], X), "one for each sample"),
        (lambda: ref.backprop(W, B, X, np.ones(2)), r"y has shape \(2,\)"),
        (lambda: ref.backprop(W, B, X, X, ["relu", "swish"]), "layer 1, 'swish'.*softplus"),
        (lambda: ref.backprop(W, B, X, X[:, :1], cost="hinge"), "Unknown cost 'hinge'"),
        (lambda: ref.backprop(W, B, X, X[:, :1], "relu", "cross_entropy"), "sigmoid, softmax"),
        (lambda: ref.Activation("swish"), "Unknown activation 'swish'"),
        (lambda: ref.Network([ref.Dense(3, 2, RNG)] * 2)(X), "layer 1, dense.*needs 3"),
        (lambda: ref.Network([ref.BatchNorm(1)])(X), "layer 0, batch_norm.*needs 1"),
        (lambda: ref.Network([ref.MaxPool()])(X), "layer 0, max_pool.*4 axes"),
        (lambda: ref.Network([ref.Conv2d(3, 1, RNG)])(IMAGE), "layer 0, conv2d.*larger"),
        (lambda: ref.Network([ref.Residual([ref.Dense(3, 1, RNG)])])(X), "layer 0.*projection"),
        (lambda: ref.Conv2d(1, 1, RNG, stride=0), "stride is 0"),
        (lambda: ref.Design(kernel=2), "odd"),
        (lambda: ref.resnet(21), "8, 14, 20"),
        (lambda: ref.resnet(6 * 10**9 + 2), "limit of 10,000"),
        (lambda: ref.resnet(design=ref.Design("wide")), "Unknown branch 'wide'"),
        (lambda: next(ref.descend(ref.Feedforward.random([3, 3]), X, X[:1], 1)), "1 targets"),
    ],
)
def test_bad_input_names_the_layer_or_the_limit(call, message):
    with pytest.raises(ValueError, match=message):
        call()
