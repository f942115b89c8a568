"""Normalisation layers, and lengths at or near the origin."""

import numpy as np
from hypothesis import strategies as st

from gradcheck import Spec, floats
from tests.zoo.case import Case


def standardise(x, axis):
    centred = x - x.mean(axis=axis, keepdims=True)
    scale = 1 / np.sqrt(np.mean(centred**2, axis=axis, keepdims=True) + 1e-5)
    return centred * scale, scale


def standardise_backward(g, unit, scale, axis):
    along = np.mean(g * unit, axis=axis, keepdims=True)
    return scale * (g - g.mean(axis=axis, keepdims=True) - unit * along)


def group_norm(x, gain, groups):
    unit, _ = standardise(x.reshape(len(x), groups, -1), 2)
    return unit.reshape(x.shape) * gain[:, None]


def group_norm_backward(dy, x, gain, groups):
    unit, scale = standardise(x.reshape(len(x), groups, -1), 2)
    dx = standardise_backward((dy * gain[:, None]).reshape(unit.shape), unit, scale, 2)
    return dx.reshape(x.shape), np.sum(dy * unit.reshape(x.shape), axis=(0, 2))


def group_norm_late_gain_backward(dy, x, gain, groups):
    unit, scale = standardise(x.reshape(len(x), groups, -1), 2)
    dx = standardise_backward(dy.reshape(unit.shape), unit, scale, 2).reshape(x.shape)
    return dx * gain[:, None], np.sum(dy * unit.reshape(x.shape), axis=(0, 2))


def instance_norm(x):
    return standardise(x, (2, 3))[0]


def instance_norm_pooled_backward(dy, x):
    return (standardise_backward(dy, *standardise(x, (2, 3)), (0, 2, 3)),)


def batch_norm(x, training):
    return standardise(x, 0)[0] if training else (x - 0.25) / np.sqrt(1.5 + 1e-5)


def batch_norm_any_mode_backward(dy, x, training):
    scale = standardise(x, 0)[1] if training else 1 / np.sqrt(1.5 + 1e-5)
    return (standardise_backward(dy, batch_norm(x, training), scale, 0),)


def layer_norm(x, gain):
    return standardise(x, -1)[0] * gain


def layer_norm_staged_backward(dy, x, gain):
    n = x.shape[-1]
    centred = x - x.mean(axis=-1, keepdims=True)
    variance = np.mean(centred**2, axis=-1, keepdims=True) + 1e-5
    dunit = dy * gain
    dvariance = -0.5 * np.sum(dunit * centred, axis=-1, keepdims=True) * variance**-1.5
    dcentred = dunit / np.sqrt(variance) + 2 * centred * dvariance / n
    dx = dcentred - dcentred.sum(axis=-1, keepdims=True) / n
    return dx, np.sum(dy * centred / np.sqrt(variance), axis=0)


def layer_norm_centring_backward(dy, x, gain):
    x -= x.mean(axis=-1, keepdims=True)
    scale = 1 / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + 1e-5)
    return standardise_backward(dy * gain, x * scale, scale, -1), np.sum(dy * x * scale, axis=0)


def rms_norm(x, gain):
    return gain * x / np.sqrt(np.mean(x * x, axis=-1, keepdims=True) + 1e-6)


def rms_norm_backward(dy, x, gain, eps=1e-6):
    scale = (np.mean(x * x, axis=-1, keepdims=True) + eps) ** -0.5
    unit, g = x * scale, dy * gain
    return scale * (g - unit * np.mean(g * unit, axis=-1, keepdims=True)), np.sum(dy * unit, axis=0)


def rms_norm_other_eps_backward(dy, x, gain):
    return rms_norm_backward(dy, x, gain, eps=1e-8)


def length(x):
    return np.linalg.norm(x, axis=1)


def length_backward(dy, x):
    norm = length(x)[:, None]
    return (dy[:, None] * np.divide(x, norm, out=np.zeros_like(x), where=norm > 0),)


def length_padded_backward(dy, x):
    return (dy[:, None] * x / (length(x)[:, None] + 1e-12),)


def gaussian_kernel(a, b):
    return np.exp(-(np.linalg.norm(a[:, None] - b, axis=2) ** 2) / 2)


def gaussian_kernel_chained_backward(dy, a, b):
    difference = a[:, None] - b
    distance = np.linalg.norm(difference, axis=2)
    ddistance = -dy * distance * gaussian_kernel(a, b)
    pairs = (ddistance / distance)[:, :, None] * difference
    return pairs.sum(axis=1), -pairs.sum(axis=0)


