"""The same networks, written out again in torch's own operations."""

import re

import numpy as np
import pytest

from gradcheck import reference as ref

torch = pytest.importorskip("torch")
F = torch.nn.functional


def leaves(arrays):
    return {name: torch.tensor(array, requires_grad=True) for name, array in arrays.items()}


def generic(network, rng):
    moved = {k: p + rng.normal(0, 0.02, p.shape) for k, p in network.parameters().items()}
    return network.with_parameters(moved)


def assert_same(ours, theirs):
    """To 1e-11 of each gradient's size. A bias before a batch norm has none, so it takes w's."""
    assert list(ours) == list(theirs)
    for name, gradient in ours.items():
        size = theirs[re.sub("b$", "w", name)].grad.abs().max().item()
        assert np.abs(gradient - theirs[name].grad.numpy()).max() <= 1e-11 * size, name


def conv_norm(x, p, path, at, stride=1):
    w, conv, norm = p[f"{path}{at}.w"], f"{path}{at}", f"{path}{at + 1}"
    x = F.conv2d(x, w, p[f"{conv}.b"], stride, w.shape[-1] // 2)
    return F.batch_norm(x, None, None, p[f"{norm}.gamma"], p[f"{norm}.beta"], training=True)


def basic_block(x, p, at, stride):
    inner = F.relu(conv_norm(x, p, f"{at}.branch.", 0, stride))
    shortcut = conv_norm(x, p, f"{at}.shortcut.", 0, stride) if stride > 1 else x
    return F.relu(shortcut + conv_norm(inner, p, f"{at}.branch.", 3))


def test_resnet_20():
    rng = np.random.default_rng(0)
    network = generic(ref.resnet(20), rng)
    x, labels = rng.normal(size=(4, 3, 32, 32)), rng.integers(10, size=4)
    cost, gradients = ref.Model(network).gradients(x, np.eye(10)[labels])

    p = leaves(network.parameters())
    a = F.relu(conv_norm(torch.tensor(x), p, "", 0))
    for block, stride in enumerate([1, 1, 1, 2, 1, 1, 2, 1, 1]):
        a = basic_block(a, p, 3 + 2 * block, stride)
    loss = F.cross_entropy(F.linear(a.mean((2, 3)), p["22.w"], p["22.b"]), torch.tensor(labels))
    loss.backward()

    assert cost == pytest.approx(loss.item(), rel=1e-11)
    assert_same(gradients, p)


def test_a_block_that_projects_64_channels_to_128():
    rng = np.random.default_rng(0)
    network = generic(ref.Network(ref.Design().block(64, 128, rng, stride=2)), rng)
    x, dy = rng.normal(size=(2, 64, 14, 14)), rng.normal(size=(2, 128, 7, 7))
    dx, gradients = network.backward(dy, network.forward(x)[1])

    p = leaves({"x": x, **network.parameters()})
    basic_block(p["x"], p, 0, stride=2).backward(torch.tensor(dy))
    assert_same({"x": dx, **gradients}, p)


@pytest.mark.parametrize("name", ref.ACTIVATIONS)
def test_activations_are_the_usual_ones(name):
    z = np.linspace(-8, 8, 12).reshape(3, 4)
    special = {"identity": torch.clone, "softmax": lambda z: F.softmax(z, 1)}
    theirs = special.get(name) or getattr(F, name)
    np.testing.assert_allclose(
        ref.ACTIVATIONS[name].forward(z), theirs(torch.tensor(z)), atol=1e-14
    )


@pytest.mark.parametrize(
    ("layer", "theirs"), [(ref.MaxPool, F.max_pool2d), (ref.AveragePool, F.avg_pool2d)]
)
def test_pooling_is_the_usual_one(layer, theirs):
    x = np.random.default_rng(0).normal(size=(2, 2, 7, 6))
    np.testing.assert_allclose(layer(3, 2).forward(x)[0], theirs(torch.tensor(x), 3, 2))
