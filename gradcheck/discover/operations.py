"""The operations of a tensor class."""

import inspect
import re
from collections.abc import Iterator

from gradcheck.layers.numpy.tensors import usual_tensors
from gradcheck.layers.source import names_used, returned_names, source_of
from gradcheck.model.spec import Spec

ARITHMETIC = re.compile(r"__(add|sub|mul|truediv|matmul|pow|neg|abs)__")
# The rest of what such a class has: conversions, and changes to the tensor itself.
NO_OPERATION = re.compile(r"_|.*_$|.*(grad|detach|backward|copy|clone|numpy|item|list|^to)")
RECORDS_A_GRADIENT = re.compile(r"grad|backward|\.apply\(|^return \w*[A-Z_]\w*(\(\))?\(self", re.M)


def is_tensor_class(kind: type) -> bool:
    """One with a backward and arithmetic of its own, that wraps `data`."""
    has_backward = inspect.isfunction(getattr(kind, "backward", None))
    has_arithmetic = any(ARITHMETIC.fullmatch(name) for name in vars(kind))
    return has_backward and has_arithmetic and "data" in names_used(kind.__init__)  # type: ignore[misc]


def operations(kind: type) -> Iterator[tuple[str, Spec]]:
    """Those that record a gradient themselves. Others merely combine these."""
    tensors = usual_tensors(kind)
    for name, function in vars(kind).items():
        is_named = ARITHMETIC.fullmatch(name) or not NO_OPERATION.match(name)
        returns = inspect.isfunction(function) and returned_names(function)
        if is_named and returns and RECORDS_A_GRADIENT.search(source_of(function)):
            yield name, Spec(function, tensors=tensors)
