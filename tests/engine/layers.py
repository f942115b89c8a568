"""Small layers that the engine's tests share, and ways to plant errors in them."""

import numpy as np

from gradcheck import GradientError, floats
from gradcheck.pipeline import audit_spec

DENSE = {"x": floats("batch n"), "w": floats("n m"), "b": floats("m")}
VECTOR = {"x": floats("n")}


def dense(x, w, b):
    return x @ w + b


def dense_backward(dy, x, w, b):
    return dy @ w.T, x.T @ dy, dy.sum(0)


def block(x, w, b):
    return x + np.tanh(x @ w + b)


def block_backward(dy, x, w, b):
    dz = dy * (1 - np.tanh(x @ w + b) ** 2)
    return dy + dz @ w.T, x.T @ dz, dz.sum(0)


def dense_point(batch=3, n=4, m=2, seed=0):
    normal = np.random.default_rng(seed).standard_normal
    return {"x": normal((batch, n)), "w": normal((n, m)) / n**0.5, "b": normal(m)}


def planted(backward, index, change):
    """The backward with `change` applied to one of its gradients."""

    def faulty(dy, **inputs):
        gradients = list(backward(dy, **inputs))
        gradients[index] = change(gradients[index])
        return tuple(gradients)

    return faulty


def compiled(function):
    """A forward that no lifted array gets through, as if it were written in C."""

    def forward(**inputs):
        return function(
            **{
                name: np.frombuffer(memoryview(x.copy()), x.dtype).reshape(x.shape)
                for name, x in inputs.items()
            }
        )

    return forward


def report_of(run, *args, **options):
    try:
        return run(*args, **options)
    except GradientError as failure:
        return failure.report


class _Found(BaseException):
    pass


def unshrunk(spec, **options):
    """The report of an audit, cut short at its first `wrong`, which no later example can change."""

    def stop(report):
        if report.verdict == "wrong":
            raise _Found(report)

    try:
        return audit_spec(spec, on_fault=stop, **options)
    except _Found as found:
        return found.args[0]
