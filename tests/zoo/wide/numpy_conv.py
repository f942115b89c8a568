"""Variants of convolution, padding and resampling, some of them compiled."""

import numpy as np
from hypothesis import strategies as st
from scipy import ndimage, signal

from gradcheck import Spec, floats
from tests.zoo.case import Case


def dilated_conv(x, w, dilation):
    padded = np.pad(x, ((2 * dilation, 0), (0, 0)))
    return sum(padded[k * dilation : k * dilation + len(x)] @ w[k] for k in range(3))


def dilated_conv_backward(dy, x, w, dilation):
    padded = np.pad(x, ((2 * dilation, 0), (0, 0)))
    dpadded, dw = np.zeros_like(padded), np.empty_like(w)
    for k in range(3):
        window = slice(k * dilation, k * dilation + len(x))
        dpadded[window] += dy @ w[k].T
        dw[k] = padded[window].T @ dy
    return dpadded[2 * dilation :], dw


def dilated_conv_dense_taps_backward(dy, x, w, dilation):
    padded = np.pad(x, ((2, 0), (0, 0)))
    dw = np.stack([padded[k : k + len(x)].T @ dy for k in range(3)])
    return dilated_conv_backward(dy, x, w, dilation)[0], dw


def transposed_conv(x, w, stride):
    y = np.zeros(((len(x) - 1) * stride + len(w), w.shape[2]))
    for t, frame in enumerate(x):
        y[t * stride : t * stride + len(w)] += frame @ w
    return y


def transposed_conv_backward(dy, x, w, stride):
    windows = np.array([dy[t * stride : t * stride + len(w)] for t in range(len(x))])
    return np.einsum("tko,kio->ti", windows, w), np.einsum("ti,tko->kio", x, windows)


def grouped_conv(x, w):
    groups, inputs, _ = w.shape
    return np.einsum("tgi,gio->tgo", x.reshape(-1, groups, inputs), w).reshape(len(x), -1)


def grouped_conv_interleaved_backward(dy, x, w):
    groups, inputs, outputs = w.shape
    dy = dy.reshape(-1, groups, outputs)
    dx = np.einsum("tgo,gio->tig", dy, w).reshape(x.shape)
    return dx, np.einsum("tgi,tgo->gio", x.reshape(-1, groups, inputs), dy)


def column_indices(shape, stride):
    channels, height, width = shape
    c, i, j = np.indices((channels, 2, 2)).reshape(3, -1, 1)
    top, left = np.meshgrid(
        np.arange(0, height - 1, stride), np.arange(0, width - 1, stride), indexing="ij"
    )
    return c, i + top.ravel(), j + left.ravel()


def im2col_conv(x, w, stride):
    return w.reshape(len(w), -1) @ x[column_indices(x.shape, stride)]


def im2col_conv_backward(dy, x, w, stride):
    index = column_indices(x.shape, stride)
    dx = np.zeros(x.shape)
    np.add.at(dx, index, w.reshape(len(w), -1).T @ dy)
    return dx, (dy @ x[index].T).reshape(w.shape)


def im2col_conv_buffered_backward(dy, x, w, stride):
    index = column_indices(x.shape, stride)
    dx = np.zeros(x.shape)
    dx[index] += w.reshape(len(w), -1).T @ dy
    return dx, (dy @ x[index].T).reshape(w.shape)


def same_conv(x, w):
    return signal.correlate(x, w, mode="same")