def squash(x):
    norm = length(x)[:, None]
    return x * norm / (1 + norm**2)


def squash_backward(dy, x):
    norm = length(x)[:, None]
    unit = x / np.where(norm == 0, 1, norm)
    along = unit * np.sum(dy * unit, axis=1, keepdims=True)
    return (norm / (1 + norm**2) * (dy + along * (1 - norm**2) / (1 + norm**2)),)


def floored_length(x):
    return np.maximum(length(x), 1e-8)[:, None]


def cosine(a, b):
    return np.sum(a / floored_length(a) * b / floored_length(b), axis=1)


def cosine_backward(dy, a, b):
    def towards(p, q):
        radial = (length(p) > 1e-8)[:, None] * cosine(p, q)[:, None] * p / floored_length(p)
        return dy[:, None] * (q / floored_length(q) - radial) / floored_length(p)

    return towards(a, b), towards(b, a)


def clip_by_norm(x):
    return x * min(1.0, 5 / (np.linalg.norm(x) + 1e-6))


def clip_by_norm_constant_backward(dy, x):
    return (dy * min(1.0, 5 / (np.linalg.norm(x) + 1e-6)),)


GROUPS = {"x": floats("batch 4 time"), "gain": floats("4"), "groups": st.sampled_from([4, 2, 1])}
MATRIX = {"x": floats("batch n")}
GAINED = {"x": floats("batch n"), "gain": floats("n")}

CASES = [
    Case(
        "group_norm",
        Spec(group_norm, group_norm_backward, inputs=GROUPS),
        "pass",
        "Groups of one or two elements, or constant ones, cancel almost fully.",
    ),
    Case(
        "group_norm_late_gain",
        Spec(group_norm, group_norm_late_gain_backward, inputs=GROUPS),
        "wrong",
        "The gain is applied after the projection, which suits one channel a group only.",
    ),
    Case(
        "instance_norm_pooled",
        Spec(
            instance_norm,
            instance_norm_pooled_backward,
            inputs={"x": floats("batch channels height width")},
        ),
        "wrong",
        "The backward averages over the batch too, as batch norm would.",
    ),
    Case(
        "batch_norm_any_mode",
        Spec(
            batch_norm,
            batch_norm_any_mode_backward,
            inputs={**MATRIX, "training": st.sampled_from([True, False])},
        ),
        "wrong",
        "The batch statistics are differentiated even when stored ones were used.",
    ),
    Case(
        "layer_norm_staged",
        Spec(layer_norm, layer_norm_staged_backward, inputs=GAINED),
        "pass",
        "Node by node through the graph, with large means and small variances.",
    ),
    Case(
        "layer_norm_centring",
        Spec(layer_norm, layer_norm_centring_backward, inputs=GAINED),
        "unsafe",
        "The backward centres the caller's x in place.",
    ),
    Case(
        "rms_norm",
        Spec(rms_norm, rms_norm_backward, inputs=GAINED),
        "pass",
        "In a row of one large element, dx is 1e-12 of its two terms.",
    ),
    Case(
        "rms_norm_other_eps",
        Spec(rms_norm, rms_norm_other_eps_backward, inputs=GAINED),
        "wrong",
        "The forward has eps = 1e-6 and the backward 1e-8.",
    ),
    Case(
        "length",
        Spec(length, length_backward, inputs=MATRIX),
        "pass",
        "Zero is a valid subgradient at the tip of the cone.",
    ),
    Case(
        "length_padded",
        Spec(length, length_padded_backward, inputs=MATRIX),
        "wrong",
        "The backward alone adds 1e-12 to the length, which matters for tiny rows.",
    ),
    Case(
        "gaussian_kernel_chained",
        Spec(
            gaussian_kernel,
            gaussian_kernel_chained_backward,
            inputs={"a": floats("n d", -3, 3), "b": floats("m d", -3, 3)},
        ),
        "unstable",
        "Going through the distance gives 0 / 0 at equal points, where the kernel is smooth.",
    ),
    Case(
        "squash",
        Spec(squash, squash_backward, inputs=MATRIX),
        "pass",
        "A capsule's squash: flat at the origin, although the length has a kink there.",
    ),
    Case(
        "cosine",
        Spec(cosine, cosine_backward, inputs={"a": floats("batch n"), "b": floats("batch n")}),
        "pass",
        "The gradient cancels for parallel rows and is 1e8 for a row of zeros.",
    ),
    Case(
        "clip_by_norm_constant",
        Spec(clip_by_norm, clip_by_norm_constant_backward, inputs={"x": floats("n")}),
        "wrong",
        "The scale is treated as a constant, which holds only up to length 5.",
    ),
]
