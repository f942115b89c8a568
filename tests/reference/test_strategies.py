import re

import numpy as np
import pytest

from gradcheck import reference as ref
from gradcheck import strategies
from gradcheck.search.drawing import sample, simplest


def around_tanh():
    return strategies.networks_around(lambda width, rng: ref.Activation("tanh"))


def words(cases):
    return {word for case in cases for word in re.findall(r"\w+", str(case.network))}


def test_feedforward_networks_are_valid_and_varied():
    cases = sample(strategies.feedforward_networks(), 150, seed=0)
    assert all(np.isfinite(network.trace(x, y).dx).all() for network, x, y in cases)
    assert words(cases) >= {*ref.ACTIVATIONS, *ref.COSTS}


@pytest.mark.parametrize(
    ("strategy", "parts"),
    [
        (strategies.convolutional_networks, "conv2d batch_norm max_pool average_pool flatten"),
        (strategies.residual_networks, "Residual conv2d dense batch_norm relu"),
        (around_tanh, "Residual tanh dense"),
    ],
)
def test_networks_are_valid_and_varied(strategy, parts):
    cases = sample(strategy(), 150, seed=0)
    for network, x in cases:
        y, cache = network.forward(x)
        dx, gradients = network.backward(np.ones_like(y), cache)
        assert dx.shape == x.shape
        assert [(k, g.shape) for k, g in gradients.items()] == [
            (k, p.shape) for k, p in network.parameters().items()
        ]
    assert words(cases) >= set(parts.split())


@pytest.mark.parametrize(
    ("strategy", "word", "smallest"),
    [
        (strategies.feedforward_networks, "softmax", "[softmax 1->1] with the quadratic cost"),
        (strategies.convolutional_networks, "max_pool", "[max_pool(size=1, stride=1)]"),
        (around_tanh, "Residual", "[Residual([tanh])]"),
    ],
)
def test_they_shrink_to_the_smallest_network(strategy, word, smallest):
    case = simplest(strategy(), lambda case: word in words([case]), seed=0)
    assert (str(case.network), case.x.size) == (smallest, 1)
