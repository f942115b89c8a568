"""JAX's primitives as NumPy calls. A rule takes the operands, then the parameters by name."""

from gradcheck.layers.jax.rules import elementwise, indexing, linalg, reductions

RULES = elementwise.RULES | indexing.RULES | linalg.RULES | reductions.RULES
