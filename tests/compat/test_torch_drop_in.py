"""The drop-ins for torch's checkers, with torch's own as the witness."""

import inspect
import subprocess
import sys

import pytest

from gradcheck import Report, UsageError, audit, check, compat, floats
from tests.frameworks.support import checked

torch = pytest.importorskip("torch")
GradcheckError = torch.autograd.gradcheck.__globals__["GradcheckError"]
pytestmark = pytest.mark.filterwarnings("ignore:Sparse|Backwards", "error:.*was not checked")


def values(*shape, dtype=torch.float64):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator, dtype=dtype).requires_grad_()


def both(name, *args, **options):
    """The peer's answer and ours."""
    homes = (torch.autograd, compat)
    return [getattr(home, name)(*args, raise_exception=False, **options) for home in homes]


def product(backward=None, jvp=None, materialises=True):
    """a * b, with either rule replaced."""

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a, b):
            ctx.save_for_backward(a, b)
            ctx.save_for_forward(a, b)
            ctx.set_materialize_grads(materialises)
            return a * b

        @staticmethod
        def backward(ctx, dy):
            a, b = ctx.saved_tensors
            return backward(dy, a, b) if backward else (dy * b, dy * a)

        @staticmethod
        def jvp(ctx, da, db):
            a, b = ctx.saved_tensors
            return jvp(da, db, a, b) if jvp else da * b + db * a

    return Product.apply


def none_as_one(dy, a, b):
    dy = torch.ones_like(a) if dy is None else dy
    return dy * b, dy * a


def none_drops_the_other(da, db, a, b):
    return torch.zeros_like(a) if da is None or db is None else da * b + db * a


def unbatchable(x):
    return torch.tensor(x.tolist(), dtype=x.dtype)


def flipped(dy, a, b):
    return dy * b, -dy * a


def detached(dy, a, b):
    return dy * b, dy * a.detach()


PAIR = (values(3), values(4)[1:].detach().requires_grad_())
FORWARD = {"check_forward_ad": True}
UNDEFINED = {"check_undefined_grad": True}
# A faulty layer, the options under which its fault is not seen, and those that show it.
FAULTS = {
    "backward": (product(flipped), FORWARD | {"check_backward_ad": False}, {}),
    "jvp": (product(jvp=lambda da, db, a, b: da * b), {}, FORWARD),
    "jvp alone": (product(jvp=lambda da, db, a, b: da * b), {}, FORWARD | {"check_backward_ad": 0}),
    "undefined dy": (
        product(none_as_one, materialises=False),
        {"check_undefined_grad": False},
        UNDEFINED,
    ),
    "batched gradients": (
        product(lambda dy, a, b: (unbatchable(dy) * b, dy * a)),
        {},
        {"check_batched_grad": True},
    ),
    "batched tangents": (
        product(jvp=lambda da, db, a, b: unbatchable(da) * b + db * a),
        FORWARD,
        FORWARD | {"check_batched_forward_grad": True},
    ),
}


@pytest.mark.parametrize("name", ["gradcheck", "gradgradcheck"])
def test_the_signatures_are_torchs(name):
    def listed(home):
        parameters = inspect.signature(getattr(home, name)).parameters.values()
        return [(p.name, p.kind, p.default) for p in parameters]

    assert listed(compat) == listed(torch.autograd)


def test_importing_needs_no_framework():
    code = "import sys, gradcheck.compat; sys.exit(bool({'torch', 'jax'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_a_right_function_passes_every_check(dtype):
    def layer(a, scale, b):
        return a.sin() * b * scale, (a * a).sum(), a.real.argmax()

    inputs = (values(2, dtype=dtype), 3, values(1, dtype=dtype))
    every = FORWARD | {"check_batched_grad": True, "check_batched_forward_grad": True}
    assert compat.gradcheck(layer, inputs, check_grad_dtypes=True, **every) is True
    assert compat.gradgradcheck(layer, inputs, gen_non_contig_grad_outputs=True) is True


