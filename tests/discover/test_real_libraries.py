"""Published code, unmodified. Each accusation is confirmed here by plain differences."""

import numpy as np
import pytest

from gradcheck import GradientError, Spec, Tensors, audit, floats, one_hot
from gradcheck.discover import find, modules
from gradcheck.pipeline import audit_spec

layers = pytest.importorskip("tinynn.core.layer")
losses = pytest.importorskip("tinynn.core.loss")

WRONG = {"BatchNormalization", "ELU", "SoftmaxCrossEntropy"}
RIGHT = set(
    """Dense Conv2D ConvTranspose2D MaxPool2D RNN LSTM Reshape Flatten Dropout Sigmoid Softplus Tanh
    ReLU LeakyReLU GELU MSE MAE Huber SigmoidCrossEntropy""".split()  # noqa: SIM905
)


@pytest.fixture(scope="module")
def found():
    sources = modules("tinynn.core.layer") + modules("tinynn.core.loss")
    return {each.name.partition(":")[2]: each.spec for source in sources for each in find(source)}


def differences(function, x):
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    return np.reshape([function(x + h) - function(x - h) for h in steps], x.shape) / 2e-6


def failure(*arguments, **fields):
    with pytest.raises(GradientError) as raised:
        audit(*arguments, **fields)
    return raised.value.report


def test_every_concrete_class_is_found_and_no_base(found):
    assert set(found) == RIGHT | WRONG


@pytest.mark.parametrize("name", sorted(RIGHT | WRONG))
def test_with_no_hint(found, name):
    report = audit_spec(found[name], max_examples=12)
    assert report.verdict == ("wrong" if name in WRONG else "pass"), report
    if name == "BatchNormalization":
        assert report.modes == {"train": "pass", "3-D input": "wrong", "eval": "wrong"}


def test_a_short_spec_around_elu_is_wrong_at_one_element():
    elu = layers.ELU()
    report = failure(elu.func, lambda dy, x: dy * elu.derivative(x), inputs={"x": floats("n")})
    assert report.verdict == "wrong"
    x = report.counterexample.inputs["x"]
    assert x.size == 1
    assert not np.allclose(differences(lambda x: elu.func(x).sum(), x), elu.derivative(x))


def test_a_short_spec_around_tanh_passes():
    tanh = layers.Tanh()
    spec = Spec(tanh.func, lambda dy, x: dy * tanh.derivative(x), inputs={"x": floats("n")})
    assert audit(spec, max_examples=20).verdict == "pass"


def test_batch_normalization_is_really_wrong_on_three_axes_and_in_eval():
    rng = np.random.default_rng(0)
    layer, x = layers.BatchNormalization(), rng.normal(size=(4, 2, 3))
    layer.backward(layer.forward(x))
    assert layer.grads["gamma"].shape != layer.params["gamma"].shape

    layer, (x, dy) = layers.BatchNormalization(), rng.normal(size=(2, 4, 3))
    layer.forward(x)
    layer.is_training = False
    true = differences(lambda x: (dy * layer.forward(x)).sum(), x)
    assert not np.allclose(layer.backward(dy), true, atol=0.01)


@pytest.mark.parametrize("option", [{"weights": [1.0, 2.0, 4.0], "T": 1.0}, {"T": 0.5}])
def test_softmax_cross_entropy_is_wrong_with_class_weights_or_a_temperature(option):
    inputs = {"logits": floats("batch 3"), "labels": one_hot("batch 3"), **option}
    assert failure(losses.SoftmaxCrossEntropy, inputs=inputs).verdict == "wrong"

    loss, logits, labels = losses.SoftmaxCrossEntropy(**option), np.zeros((1, 3)), np.eye(3)[:1]
    true = differences(lambda logits: loss.loss(logits, labels), logits)
    assert not np.allclose(loss.grad(logits, labels), true, atol=0.01)


def regressor_loss(X, y, coefs, intercepts):
    net = pytest.importorskip("sklearn.neural_network").MLPRegressor(activation="tanh", alpha=0.0)
    net.coefs_, net.intercepts_, net.n_layers_, net.out_activation_ = (
        coefs,
        intercepts,
        3,
        "identity",
    )
    buffers = [None, None], [None, None], [None, None]
    loss, dcoefs, dintercepts = net._backprop(X, y, None, [X, None, None], *buffers)
    return loss, dcoefs, dintercepts


REGRESSOR = {
    "X": floats("batch n"),
    "y": floats("batch outputs"),
    "coefs": [floats("n hidden"), floats("hidden outputs")],
    "intercepts": [floats("hidden"), floats("outputs")],
}


def test_a_regressor_passes_with_one_output():
    report = audit(regressor_loss, inputs=REGRESSOR, sizes={"outputs": 1}, max_examples=15)
    assert report.verdict == "pass"


def test_a_regressor_is_off_by_its_number_of_outputs():
    report = failure(regressor_loss, inputs=REGRESSOR, max_examples=15)
    assert report.verdict == "wrong"
    assert "outputs" in report.diagnosis.slip

    X, y, w, b = np.ones((1, 1)), np.ones((1, 3)), [np.ones((1, 1)), np.ones((1, 3))], np.zeros(3)
    true = differences(lambda b: regressor_loss(X, y, w, [np.zeros(1), b])[0], b)
    assert np.allclose(regressor_loss(X, y, w, [np.zeros(1), b])[2][1], 3 * true)


X = floats("n m", min=-5, max=5)
OPERATIONS = {name: {"x": X} for name in ["exp", "tanh", "sin", "arctan", "square", "mean"]} | {
    "log": {"x": floats("n", min=0.01)},
    "multiply": {"a": X, "b": floats("m")},
    "matmul": {"a": X, "b": floats("m k")},
    "cumsum": {"a": X, "axis": 1},
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_on_a_tensor_class_pass_through_the_hook(name):
    mygrad = pytest.importorskip("mygrad")
    spec = Spec(getattr(mygrad, name), inputs=OPERATIONS[name], tensors=Tensors(mygrad.tensor))
    assert audit(spec, max_examples=10).verdict == "pass"
