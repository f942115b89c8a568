"""Recording NumPy layers, in the ways that programs call them."""

import threading
import tracemalloc

import numpy as np
import pytest

from gradcheck import Call, Spec, UsageError, audit, check, record
from tests.engine.layers import report_of

RNG = np.random.default_rng(0)
X = RNG.standard_normal((24, 10))


class Dense:
    slip = 1

    def __init__(self, n_in, n_out):
        self.w = np.random.default_rng(n_in).standard_normal((n_in, n_out)) / 3
        self.dw = np.zeros_like(self.w)
        self.lock = threading.Lock()  # which cannot be copied

    def flush_gradients(self):
        raise AssertionError("the program never calls this")

    def forward(self, x):
        self.x = x
        return x @ self.w

    def backward(self, error):
        self.dw += self.x.T @ error
        return self.slip * error @ self.w.T


class Residual:
    shortcut = 1

    def __init__(self, inner):
        self.inner = inner

    def forward(self, x):
        return x + self.inner.forward(x)

    def backward(self, dy):
        return self.shortcut * dy + self.inner.backward(dy)


def squash(z):
    return 1 / (1 + np.exp(-z))


def squash_prime(z):
    return z * (1 - z)  # of the output, under the name of the input


def scale_forward(x, gain):
    return x * gain, (x, gain)


def scale_backward(g, saved):
    return g * saved[1], (g * saved[0]).sum(0)


class Surprise:
    def loss(self, scores, labels):
        shifted = scores - scores.max(1, keepdims=True)
        return -(labels * (shifted - np.log(np.exp(shifted).sum(1, keepdims=True)))).sum()

    def grad(self, scores, labels):
        e = np.exp(scores - scores.max(1, keepdims=True))
        return e / e.sum(1, keepdims=True) - labels  # right only for rows that sum to one


def step(layer, x=X):
    layer.backward(np.cos(layer.forward(x)))


def audited(specs):
    return {s.name.rpartition(":")[2]: report_of(audit, s, max_examples=10) for s in specs}


def verdicts(specs):
    return {name: report.verdict for name, report in audited(specs).items()}


def test_each_style_is_seen_and_passes():
    with record() as specs:
        step(Residual(Dense(10, 10)))
        y, cache = scale_forward(X, X[0])
        scale_backward(y + 1, cache)
        squash_prime(squash(X))
        Surprise().grad(X, np.eye(10)[X.argmin(1)])
    names = ["Dense", "Residual", "Surprise", "scale_forward", "squash"]
    assert verdicts(specs) == dict.fromkeys(names, "pass")


def test_a_derivative_that_is_given_the_wrong_array_is_wrong():
    with record() as specs:
        squash(X)
        squash_prime(X)
    assert verdicts(specs) == {"squash": "wrong"}


def test_a_fault_is_placed_in_its_model_and_shrunk_with_its_parameters(monkeypatch):
    monkeypatch.setattr(Dense, "slip", 2)
    with record() as specs:
        step(Residual(Dense(10, 10)))
    dense, residual = audited(specs).values()
    assert dense.path == "inner" and dense.counterexample.inputs["w"].shape == (1, 1)
    assert [culprit.name for culprit in residual.culprits] == [dense.name]
    assert not residual.has_own_fault and residual.location == dense.location


def test_a_model_with_a_fault_of_its_own_keeps_the_blame(monkeypatch):
    monkeypatch.setattr(Dense, "slip", 2)
    monkeypatch.setattr(Residual, "shortcut", 0)
    report = report_of(audit, Residual(Dense(3, 3)), max_examples=5)
    assert report.has_own_fault and "module inner, Dense.backward at" in str(report)


def test_a_mode_that_no_backward_follows_is_left_out():
    class Drop:
        is_training = True

        def forward(self, x):
            if self.is_training:
                self.kept = np.random.random(x.shape) < 0.5
                return x * self.kept
            return x

        def backward(self, dy):
            return dy * self.kept

    with record() as specs:
        step(layer := Drop())
        layer.is_training = False
        layer.forward(X)
    assert verdicts(specs) == {"test_a_mode_that_no_backward_follows_is_left_out.Drop": "pass"}


