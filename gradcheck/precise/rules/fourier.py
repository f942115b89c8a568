"""Discrete Fourier transforms. They need complex numbers, so only mpmath has them."""

import functools
import math
from typing import Any

import numpy as np

from gradcheck.model.layer import Array
from gradcheck.precise.array import lifted
from gradcheck.precise.rules.structure import move
from gradcheck.precise.table import Rule, rules


@functools.lru_cache(maxsize=64)
def _roots(context: Any, n: int) -> Array:
    return np.array([context.expjpi(context.mpf(-2 * k) / n) for k in range(n)], object)


def _dft(x: Any) -> Any:
    """Along the last axis, by splitting off the smallest factor of its length."""
    n = x.shape[-1]
    roots = _roots(x.arithmetic.context, n)
    p = next((p for p in range(2, math.isqrt(n) + 1) if n % p == 0), None)
    if p is None:
        return x @ x.like(roots[np.outer(range(n), range(n)) % n])
    parts = _dft(x.reshape(*x.shape[:-1], n // p, p).mT)
    turned = parts * x.like(roots[np.outer(range(p), range(n // p))])
    return _dft(turned.mT).mT.reshape(x.shape)


def _resized(a: Any, n: int, axis: int) -> Any:
    """Cut or padded to length n, with that axis last."""
    a = np.moveaxis(a, axis, -1)
    resized = np.zeros_like(a, shape=(*a.shape[:-1], n))
    resized[..., : a.shape[-1]] = a[..., :n]
    return resized


def _transform(a: Any, n: int | None, axis: int, norm: str | None, inverse: bool) -> Any:
    a = lifted(a)
    a = a.astype(np.promote_types(a.dtype, np.complex64))
    n = n or a.shape[axis]
    a = _resized(a, n, axis)
    spectrum = _dft(a.conj()).conj() if inverse else _dft(a)
    if norm == "ortho":
        spectrum = spectrum / np.sqrt(np.full_like(a.real, n, shape=()))
    elif (norm == "forward") != inverse:
        spectrum = spectrum / n
    return np.moveaxis(spectrum, -1, axis)


def fft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    return _transform(a, n, axis, norm, inverse=False)


def ifft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    return _transform(a, n, axis, norm, inverse=True)


def rfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    spectrum = fft(a, n, axis, norm)
    return spectrum.take(range(spectrum.shape[axis] // 2 + 1), axis)


def irfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    n = n or 2 * (np.shape(a)[axis] - 1)
    half = _resized(lifted(a), n // 2 + 1, axis)
    whole = np.concatenate([half, half[..., (n - 1) // 2 : 0 : -1].conj()], axis=-1)
    return np.moveaxis(ifft(whole, norm=norm).real.copy(), -1, axis)


def _over_axes(last: Rule, others: Rule, default: tuple[int, ...] | None) -> Rule:
    """A transform over several axes. That of the last axis is the one that may be real."""

    def transform(a: Any, s: Any = None, axes: Any = default, norm: str | None = None) -> Any:
        a = lifted(a)
        axes = range(-(a.ndim if s is None else len(s)), 0) if axes is None else axes
        lengths = [None] * len(axes) if s is None else [None if n == -1 else n for n in s]
        steps = list(zip([others] * (len(axes) - 1) + [last], lengths, axes))
        for step, n, axis in steps if last is irfft else reversed(steps):
            a = step(a, n, axis, norm)
        return a

    return transform


for _module in ("numpy.fft", "scipy.fft"):
    rules(_module, fftshift=move(np.fft.fftshift), ifftshift=move(np.fft.ifftshift))
    for _last, _others in ((fft, fft), (ifft, ifft), (rfft, fft), (irfft, ifft)):
        _variants = {
            _last.__name__: _last,
            f"{_last.__name__}2": _over_axes(_last, _others, (-2, -1)),
            f"{_last.__name__}n": _over_axes(_last, _others, None),
        }
        rules(_module, **_variants)
