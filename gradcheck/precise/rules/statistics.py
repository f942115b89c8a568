"""Quantiles and covariance."""

import functools
from typing import Any

import numpy as np

from gradcheck.precise.array import lifted, operand
from gradcheck.precise.rules.reductions import along_last_axis
from gradcheck.precise.table import rule, rules


@rule("quantile")
def quantile(
    a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: bool = False
) -> Any:
    rows, shape = along_last_axis(lifted(a), axis, keepdims)
    ordered = np.sort(rows).T
    # The quantile of 0, 1, 2... is the position to read at, whatever the method.
    position = np.quantile(np.arange(len(ordered), dtype=float), np.ravel(q), method=method)
    low, high = ordered[np.floor(position).astype(int)], ordered[np.ceil(position).astype(int)]
    share = (position % 1)[:, None]
    values = np.where(share == 0, low, low + (high - low) * share)
    values = np.where(np.isnan(ordered[-1]), np.nan, values)
    dtype = rows.dtype if type(q) in (int, float) else np.promote_types(rows.dtype, float)
    return values.astype(dtype).reshape((*np.shape(q), *shape))[()]


@rule("percentile")
@functools.wraps(quantile)
def percentile(a: Any, q: Any, *args: Any, **options: Any) -> Any:
    return quantile(a, q / 100 if np.isscalar(q) else np.divide(q, 100), *args, **options)  # type: ignore[operator]


@rule("cov")
def cov(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None
) -> Any:
    tables = [operand(table) for table in (m, y) if table is not None]
    x = np.vstack([table if rowvar else table.T for table in tables])
    x = x.astype(np.promote_types(x.dtype, float))
    x = x - x.mean(axis=1, keepdims=True)
    return (x @ x.T.conj() / (x.shape[1] - (int(not bias) if ddof is None else ddof))).squeeze()


@rule("corrcoef")
def corrcoef(x: Any, y: Any = None, rowvar: bool = True) -> Any:
    covariance = np.atleast_2d(cov(x, y, rowvar))
    spread = np.sqrt(np.diag(covariance).real)
    return (covariance / spread[:, None] / spread).squeeze()[()]


rules(median=lambda a, axis=None, *, keepdims=False: quantile(a, 0.5, axis, keepdims=keepdims))