def test_a_length_that_the_object_was_built_for_is_kept():
    class Mean:
        batch = None

        def forward(self, x):
            return x.mean(0)

        def backward(self, dy):
            return np.tile(dy, (self.batch, 1)) / self.batch

    layer = Mean()
    layer.batch = len(X)
    with record() as specs:
        step(layer)
    assert list(verdicts(specs).values()) == ["pass"]


def test_a_given_instance_is_used_as_it_is():
    assert check(Dense(10, 3), inputs={"x": X}).verdict == "pass"


def test_training_is_bit_identical_and_its_memory_flat():
    def train(steps):
        np.random.seed(0)
        layer, peaks = Residual(Dense(3, 3)), []
        for count in range(steps):
            step(layer, np.random.standard_normal((1 + count % 5, 3)))
            layer.inner.w -= 1e-5 * layer.inner.dw / (1 + count)
            if count in (1000, steps - 1):
                peaks.append(tracemalloc.get_traced_memory()[0])
        return layer.inner.w.tobytes(), np.random.random(), peaks

    with record():
        tracemalloc.start()
        *recorded, (early, late) = train(10_000)
        tracemalloc.stop()
    assert recorded == list(train(10_000)[:2])
    assert late - early < 20_000


def test_the_code_is_put_back_even_after_an_exception():
    code = Dense.forward.__code__
    with pytest.raises(ZeroDivisionError), record() as specs:
        step(Dense(10, 2))
        _ = 1 / 0
    assert Dense.forward.__code__ is code and not hasattr(Dense.forward, "__wrapped__")
    assert len(specs) == 1


SQUARE = RNG.standard_normal((6, 6))
STRUCTURED = {  # each backward is right only at values of that structure
    "symmetric": (SQUARE + SQUARE.T, lambda a: a @ a, lambda d, a: d @ a + a @ d),
    "triangular": (np.tril(SQUARE), lambda a: a * a, lambda d, a: np.tril(2 * a * d)),
    "unit norm": (
        X / np.linalg.norm(X, axis=1, keepdims=True),
        lambda a: a / np.linalg.norm(a, axis=1, keepdims=True),
        lambda d, a: d - a * (a * d).sum(1, keepdims=True),
    ),
    "probabilities": (abs(X) / abs(X).sum(0), lambda a: a / a.sum(0), lambda d, a: d),
    "sorted": (
        np.sort(X),
        lambda a: a.max(1),
        lambda d, a: d[:, None] * (a == a[:, -1:]) / (a == a[:, -1:]).sum(1, keepdims=True),
    ),
    "binary": (1.0 * (X > 0), lambda a: a**3, lambda d, a: 3 * a * d),
}


@pytest.mark.parametrize("structure", STRUCTURED)
def test_the_structure_of_real_values_is_kept_and_hides_no_fault(structure):
    a, forward, backward = STRUCTURED[structure]

    def verdict(values, slip=1):
        spec = Spec(
            forward,
            lambda dy, a: slip * backward(dy, a),
            calls=[Call({"a": values}, takes={"dy": "dy"})],
        )
        return report_of(audit, spec, max_examples=12)

    right = verdict(a)
    assert right.verdict == "pass" and f"({structure})" in right.scope
    assert verdict(a, slip=1.01).verdict == "wrong"
    assert verdict(a + RNG.random(a.shape)).verdict == "wrong"


def test_a_gain_of_ones_has_no_structure_to_hide_behind():
    call = Call({"x": X, "gain": np.ones(10)})
    spec = Spec(lambda x, gain: x * gain, lambda dy, x, gain: (dy, (dy * x).sum(0)), calls=[call])
    assert check(spec).verdict == "pass"
    assert report_of(audit, spec, max_examples=5).verdict == "wrong"


def test_calls_and_inputs_exclude_each_other():
    with pytest.raises(UsageError, match="Give only one"):
        Spec(squash, squash_prime, inputs={"z": X}, calls=[Call({"z": X})])
