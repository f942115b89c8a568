"""What a caller of the Python API reads, after a slip in the call or in the layer."""

import numpy as np
import pytest

from gradcheck import (
    GradientError,
    Spec,
    UsageError,
    audit,
    check,
    derived,
    floats,
    indices,
    replay,
)
from gradcheck.verify import audit_in_networks

INPUTS = {"x": floats("n")}


def square(x):
    return x * x


def right(dy, x):
    return 2 * x * dy


def halved(dy, x):
    return x * dy


def failure(call, *arguments, **options):
    with pytest.raises(GradientError) as caught:
        call(*arguments, **options)
    return caught.value.report


def test_only_a_search_claims_a_smallest_input_and_offers_its_seed():
    spec = Spec(square, halved, inputs=INPUTS)
    searched = failure(audit, spec)
    assert "smallest failing input" in str(searched)
    assert "with seed=0" in str(searched)
    for report in (
        failure(check, square, halved, inputs={"x": np.array([1.0, 3.0])}),
        failure(replay, spec, searched.counterexample),
        failure(audit_in_networks, square, halved, max_examples=3),
    ):
        assert "  failing input" in str(report)
        assert not any(word in str(report) for word in ("smallest", "seed=", "save_test"))


def test_numpy_integers_are_whole_numbers():
    seed, budget, n = np.array([3, 5, 2])
    report = failure(audit, square, halved, inputs=INPUTS, seed=seed, sizes={"n": (n, n + 1)})
    assert (report.seed, report.counterexample.inputs["x"].shape) == (3, (2,))
    assert audit(square, right, inputs=INPUTS, max_examples=budget, sizes={"n": n}).judged == 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: floats("n", min=np.inf), "no finite value"),
        (lambda: floats("n", max=-np.inf), "no finite value"),
        (lambda: indices("n", below=0), "below=0"),
        (lambda: indices("n", below=None), "below=None"),
        (lambda: derived(3), "needs a function"),
        (lambda: Spec(square, right, inputs={0: floats("n")}), "the key 0"),
        (lambda: Spec(square, right, wrt=0), "names no input"),
        (lambda: Spec(square, right, name=square), "no string"),
        (lambda: replay(Spec(square, right, inputs=INPUTS), None), "counterexample"),
    ],
)
def test_a_malformed_call_says_why(call, message):
    with pytest.raises(UsageError, match=message):
        call()
