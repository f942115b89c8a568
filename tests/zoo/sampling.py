"""Inputs as the user of another checker would draw them: small, and standard normal."""

import functools

import hypothesis
import numpy as np

from gradcheck.model.declarations import Derived, Floats, Indices, OneHot
from gradcheck.model.dims import axes_in, ends_of, length
from gradcheck.model.flat import flat_inputs
from gradcheck.search import drawing


def random_sizes(spec, rng, shortest, longest):
    declarations = [d for d in flat_inputs(spec.inputs).values() if hasattr(d, "dims")]
    terms = [term for d in declarations for term in (*d.dims, getattr(d, "below", "1"))]
    sizes = {}
    for axis in axes_in(terms):
        least, most = ends_of(spec.sizes.get(axis, (None, None)))
        sizes[axis] = int(np.clip(rng.integers(shortest, longest + 1), least or 1, most))
    return sizes


def sample(spec, rng, sizes):
    """Flat inputs. Floats are float64 whatever their declared dtype, as the peers advise."""
    inputs = {}
    for name, declaration in flat_inputs(spec.inputs).items():
        shape = [length(term, sizes) for term in getattr(declaration, "dims", ())]
        match declaration:
            case Floats():
                inputs[name] = declaration.constrain(np.array(typical(declaration, shape, rng)))
            case Indices():
                inputs[name] = rng.integers(length(declaration.below, sizes), size=shape)
            case OneHot():
                inputs[name] = np.eye(shape[-1])[rng.integers(shape[-1], size=shape[:-1])]
            case Derived():
                known = dict.fromkeys(declaration.needs, 3) | sizes | inputs  # an axis of its own
                inputs[name] = declaration.function(
                    **{need: known[need] for need in declaration.needs}
                )
            case hypothesis.strategies.SearchStrategy():
                inputs[name] = options(declaration)[rng.integers(len(options(declaration)))]
            case _:
                inputs[name] = declaration
    return inputs


def typical(declaration, shape, rng):
    low, high = declaration.min, declaration.max
    if low is not None and high is not None:
        return rng.uniform(low, high, shape)
    values = rng.standard_normal(shape)
    if low is not None:
        return low + np.abs(values)
    return values if high is None else high - np.abs(values)


@functools.cache
def options(strategy):
    return drawing.sample(strategy, 20, seed=0)
