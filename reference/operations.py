"""The operations that residual networks are made of, each above its backward.

A backward takes dy and the arguments of its forward, and returns one gradient for each array.
Images have the axes (sample n, channel c, row i, column j), and windows two more, (u, v).
"""

# NumPy types most arithmetic as Any, and casts would bury the formulas.
# mypy: warn-return-any=False

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gradcheck.reference.common import Array


def dense(x: Array, w: Array, b: Array) -> Array:
    return x @ w.T + b


def dense_backward(dy: Array, x: Array, w: Array, b: Array) -> tuple[Array, Array, Array]:
    return dy @ w, dy.T @ x, dy.sum(axis=0)


def windows(x: Array, size: tuple[int, ...], stride: int, padding: int = 0) -> Array:
    """Every patch that a kernel of this size visits, as a view with the axes (n, c, i, j, u, v)."""
    padded = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * 2) if padding else x
    return sliding_window_view(padded, size, axis=(2, 3))[:, :, ::stride, ::stride]


def windows_backward(
    dentry: Callable[..., Array], x: Array, size: tuple[int, ...], stride: int, padding: int = 0
) -> Array:
    """A pixel collects the gradient of every patch that it lies in.

    `dentry(u, v)` is the gradient for that entry of each patch, with the axes (n, c, i, j).
    """
    n, c, height, width = x.shape
    for u, v in np.ndindex(*size):  # over the kernel, not the image
        part = dentry(u, v)
        if u == v == 0:  # in the parts' own memory order, which makes the sums fast
            dpadded = np.zeros_like(part, shape=(n, c, height + 2 * padding, width + 2 * padding))
        rows, columns = part.shape[2:]
        dpadded[:, :, u::stride, v::stride][:, :, :rows, :columns] += part
    return dpadded[:, :, padding : padding + height, padding : padding + width]


def conv2d(x: Array, w: Array, b: Array, stride: int = 1, padding: int = 0) -> Array:
    """A dense layer applied to every patch. w has the axes (output channel k, c, u, v)."""
    patches = windows(x, w.shape[2:], stride, padding)
    y = np.tensordot(w, patches, ([1, 2, 3], [1, 4, 5]))  # kcuv, ncijuv -> knij
    return y.swapaxes(0, 1) + b[:, None, None]


def conv2d_backward(
    dy: Array, x: Array, w: Array, b: Array, stride: int = 1, padding: int = 0
) -> tuple[Array, Array, Array]:
    size, nij = w.shape[2:], (0, 2, 3)
    rows = dy.transpose(0, 2, 3, 1).copy()  # nijk, laid out once for all the products

    def dentry(u: int, v: int) -> Array:
        return np.tensordot(rows, w[..., u, v].copy(), 1).transpose(0, 3, 1, 2)  # nijk, kc -> ncij

    patches = windows(x, size, stride, padding)
    dw = np.tensordot(patches, rows, (nij, (0, 1, 2))).transpose(3, 0, 1, 2)  # ncijuv, nijk -> kcuv
    return windows_backward(dentry, x, size, stride, padding), dw, dy.sum(axis=nij)


def max_pool(x: Array, size: int, stride: int) -> Array:
    return windows(x, (size, size), stride).max(axis=(4, 5))


def max_pool_backward(dy: Array, x: Array, size: int, stride: int) -> Array:
    """Tied maxima share the gradient."""
    patches = windows(x, (size, size), stride)
    winners = patches == patches.max(axis=(4, 5), keepdims=True)
    share = dy / winners.sum(axis=(4, 5))
    return windows_backward(lambda u, v: winners[..., u, v] * share, x, (size, size), stride)


def average_pool(x: Array, size: int, stride: int) -> Array:
    return windows(x, (size, size), stride).mean(axis=(4, 5))


def average_pool_backward(dy: Array, x: Array, size: int, stride: int) -> Array:
    share = dy / size**2
    return windows_backward(lambda u, v: share, x, (size, size), stride)


def global_average_pool(x: Array) -> Array:
    return x.mean(axis=(2, 3))


def global_average_pool_backward(dy: Array, x: Array) -> Array:
    return dy[..., None, None] * np.ones_like(x) / (x.shape[2] * x.shape[3])


def flatten(x: Array) -> Array:
    return x.reshape(len(x), -1)


def flatten_backward(dy: Array, x: Array) -> Array:
    return dy.reshape(x.shape)


def batch_norm(x: Array, gamma: Array, beta: Array, epsilon: float = 1e-5) -> Array:
    """Standardise each unit or channel (axis 1) over the batch, then scale and shift it."""
    x_hat, _ = _standardise(x, epsilon)
    return _per_channel(gamma, x) * x_hat + _per_channel(beta, x)


def batch_norm_backward(
    dy: Array, x: Array, gamma: Array, beta: Array, epsilon: float = 1e-5
) -> tuple[Array, Array, Array]:
    x_hat, std = _standardise(x, epsilon)
    dgamma, dbeta = (dy * x_hat).sum(axis=_batch_axes(x)), dy.sum(axis=_batch_axes(x))
    # Each x also moves the mean and the variance, and through them every other sample.
    count = x.size // len(gamma)
    through_mean = _per_channel(dbeta / count, x)
    through_variance = _per_channel(dgamma / count, x) * x_hat
    return _per_channel(gamma, x) / std * (dy - through_mean - through_variance), dgamma, dbeta


def _standardise(x: Array, epsilon: float) -> tuple[Array, Array]:
    centred = x - x.mean(axis=_batch_axes(x), keepdims=True)
    std = np.sqrt((centred * centred).mean(axis=_batch_axes(x), keepdims=True) + epsilon)
    return centred / std, std


def _batch_axes(x: Array) -> tuple[int, ...]:
    return (0, *range(2, x.ndim))


def _per_channel(values: Array, x: Array) -> Array:
    return values.reshape(-1, *[1] * (x.ndim - 2))
