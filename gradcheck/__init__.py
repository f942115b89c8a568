"""Property-based verification of hand-written backward passes."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradcheck.adapters.tensors import Tensors as Tensors
    from gradcheck.api import audit as audit
    from gradcheck.api import check as check
    from gradcheck.api import numeric_gradient as numeric_gradient
    from gradcheck.api import replay as replay
    from gradcheck.errors import GradientError as GradientError
    from gradcheck.errors import UsageError as UsageError
    from gradcheck.report import Report as Report
    from gradcheck.saving import save_test as save_test
    from gradcheck.spec import Spec as Spec
    from gradcheck.spec import derived as derived
    from gradcheck.spec import floats as floats
    from gradcheck.spec import indices as indices
    from gradcheck.spec import one_hot as one_hot
    from gradcheck.spec import positive_definite as positive_definite
    from gradcheck.spec import simplex as simplex

# Every pytest run imports this package, so nothing heavy loads until a name is used.
_HOMES = {
    "GradientError": "errors",
    "Report": "report",
    "Spec": "spec",
    "Tensors": "adapters.tensors",
    "UsageError": "errors",
    "audit": "api",
    "check": "api",
    "derived": "spec",
    "floats": "spec",
    "indices": "spec",
    "numeric_gradient": "api",
    "one_hot": "spec",
    "positive_definite": "spec",
    "replay": "api",
    "save_test": "saving",
    "simplex": "spec",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'gradcheck' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"gradcheck.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
