"""The rules of the table, by family. Importing a family enters its rules."""

from gradcheck.precise.rules import (  # noqa: F401
    conversion,
    decisions,
    elementwise,
    fourier,
    linalg,
    loops,
    methods,
    ordering,
    padding,
    products,
    reductions,
    signals,
    special,
    spectral,
    statistics,
    structure,
    ufuncs,
)
