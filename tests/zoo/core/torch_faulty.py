"""Faulty layers written as `torch.autograd.Function`."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from hypothesis import strategies as st
from torch.autograd import Function

from gradcheck import floats, indices
from tests.zoo.case import Case, positional_spec


class L2Normalize(Function):
    @staticmethod
    def forward(ctx, x, eps):
        length = (x.square().sum(-1, keepdim=True) + eps).sqrt()
        ctx.save_for_backward(x, length)
        return x / length

    @staticmethod
    def backward(ctx, dy):
        x, length = ctx.saved_tensors
        squared = x.square().sum(-1, keepdim=True).clamp_min(1e-30)
        return (dy - x * (dy * x).sum(-1, keepdim=True) / squared) / length, None


class GatedTanh(Function):
    @staticmethod
    def forward(ctx, x, gate):
        ctx.save_for_backward(x, gate)
        return x * gate.tanh()

    @staticmethod
    def backward(ctx, dy):
        x, gate = ctx.saved_tensors
        flat_x = x.as_strided((x.numel(),), (1,))
        t = gate.tanh()
        return dy * t, dy * flat_x.view(x.shape) * (1 - t * t)


class BlockedScale(Function):
    BLOCK = 32

    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return x * weight

    @staticmethod
    def backward(ctx, dy):
        x, weight = ctx.saved_tensors
        block = BlockedScale.BLOCK
        dweight = torch.zeros_like(weight)
        for i in range(max(len(x) // block, 1)):
            rows = slice(i * block, (i + 1) * block)
            dweight += (dy[rows] * x[rows]).sum(0)
        return dy * weight, dweight


class MaskedElu(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return torch.where(x > 0, x, x.expm1())

    @staticmethod
    def backward(ctx, dy):
        (x,) = ctx.saved_tensors
        return torch.where(x > 0, dy, 0) + torch.where(x > 0, 0, dy) * x.exp()


class RowMax(Function):
    @staticmethod
    def forward(ctx, x):
        y = x.amax(-1)
        ctx.save_for_backward(x, y)
        return y

    @staticmethod
    def backward(ctx, dy):
        x, y = ctx.saved_tensors
        return dy[:, None] * (x == y[:, None])


class Embedding(Function):
    @staticmethod
    def forward(ctx, table, ids):
        ctx.save_for_backward(ids)
        ctx.shape = table.shape
        return table[ids]

    @staticmethod
    def backward(ctx, dy):
        (ids,) = ctx.saved_tensors
        dtable = dy.new_zeros(ctx.shape)
        dtable[ids] += dy
        return dtable, None


class Gelu(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return 0.5 * x * torch.erfc(-x / math.sqrt(2))

    @staticmethod
    def backward(ctx, dy):
        (x,) = ctx.saved_tensors
        z = 1.702 * x
        return dy * z.sigmoid() * (1 + z * (-z).sigmoid())


class Selu(Function):
    ALPHA = 1.6732632423543772
    SCALE = 1.0507009873554805

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return F.selu(x.float()).to(x.dtype)

    @staticmethod
    def backward(ctx, dy):
        (x,) = ctx.saved_tensors
        negative = Selu.SCALE * Selu.ALPHA * x.float().clamp_max(0).exp()
        return (dy.float() * torch.where(x > 0, 1.0, negative)).to(x.dtype)


class NumpyHuber(Function):
    @staticmethod
    def forward(ctx, x, delta):
        ctx.save_for_backward(x)
        size = np.abs(x.detach().numpy())
        return torch.from_numpy(np.where(size < delta, size**2 / 2, delta * (size - delta / 2)))

    @staticmethod
    def backward(ctx, dy):
        (x,) = ctx.saved_tensors
        return dy * x.clamp(-1, 1), None


class TokenLoss(Function):
    @staticmethod
    def forward(ctx, logits, target):
        log_p = logits.log_softmax(-1)
        dlogits = log_p.exp()
        dlogits[torch.arange(len(target)), target] -= 1
        ctx.save_for_backward(dlogits)
        return -log_p.gather(1, target[:, None]).squeeze(1)

    @staticmethod
    def backward(ctx, dy):
        (dlogits,) = ctx.saved_tensors
        return dlogits * dy[0], None


class Standardize(Function):
    @staticmethod
    def forward(ctx, x, eps):
        centred = x - x[:, :1]
        centred = centred - centred.mean(-1, keepdim=True)
        y = centred * (centred.square().mean(-1, keepdim=True) + eps).rsqrt()
        ctx.save_for_backward(x, y)
        ctx.eps = eps
        return y

    @staticmethod
    def backward(ctx, dy):
        x, y = ctx.saved_tensors
        variance = x.square().mean(-1, keepdim=True) - x.mean(-1, keepdim=True).square()
        inner = dy - dy.mean(-1, keepdim=True) - y * (dy * y).mean(-1, keepdim=True)
        return inner * (variance + ctx.eps).rsqrt(), None


CASES = [
    Case(
        "torch_l2_normalize_eps",
        positional_spec(L2Normalize.apply, "torch", {"x": floats("rows n"), "eps": 1e-6}),
        "wrong",
        "The projection term divides by the squared length without eps.",
        source="https://github.com/chainer/chainer/pull/4190",
    ),
    Case(
        "torch_gated_tanh_strides",
        positional_spec(
            GatedTanh.apply, "torch", {"x": floats("rows n"), "gate": floats("rows n")}
        ),
        "wrong",
        "The backward reads the memory of x in row-major order whatever its strides are.",
        source="https://github.com/unslothai/unsloth/pull/10617",
    ),
    Case(
        "torch_scale_tail_block",
        positional_spec(
            BlockedScale.apply, "torch", {"x": floats("rows n"), "weight": floats("n")}
        ),
        "wrong",
        "Past 32 rows, the weight gradient leaves out the last partial block.",
        source="https://github.com/pytorch/pytorch/issues/153799",
    ),
    Case(
        "torch_elu_masked_overflow",
        positional_spec(MaskedElu.apply, "torch", {"x": floats("n", dtype="float32")}),
        "unstable",
        "The unused branch gives 0 * inf once exp(x) overflows, above 88.7.",
        source="https://github.com/pytorch/pytorch/issues/156212",
    ),
    Case(
        "torch_row_max_ties",
        positional_spec(RowMax.apply, "torch", {"x": floats("rows n")}),
        "wrong",
        "Every tied maximum gets the whole gradient, which is no subgradient.",
        source="https://github.com/pytorch/pytorch/pull/76523",
    ),
    Case(
        "torch_embedding_repeats",
        positional_spec(
            Embedding.apply,
            "torch",
            {"table": floats("vocab d"), "ids": indices("tokens", below="vocab")},
        ),
        "wrong",
        "Indexed += keeps one contribution when an id occurs twice.",
        source="https://github.com/pytorch/pytorch/issues/1528",
    ),
    Case(
        "torch_gelu_f32_other_curve",
        positional_spec(Gelu.apply, "torch", {"x": floats("n", dtype="float32")}),
        "wrong",
        "The forward is the exact GELU; the backward belongs to its sigmoid approximation.",
    ),
    Case(
        "torch_selu_bf16_scale",
        positional_spec(Selu.apply, "torch", {"x": floats("n", dtype="bfloat16")}),
        "wrong",
        "The positive side lacks the factor 1.0507.",
    ),
    Case(
        "torch_huber_numpy_delta",
        positional_spec(
            NumpyHuber.apply, "torch", {"x": floats("n"), "delta": st.sampled_from([1.0, 0.5, 2.0])}
        ),
        "wrong",
        "The backward clamps at 1 whatever delta is. The forward runs in NumPy.",
    ),
    Case(
        "torch_token_loss_upstream",
        positional_spec(
            TokenLoss.apply,
            "torch",
            {"logits": floats("tokens vocab"), "target": indices("tokens", below="vocab")},
        ),
        "wrong",
        "Every token is scaled by the upstream gradient of the first one.",
        source="https://github.com/linkedin/Liger-Kernel/pull/1298",
    ),
    Case(
        "torch_standardize_f32_one_pass",
        positional_spec(
            Standardize.apply, "torch", {"x": floats("rows n", dtype="float32"), "eps": 1e-5}
        ),
        "unstable",
        "The backward rebuilds the variance as E[x^2] - E[x]^2, which cancels at a large mean.",
    ),
]