@pytest.mark.parametrize("fault", FAULTS)
def test_a_keyword_asks_for_its_check(fault):
    layer, blind, seeing = FAULTS[fault]
    assert both("gradcheck", layer, PAIR, **blind) == [True, True]
    assert both("gradcheck", layer, PAIR, **seeing) == [False, False]


def test_an_undefined_tangent_must_act_as_zero():
    layer = product(jvp=none_drops_the_other, materialises=False)
    assert compat.gradcheck(layer, PAIR, check_undefined_grad=False, **FORWARD)
    with pytest.raises(GradcheckError, match="no tangent"):
        compat.gradcheck(layer, PAIR, **FORWARD)


def test_a_failure_is_torchs_exception_with_our_report():
    slightly = product(lambda dy, a, b: (dy * b, dy * a * (1 + 1e-9)))
    with pytest.raises(GradcheckError) as failure:
        compat.gradcheck(slightly, PAIR, rtol=0.1, atol=1, eps=0.5)
    assert failure.value.report.mismatch.input == "inputs[1]"


def test_a_backward_that_is_right_for_one_sign_only():
    one_signed = product(lambda dy, a, b: (-abs(dy) * b, -abs(dy) * a))
    assert not compat.gradcheck(one_signed, (values(1), values(1)), raise_exception=False)


def test_the_users_own_exceptions_get_through():
    def missing(*_):
        raise NotImplementedError("not yet")

    cases = [(missing, {}), (product(missing), {}), (product(jvp=missing), FORWARD)]
    for layer, options in cases:
        with pytest.raises(NotImplementedError, match="not yet"):
            compat.gradcheck(layer, PAIR, raise_exception=False, **options)


@pytest.mark.parametrize("home", [torch.autograd, compat])
def test_bad_calls_raise_the_same_types(home):
    with pytest.raises(ValueError, match="grad"):
        home.gradcheck(torch.sin, torch.ones(2))
    with pytest.raises(ValueError, match=r"[Ss]parse"):
        home.gradcheck(lambda x: x.to_sparse(), values(2))
    with pytest.raises(RuntimeError, match="stride"):
        home.gradcheck(torch.sin, values(1).expand(3))
    with pytest.raises(AssertionError, match="check_forward_ad"):
        home.gradcheck(torch.sin, values(2), check_backward_ad=False)
    with pytest.raises(AssertionError, match="check_rev_over_rev"):
        home.gradgradcheck(torch.sin, values(2), check_rev_over_rev=False, check_fwd_over_rev=True)


def test_doubt_is_never_a_silent_pass():
    def infinite(x):
        return x + torch.inf

    with pytest.raises(GradcheckError, match="INCONCLUSIVE"):
        compat.gradcheck(infinite, values(2))
    with pytest.warns(match="was not checked"):
        assert compat.gradcheck(infinite, values(2), raise_exception=False) is False
    with pytest.warns(match="was not checked") as caught:
        assert compat.gradcheck(torch.sin, values(0)) is True
    assert caught[0].filename == __file__


def test_a_pass_that_saw_little_says_so(monkeypatch):
    blurred = Report("sin", "pass", "richardson", sensitivity=0.3)
    monkeypatch.setattr("gradcheck.compat.verdict.check", lambda *_, **__: blurred)
    with pytest.warns(match="below 30%"):
        assert compat.gradcheck(torch.sin, values(2))


def test_a_function_may_reach_its_inputs_through_a_closure():
    a, b = PAIR
    before = [x.clone() for x in PAIR]
    assert both("gradcheck", lambda *_: product()(a, b).sin(), PAIR) == [True, True]
    assert both("gradgradcheck", lambda *_: product()(a, b).sin(), PAIR) == [True, True]
    assert both("gradcheck", lambda *_: product(flipped)(a, b), PAIR) == [False, False]
    assert both("gradgradcheck", lambda *_: product(detached)(a, b), PAIR) == [False, False]
    assert both("gradcheck", lambda x: x * a.data, a) == [False, False]
    assert both("gradcheck", torch.mul, (a, a)) == [True, True]
    assert all(map(torch.equal, PAIR, before)) and a.grad is None


