"""An accusation is proven in torch and JAX: our guesses, rules and oracles blame no right layer."""

import pytest

from gradcheck import audit, check, floats, indices
from tests.engine.layers import report_of
from tests.frameworks.test_torch import function

torch = pytest.importorskip("torch")
jax = pytest.importorskip("jax")
X = {"x": floats("3", -3, 3)}


def audited(*args, **options):
    return report_of(audit, *args, max_examples=25, **options)


def test_a_rule_for_vectors_is_not_given_a_matrix():
    energy = jax.custom_jvp(lambda v: jax.numpy.sum(v**2))
    energy.defjvp(lambda vs, ts: (energy(vs[0]), 2 * jax.numpy.dot(vs[0], ts[0])))
    report = audited(energy)
    assert report.verdict == "pass" and "1-D" in report.scope


@pytest.mark.parametrize("slopes, verdict", [((2, 5), "pass"), ((5, 5), "wrong")])
def test_a_whole_number_that_is_no_length_is_tried_as_a_flag(slopes, verdict):
    class Chosen(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, which: int):
            ctx.which = which
            return x * (2, 5)[which]

        @staticmethod
        def backward(ctx, dy):
            return dy * slopes[ctx.which], None

    assert audited(Chosen).verdict == verdict


def test_a_made_up_argument_that_breaks_the_backward_is_asked_for():
    class Hooked(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, hook):
            ctx.hook = hook
            return x * 1

        @staticmethod
        def backward(ctx, dy):
            return ctx.hook(dy), None

    report = audited(Hooked)
    assert report.verdict == "inconclusive" and '"hook": ...' in report.notes[0]
    assert audited(Hooked, inputs={"hook": torch.clone}).verdict == "pass"


@pytest.mark.parametrize("sign, verdict", [(-1, "pass"), (1, "wrong")])
def test_a_pair_of_functions_that_takes_tensors_gets_them(sign, verdict):
    def backward(grad_output, x):
        return sign * grad_output * x.sin()

    assert audited(lambda x: x.cos(), backward).verdict == verdict


def test_a_gradient_that_torch_stops_is_honoured_with_a_note():
    report = audited(torch.nn.Embedding(4, 2, padding_idx=1), inputs={"input": indices("n", 4)})
    assert report.verdict == "pass" and "padding_idx" in " ".join(report.notes)
    torch.manual_seed(160)  # its power iteration has then nearly converged
    normed = torch.nn.utils.parametrizations.spectral_norm(torch.nn.Linear(3, 2))
    assert audited(normed, inputs={"input": floats("n 3", dtype="float32")}).verdict == "pass"


@pytest.mark.parametrize(
    "forward, options",
    [
        (lambda x: x * torch.bernoulli(torch.full_like(x, 0.5)), {"framework": "torch"}),
        (lambda x: torch.nn.functional.logsigmoid(x), {"framework": "torch", "order": 2}),
        (lambda x: jax.lax.reduce_precision(x, 8, 7) ** 2, {"framework": "jax"}),
    ],
)
def test_stock_operations_are_not_accused(forward, options):
    assert audited(forward, inputs=X, **options).verdict == "pass"


@pytest.mark.parametrize(
    "framework, stop", [("torch", torch.Tensor.detach), ("jax", jax.lax.stop_gradient)]
)
def test_a_gradient_that_the_user_stops_is_wrong_until_it_is_assumed(framework, stop):
    def forward(x):
        return x * stop(x)

    report = audited(forward, inputs=X, framework=framework)
    assert report.verdict == "wrong" and "test_accusations.py:" in report.diagnosis.slip
    assert (
        audited(forward, inputs=X, framework=framework, assume="stopped gradients").verdict
        == "pass"
    )


@pytest.mark.parametrize("factor, verdict", [(1, "pass"), (2, "wrong")])
def test_a_flat_forward_is_checked_against_its_surrogate(factor, verdict):
    sign = function(torch.sign, lambda dy, x: factor * dy / x.cosh() ** 2)
    assert "surrogate=" in audited(sign, inputs=X).diagnosis.slip
    assert audited(sign, inputs=X, surrogate=torch.tanh).verdict == verdict


def test_shortcuts_of_precision_are_off_while_a_layer_runs():
    seen = set()

    def backward(dy, x):
        seen.add(torch.backends.cudnn.allow_tf32)
        seen.add(torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction)
        return dy * 2

    audited(function(lambda x: x * 2, backward), inputs=X)
    assert seen == {False} and torch.backends.cudnn.allow_tf32


def test_a_collective_is_inconclusive_by_name():
    def summed(x):
        torch.distributed.all_reduce(x := x.clone())
        return x

    layer = function(summed, lambda dy, x: dy)
    assert "all_reduce" in audited(layer, inputs=X).reason
    from torch.testing._internal.distributed.fake_pg import FakeStore

    torch.distributed.init_process_group("fake", rank=0, world_size=2, store=FakeStore())
    try:
        report = audited(layer, inputs=X)
    finally:
        torch.distributed.destroy_process_group()
    assert report.verdict == "inconclusive" and "allreduce" in report.reason


def test_check_says_when_it_has_moved_off_the_given_point():
    magnitude = function(torch.abs, lambda dy, x: 0 * dy)
    report = report_of(check, magnitude, inputs={"x": torch.zeros(2, dtype=torch.float64)})
    assert report.verdict == "wrong" and "near yours" in " ".join(report.notes)


@pytest.mark.parametrize("factor, verdict", [(1, "pass"), (1.01, "wrong")])
@pytest.mark.parametrize(
    "backward", [lambda dy, x: dy.float().to(x.dtype) * x.cos(), lambda dy, x: dy * x.float().cos()]
)
def test_a_backward_that_works_in_float32_is_given_float32(backward, factor, verdict):
    assert audited(function(torch.sin, lambda dy, x: factor * backward(dy, x))).verdict == verdict


def test_the_branch_for_a_frozen_input_is_reached():
    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            return a * b

        @staticmethod
        def backward(ctx, dy):
            a, b = ctx.saved_tensors
            if not ctx.needs_input_grad[1]:
                return dy * b, None
            return dy * b, dy * a

    assert audited(Product).verdict == "pass"


def test_an_exponent_that_must_be_an_array_is_also_tried_as_integers():
    def shift(x, exponent):
        whole = not exponent.is_floating_point()
        return (x.detach() + 0 * x if whole else x) * torch.exp2(exponent.double().clamp(-3, 3))

    report = report_of(audit, shift, framework="torch", max_examples=4)
    assert report.modes == {"default": "pass", "integer exponent": "wrong"}


@pytest.mark.parametrize(("fill", "verdict"), [(-torch.inf, "unstable"), (-1e9, "pass")])
def test_a_guessed_mask_also_hides_a_whole_row(fill, verdict):
    def attend(x, mask):
        weights = (x + torch.zeros_like(x).masked_fill(~mask, fill)).softmax(-1)
        return torch.where(mask.any(-1, keepdim=True), weights, 0.0)

    assert report_of(audit, attend, framework="torch", max_examples=8).verdict == verdict


def test_a_backward_may_round_through_float32_unless_float64_was_declared():
    def layer(factor):
        return function(torch.sin, lambda dy, x: (factor * dy * x.cos()).float().to(x.dtype))

    assert [audited(layer(factor)).verdict for factor in (1, 1.001)] == ["pass", "wrong"]
    assert "rounds through float32" in audited(layer(1), inputs=X).diagnosis.slip
