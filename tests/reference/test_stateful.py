"""A student's own layers inside the reference's networks."""

import numpy as np
import pytest

from gradcheck.reference import Activation, Dense, Model, Network, Residual, descend

X, DY = np.random.default_rng(0).normal(size=(2, 2, 3))  # two rows, which unpack as a pair


class Tanh:
    def forward(self, x):
        self.y = np.tanh(x, out=x)
        return self.y

    def backward(self, dy):
        dy *= 1 - self.y**2
        return dy


class OwnDense:
    def __init__(self, like):
        self.w, self.b = (array.copy() for array in like.parameters().values())

    def forward(self, x):
        self.x = x
        return x @ self.w.T + self.b

    def backward(self, dy):
        self.dw, self.db = dy.T @ self.x, dy.sum(0)
        return dy @ self.w

    def parameters(self):
        return {"w": self.w, "b": self.b}

    def gradients(self):
        return {"w": self.dw, "b": self.db}


def twins():
    """One activation object serves at three places."""
    dense = Dense(3, 3, np.random.default_rng(1))
    pairs = (OwnDense(dense), Tanh()), (dense, Activation("tanh"))
    return [Network([Residual([f, linear, f]), f]) for linear, f in pairs]


def test_they_give_the_gradients_of_the_reference_even_after_a_later_forward():
    results = []
    for network in twins():
        y, cache = network.forward(X)
        network.forward(2 * X)
        dx, gradients = network.backward(DY, cache)
        results.append(np.concatenate([y, dx, *gradients.values()], axis=None))
    np.testing.assert_allclose(*results, rtol=1e-13)


def test_they_learn_as_the_reference_does():
    own, reference = twins()
    before = own(X)
    for network in (own, reference):
        next(descend(Model(network), X, np.eye(3)[:2], rate=0.5, batch_size=1))
    np.testing.assert_allclose(own(X), reference(X), rtol=1e-13)
    assert not np.allclose(own(X), before)


def test_other_parameters_leave_the_students_object_alone():
    own, reference = twins()
    before, doubled = own(X), {name: 2 * array for name, array in own.parameters().items()}
    changed = [network.with_parameters(doubled)(X) for network in (own, reference)]
    np.testing.assert_allclose(*changed, rtol=1e-13)
    assert (own(X) == before).all()


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"backward": lambda self, dy, cache: dy}, r"must return \(output, cache\)"),
        ({"forward": lambda self, x: (x, x)}, "output array alone"),
        ({"backward": lambda self, dy: None}, "Return dx"),
    ],
)
def test_a_mix_of_the_two_styles_is_named(methods, message):
    network = Network([Residual([type("Mixed", (Tanh,), methods)()])])
    with pytest.raises(ValueError, match=message):
        network.backward(DY, network.forward(X.copy())[1])


@pytest.mark.parametrize("layer", [Tanh, np.tanh])
def test_what_is_no_layer_is_named(layer):
    with pytest.raises(ValueError, match="is no layer"):
        Network([layer])
