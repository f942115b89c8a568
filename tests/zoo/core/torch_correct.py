"""Correct layers written as `torch.autograd.Function`."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch.autograd import Function

from gradcheck import floats, indices
from tests.zoo.case import Case, positional_spec


class LayerNorm(Function):
    @staticmethod
    def forward(ctx, x, weight, bias, eps):
        centred = x - x[:, :1]
        centred = centred - centred.mean(-1, keepdim=True)
        rstd = (centred.square().mean(-1, keepdim=True) + eps).rsqrt()
        unit = centred * rstd
        ctx.save_for_backward(unit, rstd, weight)
        return unit * weight + bias

    @staticmethod
    def backward(ctx, dy):
        unit, rstd, weight = ctx.saved_tensors
        g = dy * weight
        dx = rstd * (g - g.mean(-1, keepdim=True) - unit * (g * unit).mean(-1, keepdim=True))
        return dx, (dy * unit).sum(0), dy.sum(0), None


class SwiGlu(Function):
    @staticmethod
    def forward(ctx, gate, up):
        ctx.save_for_backward(gate, up)
        return (F.silu(gate.float()) * up.float()).to(gate.dtype)

    @staticmethod
    def backward(ctx, dy):
        gate, up = (t.float() for t in ctx.saved_tensors)
        g = dy.float() * gate.sigmoid()
        dgate = g * up * (1 + gate * (-gate).sigmoid())
        return dgate.to(dy.dtype), (g * gate).to(dy.dtype)


class RowMin(Function):
    @staticmethod
    def forward(ctx, x):
        y = x.amin(-1)
        ctx.save_for_backward(x == y[:, None])
        return y

    @staticmethod
    def backward(ctx, dy):
        (winners,) = ctx.saved_tensors
        return dy[:, None] * winners / winners.sum(-1, keepdim=True)


class WeightedBag(Function):
    @staticmethod
    def forward(ctx, table, weights, ids):
        ctx.save_for_backward(table, weights, ids)
        return weights @ table[ids]

    @staticmethod
    def backward(ctx, dy):
        table, weights, ids = ctx.saved_tensors
        dtable = torch.zeros_like(table).index_add_(0, ids, torch.outer(weights, dy))
        return dtable, table[ids] @ dy, None


class OnlineLogSumExp(Function):
    BLOCK = 16

    @staticmethod
    def forward(ctx, x):
        peak = x.new_full((len(x), 1), -math.inf)
        total = x.new_zeros(len(x), 1)
        for block in x.split(OnlineLogSumExp.BLOCK, dim=1):
            new_peak = torch.maximum(peak, block.amax(1, keepdim=True))
            total = total * (peak - new_peak).exp() + (block - new_peak).exp().sum(1, keepdim=True)
            peak = new_peak
        ctx.save_for_backward(x, peak, total)
        return (peak + total.log()).squeeze(1)

    @staticmethod
    def backward(ctx, dy):
        x, peak, total = ctx.saved_tensors
        dx = torch.empty_like(x)
        for start in range(0, x.shape[1], OnlineLogSumExp.BLOCK):
            cols = slice(start, start + OnlineLogSumExp.BLOCK)
            dx[:, cols] = dy[:, None] * (x[:, cols] - peak).exp() / total
        return dx


class NumpyConvolve(Function):
    @staticmethod
    def forward(ctx, signal, taps):
        ctx.save_for_backward(signal, taps)
        return torch.from_numpy(np.convolve(signal.detach().numpy(), taps.detach().numpy()))

    @staticmethod
    def backward(ctx, dy):
        signal, taps = ctx.saved_tensors
        return dy.unfold(0, len(taps), 1) @ taps, dy.unfold(0, len(signal), 1) @ signal


class CubicRoot(Function):
    """The real y with y**3 + y = x."""

    @staticmethod
    def forward(ctx, x):
        y = x.clamp(-10, 10)
        for _ in range(100):
            step = (y**3 + y - x) / (3 * y**2 + 1)
            y = y - step
            if (step.abs() <= 1e-14 * y.abs()).all():
                break
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, dy):
        (y,) = ctx.saved_tensors
        return dy / (3 * y**2 + 1)


class FastSine(Function):
    OMEGA = 2.0**17

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return (FastSine.OMEGA * x).sin() / FastSine.OMEGA

    @staticmethod
    def backward(ctx, dy):
        (x,) = ctx.saved_tensors
        return dy * (FastSine.OMEGA * x).cos()


def rotate_(pairs, angle):
    first, second = pairs.unbind(-1)
    old_first = first.clone()
    first.mul_(angle.cos()).sub_(second * angle.sin())
    second.mul_(angle.cos()).add_(old_first * angle.sin())
    return pairs


class Rotary(Function):
    @staticmethod
    def forward(ctx, x, angle):
        y = rotate_(x.clone(), angle)
        ctx.save_for_backward(y, angle)
        return y

    @staticmethod
    def backward(ctx, dy):
        y, angle = ctx.saved_tensors
        return rotate_(dy.clone(), -angle), dy[:, 1] * y[:, 0] - dy[:, 0] * y[:, 1]


CASES = [
    Case(
        "torch_layer_norm_f32",
        positional_spec(
            LayerNorm.apply,
            "torch",
            {
                "x": floats("rows n", dtype="float32"),
                "weight": floats("n", -4, 4, "float32"),
                "bias": floats("n", dtype="float32"),
                "eps": 1e-5,
            },
        ),
        "pass",
        "The textbook formula. Its terms cancel almost fully in rows of one or two.",
        source="https://github.com/pytorch/pytorch/issues/114217",
    ),
    Case(
        "torch_swiglu_bf16",
        positional_spec(
            SwiGlu.apply,
            "torch",
            {"gate": floats("rows n", dtype="bfloat16"), "up": floats("rows n", dtype="bfloat16")},
        ),
        "pass",
        "Computed in float32 and rounded once to bfloat16.",
        source="https://github.com/pytorch/pytorch/pull/115634",
    ),
    Case(
        "torch_row_min_shared",
        positional_spec(RowMin.apply, "torch", {"x": floats("rows n")}),
        "pass",
        "Tied minima share the gradient equally, which is a valid subgradient.",
    ),
    Case(
        "torch_weighted_bag",
        positional_spec(
            WeightedBag.apply,
            "torch",
            {
                "table": floats("vocab d"),
                "weights": floats("tokens"),
                "ids": indices("tokens", below="vocab"),
            },
        ),
        "pass",
        "Repeated ids accumulate, and unused rows get exact zeros.",
    ),
    Case(
        "torch_online_logsumexp_f32",
        positional_spec(OnlineLogSumExp.apply, "torch", {"x": floats("rows n", dtype="float32")}),
        "pass",
        "Blocks of 16 with a partial last block, and a running maximum that starts at -inf.",
    ),
    Case(
        "torch_convolve_numpy",
        positional_spec(NumpyConvolve.apply, "torch", {"signal": floats("n"), "taps": floats("k")}),
        "pass",
        "The forward runs in NumPy, out of sight of any tracer.",
    ),
    Case(
        "torch_cubic_root_newton",
        positional_spec(CubicRoot.apply, "torch", {"x": floats("n")}),
        "pass",
        "The number of Newton steps depends on the data; the backward is implicit.",
        source="https://github.com/pasteurlabs/tesseract-core/issues/740",
    ),
    Case(
        "torch_fast_sine",
        positional_spec(FastSine.apply, "torch", {"x": floats("n")}),
        "pass",
        "The period is 5e-5, too short for an ordinary finite-difference step.",
    ),
    Case(
        "torch_rotary_in_place",
        positional_spec(Rotary.apply, "torch", {"x": floats("n 2"), "angle": floats("n")}),
        "pass",
        "Both passes write in place through views of a copy.",
    ),
]
