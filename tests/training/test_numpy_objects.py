"""NumPy code over several steps: what goes stale is found, and state that is right passes."""

import numpy as np
import pytest

from gradcheck import Spec, floats, replay
from gradcheck.model.codec import decode_example, encode_example
from tests.engine.layers import report_of
from tests.frameworks.support import audited, checked

X = {"x": floats("batch 3", -3, 3)}


class Dense:
    def __init__(self):
        self.w = np.random.randn(3, 2)

    def forward(self, x):
        self.x = x
        return x @ self.w

    def backward(self, dy):
        self.dw = self.x.T @ dy
        return dy @ self.w.T


class KeepsFirstInput(Dense):
    x = None

    def forward(self, x):
        if self.x is None or self.x.shape != x.shape:
            self.x = x
        return x @ self.w


class KeepsFirstLength:
    count = None

    def forward(self, x):
        self.count, self.shape = self.count or len(x), x.shape
        return x.mean(0)

    def backward(self, dy):
        return np.broadcast_to(dy, self.shape) / self.count


class KeepsTranspose(Dense):
    transposed = None

    def backward(self, dy):
        if self.transposed is None:
            self.transposed = self.w.T.copy()
        self.dw = self.x.T @ dy
        return dy @ self.transposed


class UpdateLeavesTranspose(KeepsTranspose):
    def update(self, lr):
        self.w -= lr * self.dw


class UpdateDropsTranspose(KeepsTranspose):
    def update(self, lr):
        self.w -= lr * self.dw
        self.transposed = None


class SetterDropsTranspose(KeepsTranspose):
    def load(self, weights):
        self.w, self.transposed = weights, None


class ReturnsItsBuffer(Dense):
    buffer = np.zeros(0)

    def backward(self, dy):
        dx = super().backward(dy)
        if self.buffer.shape != dx.shape:
            self.buffer = np.zeros_like(dx)
        self.buffer[...] = dx
        return self.buffer


class CopiesItsBuffer(ReturnsItsBuffer):
    def backward(self, dy):
        return super().backward(dy).copy()


class FailsOnTheThirdStep(Dense):
    def __init__(self):
        super().__init__()
        self.slots, self.steps = [None, None], 0

    def forward(self, x):
        self.slots[self.steps % 2] = x
        self.steps += 1
        return x @ self.w

    def backward(self, dy):
        self.dw = self.slots[min(self.steps - 1, 1)].T @ dy
        return dy @ self.w.T


class Accumulates(Dense):
    def __init__(self):
        super().__init__()
        self.dw = np.zeros_like(self.w)

    def backward(self, dy):
        self.dw += self.x.T @ dy
        return dy @ self.w.T


class ReturnsItsSum(Dense):
    total = 0.0

    def backward(self, dy):
        self.total = self.total + self.x.T @ dy
        return dy @ self.w.T, self.total


class Stacks(Dense):
    def __init__(self):
        super().__init__()
        self.inputs = []

    def forward(self, x):
        self.inputs.append(x)
        return x @ self.w

    def backward(self, dy):
        self.dw = self.inputs.pop().T @ dy
        return dy @ self.w.T


class ReadsTheStartOfItsTape(Stacks):
    def backward(self, dy):
        self.dw = self.inputs[0].T @ dy
        return dy @ self.w.T


class EmptiesItsTape(ReadsTheStartOfItsTape):
    def finish_batch(self):
        self.inputs.clear()


class GivenItsWeights(KeepsTranspose):
    def __init__(self, w):
        self.w = w


class PassesDyOn:
    def __init__(self):
        self.b = np.ones(3)

    def forward(self, x):
        return x + self.b

    def backward(self, dy):
        self.db = dy if dy.ndim == 1 else dy.sum(0)
        return dy


class StepsWithMomentum(Dense):
    velocity = 0.0

    def backward(self, dy, lr):
        dx = dy @ self.w.T
        self.velocity = 0.9 * self.velocity + self.x.T @ dy
        self.w = self.w - lr * self.velocity
        return dx


class SpendsItsCache:
    def forward(self, x):
        self.slope = np.cos(x)
        return np.sin(x)

    def backward(self, dy):
        self.slope *= dy
        return self.slope


class Drops:
    def __init__(self):
        self.rng = np.random.default_rng()

    def forward(self, x):
        self.mask = self.rng.random(x.shape) < 0.5
        return x * self.mask

    def backward(self, dy):
        return dy * self.mask


class Recurs:
    hidden = 0.0

    def forward(self, x):
        self.y = np.tanh(x + self.hidden)
        self.hidden = self.y.mean()
        return self.y

    def backward(self, dy):
        return dy * (1 - self.y**2)


