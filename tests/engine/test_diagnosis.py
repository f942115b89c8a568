import numpy as np
import pytest

from gradcheck import audit, floats
from tests.engine.layers import DENSE, dense, dense_backward, planted, report_of
from tests.zoo.case import load

# For each wrong case, words of the slips and the conditions that are true of it (model-labelled).
TRUE_OF = {
    "gelu_exact": ([], []),
    "selu": (["1.0507 is rounded, and should be 1.050700987"], []),
    "silu": (["rounds through float32"], []),
    "capped_exp": ([], ["|x| <= 10"]),
    "softplus_threshold": ([], ["x <= 20"]),
    "log_sigmoid": ([], ["no entry of x is 0"]),
    "strided_conv1d": ([], ["stride = 1"]),
    "padded_avg_pool": ([], ["padding = 0"]),
    "max_pool1d": (["overwrites"], ["stride = 2"]),
    "halving_pool": ([], ["n is even"]),
    "global_avg_pool": ([], ["height = width"]),
    "square_dense": (["transpose of w"], ["n = 1", "w is all ones"]),
    "residual_block": (["shortcut is missing"], []),
    "projection_block": (["dy @ shortcut.T"], []),
    "affine_squeezed": ([], ["batch > 1"]),
    "channel_gate": ([], ["channels > 1"]),
    "microbatched_dense": (["overwrites"], ["batch <= 64"]),
    "embedding": (["overwrites"], ["no index repeats in tokens"]),
    "affine_keepdims": (["reshape"], []),
    "squared_error": (["sign"], []),
    "cross_entropy": (["too large by a factor of batch"], ["batch = 1"]),
    "huber": (["dy is ignored"], ["dy is all ones"]),
    "weight_decay": (["0.5 times"], []),
    "softmax_diagonal": (["diagonal"], []),
    "log_softmax_axis": ([], ["axis = -1", "axis = 1"]),
    "layer_norm": ([], []),
    "row_max": ([], ["x holds no ties"]),
    "sample_variance": (["divided by n in place of n - 1"], []),
    "lattice_energy": (["tail block"], []),
    "chunked_cumsum": (["first contributions"], ["time <= 16"]),
}


@pytest.mark.parametrize(
    "case", [c for c in load("core", "numpy") if c.expected == "wrong"], ids=lambda c: c.name
)
def test_the_zoo_gets_true_diagnoses_that_fit_on_a_screen(case):
    report = report_of(audit, case.spec)
    slip, passes_when = report.diagnosis.slip, report.diagnosis.passes_when
    slips, conditions = TRUE_OF[case.name]
    assert not slip or any(words in slip for words in slips)
    assert not passes_when or passes_when in conditions
    assert bool(slip or passes_when) == bool(slips or conditions)
    assert bool(passes_when) == (report.diagnosis.nearest_passing is not None)
    lines = str(report).splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines[1:])) <= 80


PAIR = {"a": floats("n"), "b": floats("n")}
SQUARE = {"x": floats("batch n"), "w": floats("n n"), "b": floats("n")}


@pytest.mark.parametrize(
    ("forward", "backward", "inputs", "slip"),
    [
        (dense, planted(dense_backward, 1, np.transpose), DENSE, "is transposed"),
        (dense, planted(dense_backward, 1, np.transpose), SQUARE, "is transposed"),
        (dense, planted(dense_backward, 1, np.zeros_like), DENSE, "left at zero"),
        (dense, planted(dense_backward, 1, lambda g: g.astype(int)), DENSE, "stored as int"),
        (dense, lambda dy, x, w, b: (dy @ w.T, x.T @ dy, dy), DENSE, "a sum is missing"),
        (
            dense,
            lambda dy, x, w, b: (dy @ w.T, x.T @ dy, dy.mean(0)),
            DENSE,
            "small by a factor of batch",
        ),
        (dense, lambda dy, **inputs: dense_backward(abs(dy), **inputs), DENSE, "not linear in dy"),
        (lambda a, b: a * b, lambda dy, a, b: (dy * a, dy * b), PAIR, "in the place of db"),
    ],
)
def test_planted_slips_are_named(forward, backward, inputs, slip):
    assert slip in report_of(audit, forward, backward, inputs=inputs).diagnosis.slip


def test_only_gradients_that_are_right_are_called_so():
    def backward(dy, x, w, b):
        return -dy @ w.T, x.T @ dy, dy[0]

    assert report_of(audit, dense, backward, inputs=DENSE).diagnosis.right == ("w",)
