"""Drop-ins for the gradient checkers of torch and JAX, with their signatures.

Steps and tolerances are accepted and ignored. Neither framework is imported until it is needed.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from gradcheck.model.problem import Derivative

__all__ = ["check_grads", "gradcheck", "gradgradcheck"]
__tracebackhide__ = True  # pytest shows the user's call, and none of these frames


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_batched_forward_grad: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    fast_mode: bool = False,
    masked: bool | None = None,
) -> bool:
    """As `torch.autograd.gradcheck`. Repeatability and dtypes are always checked."""
    from gradcheck.compat import for_torch

    if not (check_forward_ad or check_backward_ad):
        raise AssertionError("Nothing to check. Set check_forward_ad or check_backward_ad.")
    if check_batched_grad and not check_backward_ad:
        raise AssertionError("check_batched_grad=True needs check_backward_ad=True.")
    if check_batched_forward_grad and not check_forward_ad:
        raise AssertionError("check_batched_forward_grad=True needs check_forward_ad=True.")
    asked = {
        Derivative.REVERSE: check_backward_ad,
        Derivative.UNUSED_OUTPUTS: check_undefined_grad,
        Derivative.FORWARD: check_forward_ad,
        Derivative.BATCHED_GRADIENTS: check_batched_grad,
        Derivative.BATCHED_TANGENTS: check_batched_forward_grad,
    }
    derivatives = [kind for kind, is_asked in asked.items() if is_asked]
    return for_torch.passes(func, inputs, derivatives, bool(masked), raise_exception)


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    gen_non_contig_grad_outputs: bool = False,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    check_undefined_grad: bool = True,
    check_grad_dtypes: bool = False,
    check_batched_grad: bool = False,
    check_fwd_over_rev: bool = False,
    check_rev_over_rev: bool = True,
    fast_mode: bool = False,
    masked: bool = False,
) -> bool:
    """As `torch.autograd.gradgradcheck`: the backward is checked, by the inputs and by dy."""
    from gradcheck.compat import for_torch

    if not (check_fwd_over_rev or check_rev_over_rev):
        raise AssertionError("Nothing to check. Set check_fwd_over_rev or check_rev_over_rev.")
    if check_undefined_grad and not check_rev_over_rev:
        raise AssertionError("check_undefined_grad=True needs check_rev_over_rev=True.")
    if check_batched_grad and not check_rev_over_rev:
        raise AssertionError("check_batched_grad=True needs check_rev_over_rev=True.")
    return gradcheck(
        *for_torch.backward_of(func, inputs, grad_outputs, gen_non_contig_grad_outputs),
        raise_exception=raise_exception,
        check_undefined_grad=check_undefined_grad,
        check_batched_grad=check_batched_grad,
        check_forward_ad=check_fwd_over_rev,
        check_backward_ad=check_rev_over_rev,
        masked=masked,
    )


def check_grads(
    f: Callable[..., Any],
    args: Iterable[Any],
    order: int,
    modes: Collection[str] = ("fwd", "rev"),
    atol: Any = None,
    rtol: Any = None,
    eps: Any = None,
) -> None:
    """As `jax.test_util.check_grads`: every mix of the modes, up to this order."""
    from gradcheck.compat import for_jax

    for_jax.require_right(f, args, order, modes)