@pytest.mark.parametrize(
    ("layer", "verdict", "said", "steps"),
    [
        (KeepsFirstInput, "wrong", "dw differs from that of a fresh run in a later step", 2),
        (KeepsFirstLength, "wrong", "in a later step", 2),
        (KeepsTranspose, "wrong", "dx differs from that of a fresh run after an update", 2),
        (UpdateLeavesTranspose, "wrong", "after an update", 2),
        (ReadsTheStartOfItsTape, "wrong", "dw differs", 2),
        (GivenItsWeights, "wrong", "after an update", 2),
        (ReturnsItsBuffer, "unsafe", "a later call changes the dx", 2),
        (FailsOnTheThirdStep, "wrong", "dw differs", 3),
    ],
)
def test_a_fault_of_state_is_shown_in_its_fewest_steps_and_replays(layer, verdict, said, steps):
    spec = Spec(layer, inputs=X | {"w": floats("3 2")} if layer is GivenItsWeights else X)
    report = audited(spec)
    assert report.verdict == verdict and said in report.reason
    assert str(report).count("= forward(") == steps
    stored = decode_example(encode_example(report.counterexample))
    assert report_of(replay, spec, stored).reason == report.reason


def test_a_stored_sequence_passes_once_the_layer_is_mended():
    stored = audited(KeepsTranspose, inputs=X).counterexample
    assert replay(Spec(Dense, inputs=X), stored).verdict == "pass"


@pytest.mark.parametrize(
    "layer",
    [
        UpdateDropsTranspose,
        SetterDropsTranspose,
        CopiesItsBuffer,
        Accumulates,
        ReturnsItsSum,
        Stacks,
        EmptiesItsTape,
        StepsWithMomentum,
        SpendsItsCache,
        Drops,
    ],
)
def test_state_that_is_right_passes(layer):
    report = audited(layer, inputs=X)
    assert report.verdict == "pass" and "earlier calls" not in str(report)


def test_dy_may_serve_as_two_gradients():
    assert audited(PassesDyOn, inputs={"x": floats("3")}).verdict == "pass"


def test_a_forward_with_a_memory_is_no_fault_and_the_report_says_what_that_leaves_out():
    report = audited(Recurs, inputs=X)
    assert report.verdict == "pass" and "depends on earlier calls" in report.notes[0]


def test_a_forward_that_runs_only_once_is_noted():
    class Once(Dense):
        def forward(self, x):
            assert not hasattr(self, "x"), "already used"
            return super().forward(x)

    report = audited(Once, inputs=X)
    assert report.verdict == "pass" and "already used" in " ".join(report.notes)


def test_an_ordinary_fault_shows_no_calls():
    report = audited(np.sin, lambda dy, x: dy, inputs=X)
    assert list(report.counterexample.inputs) == ["x"] and "calls" not in str(report)


def every_other(allocate):
    def backward(dy, x):
        dx = getattr(np, allocate)(x.shape)
        dx[::2] = dy
        return dx

    return Spec(lambda x: x[::2], backward)


def test_memory_that_is_never_written_is_named():
    empty = np.empty
    assert "never written" in audited(every_other("empty"), inputs=X).reason
    assert "never written" in checked(every_other("empty"), inputs={"x": np.ones(4)}).reason
    assert audited(every_other("zeros"), inputs=X).verdict == "pass"
    assert np.empty is empty


def test_a_mask_that_is_drawn_again_is_named():
    def dropped(x):
        return x * (np.random.rand(*x.shape) < 0.5)

    report = audited(dropped, lambda dy, x: dropped(dy), inputs=X)
    assert report.verdict == "wrong" and "draws random numbers again" in report.reason


def scaled_rows(loses_a_row):
    """The rows' terms are added in any order, as by threads."""
    scheduler = np.random.default_rng(0)

    def backward(dy, x, w):
        terms = scheduler.permutation(dy * x)
        is_lost = len(terms) > 1 and scheduler.random() < loses_a_row
        return dy * w, sum(terms[int(is_lost) :])

    inputs = {"x": floats("batch 3", dtype="float32"), "w": floats("3", dtype="float32")}
    return Spec(lambda x, w: x * w, backward, inputs=inputs)


@pytest.mark.parametrize("chance", [0.05, 0.5])
def test_a_race_is_named_and_gets_no_other_diagnosis(chance):
    report = audited(scaled_rows(chance), max_examples=100)
    assert report.verdict == "wrong" and "a race" in report.reason
    assert not (report.diagnosis.slip or report.diagnosis.passes_when or report.mismatch)
    assert "a race" in report_of(replay, scaled_rows(chance), report.counterexample).reason


def test_reordered_sums_are_no_race():
    assert audited(scaled_rows(0), max_examples=100).verdict == "pass"


@pytest.mark.parametrize(
    ("dw", "verdict"),
    [
        (lambda terms: terms.sum(0), "pass"),
        (lambda terms: terms.mean(0) * len(terms), "wrong"),
        (lambda terms: terms[0] + terms[1:].sum(0), "error"),
    ],
)
def test_an_empty_batch_is_tried_where_sizes_allow_it(dw, verdict):
    spec = Spec(lambda x, w: x * w, lambda dy, x, w: (dy * w, dw(dy * x)))
    inputs = X | {"w": floats("3")}
    assert audited(spec, inputs=inputs).verdict == "pass"
    assert audited(spec, inputs=inputs, sizes={"batch": (0, None)}).verdict == verdict