def test_second_order():
    layer = product(detached)
    assert both("gradcheck", layer, PAIR) == [True, True]
    assert both("gradgradcheck", layer, PAIR) == [False, False]
    assert both("gradgradcheck", layer, PAIR, torch.zeros(3).double()) == [True, True]
    alone = {"check_fwd_over_rev": True, "check_rev_over_rev": False, "check_undefined_grad": False}
    assert both("gradgradcheck", product(), PAIR, **alone) == [True, True]
    assert both("gradgradcheck", layer, PAIR, **alone) == [False, False]


def test_a_gradient_that_left_the_graph_is_judged_too():
    cut = product(lambda dy, a, b: (dy * b, (dy * a).detach()))
    assert both("gradgradcheck", cut, PAIR) == [True, False]


def sparse(layout):
    dense = values(2, 4).detach() * torch.tensor([1, 0, 0, 0]).roll(1).expand(2, 4)
    block = (1, 2) if layout in (torch.sparse_bsr, torch.sparse_bsc) else None
    return dense.to_sparse(layout=layout, blocksize=block).requires_grad_()


@pytest.mark.parametrize("layout", ["coo", "csr", "csc", "bsr", "bsc"])
def test_masked_says_whether_unspecified_entries_count(layout):
    x = sparse(getattr(torch, f"sparse_{layout}"))
    cases = [(1, 1, True), (0, 0, True)] + [(1, 0, False)] * (layout == "coo")
    for is_masked, masked, expected in cases:

        def layer(x, is_masked=is_masked):
            return x.to_dense(masked_grad=bool(is_masked)).sin()

        assert both("gradcheck", layer, x, masked=bool(masked)) == [expected, expected]


def test_check_and_audit_take_sparse_tensors():
    x = sparse(torch.sparse_coo).detach()
    report = check(torch.sparse.mm, inputs={"x": x, "w": values(4, 2).detach()})
    assert report.gradients == ("x", "w")
    audit(torch.sparse.mm, inputs={"x": x, "w": floats("4 m")}, max_examples=3)
    check(lambda x: x.to_dense().sin(), inputs={"x": x}, order=2)
    with pytest.raises(UsageError, match="cannot differentiate x"):
        check(lambda x: x.to_dense(), inputs={"x": x}, vmap=True)
    wrong = checked(lambda x: product(flipped)(torch.ones(2, 4), x.to_dense()), inputs={"x": x})
    assert (wrong.verdict, wrong.mismatch.input) == ("wrong", "x")


def test_vmap_finds_a_batch_that_is_mixed_up():
    class Mixing(torch.autograd.Function):
        generate_vmap_rule = True
        forward = staticmethod(lambda x: 2 * x)
        setup_context = staticmethod(lambda *_: None)

        @staticmethod
        def backward(ctx, dy):
            return dy * (3 if torch._C._functorch.is_legacy_batchedtensor(dy) else 2)

    report = checked(Mixing, inputs={"x": values(2)}, vmap=True)
    assert report.modes == {"reverse": "pass", "vmap": "pass", "batched gradients": "wrong"}


def test_forward_mode_alone_owes_nothing_to_the_backward():
    def verdict(**rules):
        inputs = {"a": values(51), "b": values(1, 51)[0]}
        return checked(product(**rules), inputs=inputs, derivatives=["forward"]).verdict

    assert verdict(backward=lambda *_: 1 / 0) == verdict(backward=flipped) == "pass"
    assert verdict(backward=flipped, jvp=lambda da, db, a, b: da * b - db * a) == "wrong"
