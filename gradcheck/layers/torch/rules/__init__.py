"""ATen operations as NumPy calls on lifted arrays. torch's own decompositions supply the rest.

A rule takes an operation's arguments, with arrays for tensors, and serves all its overloads. It
returns None for a result that it does not compute.
"""

from gradcheck.layers.torch.rules import (
    elementwise,
    indexing,
    linalg,
    moves,
    nn,
    reductions,
    sampling,
)
from gradcheck.layers.torch.rules.decompositions import DECOMPOSITIONS
from gradcheck.layers.torch.rules.moves import MOVES, move

__all__ = ["ALLOCATIONS", "DECOMPOSITIONS", "LOOKS_AT_SHAPE", "MOVES", "RULES", "move"]

FAMILIES = (elementwise, indexing, linalg, moves, nn, reductions, sampling)
RULES = {name: rule for family in FAMILIES for name, rule in family.RULES.items()}

_ALLOCATIONS = "empty empty_like empty_permuted empty_strided new_empty new_empty_strided"
ALLOCATIONS = frozenset(_ALLOCATIONS.split())

_LOOKS_AT_SHAPE = """
    _unsafe_view full_like is_same_size new_full new_ones new_zeros ones_like rand_like randint_like
    randn_like record_stream unsafe_split unsafe_split_with_sizes zeros_like
    _new_zeros_with_same_feature_meta _has_same_storage_numel
"""
LOOKS_AT_SHAPE = frozenset(_LOOKS_AT_SHAPE.split())
