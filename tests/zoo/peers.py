"""Run torch's and JAX's gradient checkers on a zoo case, with their default tolerances."""

import functools
import warnings
import zlib

import jax
import numpy as np
import torch
from jax.test_util import check_grads

from gradcheck.bench import jax_peer, torch_peer
from gradcheck.layers.jax.staging import enable_x64
from gradcheck.model.declarations import PositiveDefinite, Simplex
from gradcheck.prepare import prepare
from tests.zoo.sampling import random_sizes, sample


def project(declaration, array, offset=0.0):
    """Keep a peer's steps on the simplex or symmetric, as its user would have to."""
    if isinstance(declaration, PositiveDefinite):
        return (array + array.T) / 2
    if isinstance(declaration, Simplex):
        return array - array.mean(-1, keepdims=True) + offset / array.shape[-1]
    return array


def numpy_pair(spec, inputs, names):
    """The forward and the backward, as functions of the differentiated arrays alone."""
    (problem,) = prepare(spec)

    def run(arrays):
        moved = {name: project(problem.inputs[name], a, 1.0) for name, a in zip(names, arrays)}
        return problem.layer.run(inputs | moved)

    def forward(*arrays):
        return tuple(np.array(y) for y in run(arrays)[0])

    def backward(*arguments):
        dy, arrays = arguments[: -len(names)], arguments[-len(names) :]
        gradients = run(arrays)[1](dy)
        return tuple(project(problem.inputs[name], np.array(gradients[name])) for name in names)

    return forward, backward


def bind(spec, inputs, convert, wrap):
    """A function that the peer's framework can differentiate, and its arguments."""
    names = prepare(spec)[0].wrt
    arguments = [convert(inputs[name]) for name in names]
    if spec.framework is None:
        return wrap(*numpy_pair(spec, inputs, names)), arguments

    def function(*arrays):
        values = inputs | dict(zip(names, arrays))
        return spec.forward(
            **{k: convert(v) if isinstance(v, np.ndarray) else v for k, v in values.items()}
        )

    return function, arguments


def torch_check(spec, inputs, fast_mode=False):
    function, tensors = bind(spec, inputs, torch.tensor, torch_peer.wrap)
    tensors = [tensor.requires_grad_() for tensor in tensors]
    torch.autograd.gradcheck(function, tensors, fast_mode=fast_mode)


def jax_check(spec, inputs):
    with enable_x64(True):
        function, arrays = bind(spec, inputs, jax.device_put, jax_peer.wrap)
        check_grads(function, arrays, order=1, modes=["rev"])


# Each peer's check, and the frameworks whose cases it can run.
PEERS = {
    "`torch.autograd.gradcheck`": (torch_check, ("numpy", "torch")),
    "the same, `fast_mode=True`": (
        functools.partial(torch_check, fast_mode=True),
        ("numpy", "torch"),
    ),
    "`jax.test_util.check_grads`": (jax_check, ("numpy", "jax")),
}


def objects(check, case, seed, draws):
    """Whether the peer fails or raises on any of so many random inputs."""
    rng = np.random.default_rng([seed, zlib.crc32(case.name.encode())])
    for _ in range(draws):
        inputs = sample(case.spec, rng, random_sizes(case.spec, rng, 1, 6))
        try:
            with warnings.catch_warnings(action="ignore"):
                check(case.spec, inputs)
        except Exception:
            return True
    return False
