"""A pass is earned in torch and JAX too, where the framework calls the backward."""

import pytest

from gradcheck import audit, check, floats
from tests.engine.layers import report_of

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")


def verdict(*args, **options):
    return report_of(audit, *args, max_examples=40, **options).verdict


def test_a_backward_that_never_runs_cannot_pass():
    class Bypassed(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, dy):
            raise AssertionError

        @classmethod
        def apply(cls, x):
            return x * 2

    report = report_of(audit, Bypassed, inputs={"x": floats("n")}, max_examples=10)
    assert report.verdict == "inconclusive" and "never ran" in report.reason
    assert "never ran" in report_of(check, Bypassed, inputs={"x": torch.ones(2)}).reason


def test_a_compiled_rule_counts_as_run_though_it_is_traced_once():
    sine = jax.custom_vjp(lambda x: jax.numpy.sin(x))
    sine.defvjp(lambda x: (sine(x), x), lambda x, dy: (dy * jax.numpy.cos(x),))
    assert verdict(sine, inputs={"x": floats("3")}) == "pass"


@pytest.mark.parametrize("is_whole", [True, False])
def test_a_gradient_of_none_is_not_overlooked(is_whole):
    class Shift(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, bias):
            return x + bias

        @staticmethod
        def backward(ctx, dy):
            return dy, dy.sum(0) if is_whole else None

    assert (verdict(Shift) == "pass") == is_whole


@pytest.mark.parametrize("factor, expected", [(1, "pass"), (2, "wrong")])
def test_a_guessed_mask_leaves_some_gradients_alive(factor, expected):
    class Masked(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, mask):
            ctx.mask = mask
            return x.masked_fill(mask != 0, 0)

        @staticmethod
        def backward(ctx, dy):
            return factor * dy.masked_fill(ctx.mask != 0, 0), None

    assert verdict(Masked) == expected


@pytest.mark.parametrize("ignores, expected", [(True, "pass"), (False, "wrong")])
def test_the_ignored_label_is_among_the_labels(ignores, expected):
    class Picked(torch.autograd.Function):
        @staticmethod
        def forward(ctx, logits, labels, ignore_index=-100):
            ctx.kept, ctx.labels, ctx.shape = labels != ignore_index, labels.clamp(0), logits.shape
            return (logits[torch.arange(len(logits)), ctx.labels] * ctx.kept).sum()

        @staticmethod
        def backward(ctx, dy):
            hot = torch.nn.functional.one_hot(ctx.labels, ctx.shape[1]) * dy
            return hot * (ctx.kept | (not ignores))[:, None], None, None

    assert verdict(Picked) == expected


@pytest.mark.parametrize("slope, expected", [(2, "pass"), (1, "wrong")])
def test_a_function_applied_at_an_index_is_differentiated(slope, expected):
    doubled = jax.custom_vjp(lambda x: x.at[0].apply(lambda v: 2 * v))
    doubled.defvjp(lambda x: (doubled(x), None), lambda _, dy: (dy.at[0].multiply(slope),))
    assert verdict(doubled, inputs={"x": floats("3")}) == expected