def same_conv_backward(dy, x, w):
    padded = np.pad(x, (len(w) // 2, (len(w) - 1) // 2))
    return signal.convolve(dy, w, mode="same"), signal.correlate(padded, dy, mode="valid")


def reflect_pad(x):
    return np.pad(x, 2, mode="reflect")


def reflect_pad_backward(dy, x):
    return (np.bincount(np.pad(np.arange(len(x)), 2, mode="reflect"), weights=dy),)


def reflect_pad_aliased_backward(dy, x):
    dx = dy[2:-2]
    dx[1:3] += dy[1::-1]
    dx[-3:-1] += dy[:-3:-1]
    return (dx,)


def bilinear_cell(image, points):
    last = np.array(image.shape) - 1
    inside = np.clip(points, 0, last)
    corner = np.minimum(np.floor(inside).astype(int), last - 1)
    return (*corner.T, *(inside - corner).T)


def bilinear(image, points):
    i, j, u, v = bilinear_cell(image, points)
    top = (1 - v) * image[i, j] + v * image[i, j + 1]
    bottom = (1 - v) * image[i + 1, j] + v * image[i + 1, j + 1]
    return (1 - u) * top + u * bottom


def bilinear_unmasked_backward(dy, image, points):
    i, j, u, v = bilinear_cell(image, points)
    dimage, dpoints = np.zeros_like(image), np.zeros_like(points)
    for down, row_weight, row_sign in ((0, 1 - u, -1), (1, u, 1)):
        for right, column_weight, column_sign in ((0, 1 - v, -1), (1, v, 1)):
            np.add.at(dimage, (i + down, j + right), dy * row_weight * column_weight)
            dpoints[:, 0] += dy * image[i + down, j + right] * row_sign * column_weight
            dpoints[:, 1] += dy * image[i + down, j + right] * row_weight * column_sign
    return dimage, dpoints


def bilinear_backward(dy, image, points):
    dimage, dpoints = bilinear_unmasked_backward(dy, image, points)
    return dimage, dpoints * ((points >= 0) & (points <= np.array(image.shape) - 1))


def correlate2d(image, kernel):
    return signal.correlate2d(image, kernel, mode="valid")


def correlate2d_backward(dy, image, kernel):
    return signal.convolve2d(dy, kernel, mode="full"), signal.correlate2d(image, dy, mode="valid")


def correlate2d_half_flipped_backward(dy, image, kernel):
    dimage = signal.correlate2d(dy, np.flipud(kernel), mode="full")
    return dimage, signal.correlate2d(image, dy, mode="valid")


def blur(x, mode):
    return ndimage.gaussian_filter1d(x, sigma=0.5, mode=mode)


def blur_backward(dy, x, mode):
    return (blur(dy, mode),)


def one_pole_filter(x, pole):
    return signal.lfilter([1.0], [1.0, -pole], x)


def one_pole_filter_backward(dy, x, pole):
    dx = one_pole_filter(dy[::-1], pole)[::-1]
    return dx, dx[1:] @ one_pole_filter(x, pole)[:-1]


def upsample(x):
    return x.repeat(2, axis=0).repeat(2, axis=1)


def upsample_tiled_backward(dy, x):
    return (dy.reshape(2, x.shape[0], 2, x.shape[1]).sum(axis=(0, 2)),)


DILATED = {"x": floats("time i"), "w": floats("3 i o"), "dilation": st.sampled_from([1, 2, 4])}
IM2COL = {
    "x": floats("channels height width"),
    "w": floats("filters channels 2 2"),
    "stride": st.sampled_from([2, 1]),
}
SAMPLED = {"image": floats("height width"), "points": floats("count 2", -1, 6)}
IMAGE = {"image": floats("height width"), "kernel": floats("2 2")}
TWO_BY_TWO = {"height": (2, None), "width": (2, None)}

CASES = [
    Case(
        "dilated_conv",
        Spec(dilated_conv, dilated_conv_backward, inputs=DILATED),
        "pass",
        "Causal padding; on short inputs some taps see only zeros.",
    ),
    Case(
        "dilated_conv_dense_taps",
        Spec(dilated_conv, dilated_conv_dense_taps_backward, inputs=DILATED),
        "wrong",
        "dw is computed as if the dilation were 1.",
    ),
    Case(
        "transposed_conv",
        Spec(
            transposed_conv,
            transposed_conv_backward,
            inputs={
                "x": floats("time i"),
                "w": floats("k i o"),
                "stride": st.sampled_from([1, 2, 3]),
            },
        ),
        "pass",
        "Windows are added into a buffer; they overlap or leave gaps.",
    ),
    Case(
        "grouped_conv_interleaved",
        Spec(
            grouped_conv,
            grouped_conv_interleaved_backward,
            inputs={"x": floats("time groups*i"), "w": floats("groups i o")},
        ),
        "wrong",
        "dx interleaves the groups, which suits one group or one channel a group only.",
    ),
    Case(
        "im2col_conv",
        Spec(im2col_conv, im2col_conv_backward, inputs=IM2COL, sizes=TWO_BY_TWO),
        "pass",
        "Gathered columns; at odd sizes, stride 2 leaves the last row unused.",
    ),
    Case(
        "im2col_conv_buffered",
        Spec(im2col_conv, im2col_conv_buffered_backward, inputs=IM2COL, sizes=TWO_BY_TWO),
        "wrong",
        "Indexed += loses contributions where windows overlap.",
    ),
    Case(
        "same_conv",
        Spec(same_conv, same_conv_backward, inputs={"x": floats("n"), "w": floats("k")}),
        "wrong",
        "With a kernel of even length, dx is shifted by one.",
    ),
    Case(
        "reflect_pad",
        Spec(reflect_pad, reflect_pad_backward, inputs={"x": floats("n")}, sizes={"n": (3, None)}),
        "pass",
        "Mirrored entries fold their gradients back.",
    ),
    Case(
        "reflect_pad_aliased",
        Spec(
            reflect_pad,
            reflect_pad_aliased_backward,
            inputs={"x": floats("n")},
            sizes={"n": (3, None)},
        ),
        "unsafe",
        "dx is a slice of dy, and the borders are added into it.",
    ),
    Case(
        "bilinear",
        Spec(bilinear, bilinear_backward, inputs=SAMPLED, sizes=TWO_BY_TWO),
        "pass",
        "floor jumps at every grid line, where the sample itself only has a kink.",
    ),
    Case(
        "bilinear_unmasked",
        Spec(bilinear, bilinear_unmasked_backward, inputs=SAMPLED, sizes=TWO_BY_TWO),
        "wrong",
        "A point clamped to the border still gets a gradient.",
    ),
    Case(
        "correlate2d",
        Spec(correlate2d, correlate2d_backward, inputs=IMAGE, sizes=TWO_BY_TWO),
        "pass",
        "The forward is compiled SciPy code.",
    ),
    Case(
        "correlate2d_half_flipped",
        Spec(correlate2d, correlate2d_half_flipped_backward, inputs=IMAGE, sizes=TWO_BY_TWO),
        "wrong",
        "The kernel is flipped along one axis only. The forward is compiled.",
    ),
    Case(
        "blur",
        Spec(
            blur,
            blur_backward,
            inputs={"x": floats("n"), "mode": st.sampled_from(["constant", "wrap", "reflect"])},
        ),
        "pass",
        "A compiled filter that is its own adjoint in these three modes.",
    ),
    Case(
        "blur_nearest",
        Spec(
            blur,
            blur_backward,
            inputs={"x": floats("n"), "mode": st.sampled_from(["constant", "wrap", "nearest"])},
        ),
        "wrong",
        "With replicated borders the filter is not its own adjoint, by 3e-4.",
    ),
    Case(
        "one_pole_filter",
        Spec(
            one_pole_filter,
            one_pole_filter_backward,
            inputs={"x": floats("time"), "pole": floats("", -0.99, 0.99)},
        ),
        "pass",
        "A compiled recursion, with a 0-d input placed in a list.",
    ),
    Case(
        "upsample_tiled",
        Spec(upsample, upsample_tiled_backward, inputs={"x": floats("height width")}),
        "wrong",
        "The backward is that of np.tile, and the forward repeats.",
    ),
]
