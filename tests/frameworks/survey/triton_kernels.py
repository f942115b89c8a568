"""Audit Triton kernels. Needs the packages triton and liger-kernel.

TRITON_INTERPRET=1 python -m tests.frameworks.survey.triton_kernels [DEVICE [DTYPE]]
"""

import sys

import torch
import triton
import triton.language as tl
from liger_kernel.ops.softmax import LigerSoftmaxFunction

from gradcheck import Spec, floats
from gradcheck.pipeline import audit_spec

BLOCK = 64


@triton.jit
def multiply_kernel(a, b, product, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(product + at, tl.load(a + at, at < n) * tl.load(b + at, at < n), at < n)


def multiply(a, b, blocks):
    product = a.new_zeros(a.shape)
    multiply_kernel[(blocks,)](a.contiguous(), b.contiguous(), product, len(a), BLOCK)
    return product


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, drops_tail):
        ctx.save_for_backward(x)
        ctx.blocks = max(len(x) // BLOCK, 1) if drops_tail else triton.cdiv(len(x), BLOCK)
        return multiply(x, x, triton.cdiv(len(x), BLOCK))

    @staticmethod
    def backward(ctx, dy):
        return 2 * multiply(dy, *ctx.saved_tensors, ctx.blocks), None


def main(device="cpu", dtype="float32"):
    rows, row = floats("rows n", dtype=dtype), floats("n", dtype=dtype)
    cases = [
        ("pass", LigerSoftmaxFunction, {"x": rows}, lambda x: x.softmax(-1)),
        ("pass", Square, {"x": row, "drops_tail": False}, lambda x, drops_tail: x * x),
        ("wrong", Square, {"x": row, "drops_tail": True}, lambda x, drops_tail: x * x),
    ]
    for expected, kernel, inputs, reference in cases:
        report = audit_spec(Spec(kernel, inputs=inputs, reference=reference, device=device))
        print(report, end="\n\n")
        assert report.verdict == expected


if __name__ == "__main__":
    main(*sys.argv[1:])
