import numpy as np
import pytest

from gradcheck import GradientError, UsageError
from gradcheck.verify import audit_in_networks


def tanh(x):
    return np.tanh(x)


def tanh_backward(dy, x):
    return dy / np.cosh(x) ** 2


class Tanh:
    def forward(self, x):
        self.y = np.tanh(x)
        return self.y

    def backward(self, dy):
        return dy * (1 - self.y**2)


class Scale:
    """Has random weights of its own, and learns inside its backward."""

    def __init__(self, width):
        self.w = np.random.default_rng().normal(size=width)

    def forward(self, x):
        self.x = x
        return x * self.w

    def backward(self, dy):
        dx = dy * self.w
        self.w = self.w - 0.1 * (dy * self.x).sum(axis=0)
        return dx


class Dropout:
    def forward(self, x):
        self.mask = np.random.rand(*x.shape) < 0.7
        return x * self.mask

    def backward(self, dy):
        return dy * self.mask


class Stacked:
    def __init__(self):
        self.inputs = []

    def forward(self, x):
        self.inputs.append(x)
        return np.tanh(x)

    def backward(self, dy):
        return tanh_backward(dy, self.inputs.pop())


class OverwritesDy(Tanh):
    def backward(self, dy):
        dy *= 1 - self.y**2
        return dy


class OverwritesX:
    def forward(self, x):
        x *= 2
        return x

    def backward(self, dy):
        return 2 * dy


class CachesOnce(Tanh):
    y = None

    def forward(self, x):
        if self.y is None:
            self.y = np.tanh(x)
        return np.tanh(x)


class StaleAfterEvaluation(CachesOnce):
    def backward(self, dy):
        dx, self.y = super().backward(dy), None
        return dx


class CachesOnTheClass(Tanh):
    def forward(self, x):
        CachesOnTheClass.y = np.tanh(x)
        return np.tanh(x)


def failure(*layer, **options):
    with pytest.raises(GradientError) as raised:
        audit_in_networks(*layer, **options)
    return raised.value.report


@pytest.mark.parametrize(
    ("layer", "options"),
    [
        ((tanh, tanh_backward), {}),
        ((tanh, tanh_backward), {"images": True}),
        ((Tanh,), {}),
        ((Scale,), {}),
        ((Scale(3),), {"widths": [3]}),
        ((Dropout,), {}),
        ((Stacked,), {"shared": True}),
    ],
)
def test_right_layers_pass(layer, options):
    report = audit_in_networks(*layer, max_examples=12, **options)
    assert (report.method, report.judged) == ("mpmath", 12)


def test_an_overwritten_dy():
    assert "overwrites dy" in failure(OverwritesDy).reason


def test_an_input_that_the_shortcut_shares():
    assert "Residual([OverwritesX])" in failure(OverwritesX).reason


@pytest.mark.parametrize("layer", [CachesOnce, StaleAfterEvaluation])
def test_a_cache_left_from_an_earlier_call(layer):
    assert failure(layer).verdict == "wrong"


@pytest.mark.parametrize(("layer", "shared"), [(CachesOnTheClass, False), (Tanh, True)])
def test_a_cache_that_a_later_layer_replaces(layer, shared):
    name = layer.__name__
    assert f"[{name}, {name}]" in failure(layer, shared=shared).notes[0]


def test_parameters_are_differentiated():
    def backward(dy, x, w):
        return dy @ w.T, dy.T @ x

    assert "dw" in failure(lambda x, w: x @ w, backward, parameters={"w": "n n"}).reason


def test_a_narrow_domain_is_no_fault_and_no_pass():
    def root(x):
        return np.sqrt(x - 0.05) + np.sqrt(0.95 - x)

    def backward(dy, x):
        return dy / 2 * ((x - 0.05) ** -0.5 - (0.95 - x) ** -0.5)

    assert failure(root, backward, max_examples=10).verdict == "inconclusive"


def test_the_users_object_and_random_state_are_left_alone():
    layer, before = Dropout(), np.random.get_state()[1].copy()
    audit_in_networks(layer, shared=False, max_examples=3)
    assert not vars(layer)
    assert (np.random.get_state()[1] == before).all()


@pytest.mark.parametrize(
    ("layer", "options", "message"),
    [
        ((tanh,), {}, "Pass a forward and its backward"),
        ((Scale(3),), {}, "widths="),
        ((lambda x: x.sum(axis=0), tanh_backward), {}, "same shape"),
        ((tanh, tanh_backward), {"parameters": {"w": "m"}}, "'m' is unknown"),
        ((Tanh,), {"max_examples": 0}, "at least 1"),
    ],
)
def test_bad_input(layer, options, message):
    with pytest.raises(UsageError, match=message):
        audit_in_networks(*layer, **options)
