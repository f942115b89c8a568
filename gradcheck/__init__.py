"""Property-based verification of hand-written backward passes.

PYTEST_DONT_REWRITE: under `gradcheck run`, pytest would else warn that this is already imported.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradcheck.api import audit as audit
    from gradcheck.api import check as check
    from gradcheck.api import numeric_gradient as numeric_gradient
    from gradcheck.api import replay as replay
    from gradcheck.errors import UsageError as UsageError
    from gradcheck.layers.numpy.methods import methods_of as methods_of
    from gradcheck.model.declarations import derived as derived
    from gradcheck.model.declarations import floats as floats
    from gradcheck.model.declarations import indices as indices
    from gradcheck.model.declarations import one_hot as one_hot
    from gradcheck.model.declarations import positive_definite as positive_definite
    from gradcheck.model.declarations import simplex as simplex
    from gradcheck.model.spec import Call as Call
    from gradcheck.model.spec import Spec as Spec
    from gradcheck.model.spec import Tensors as Tensors
    from gradcheck.recording.block import record as record
    from gradcheck.report import GradientError as GradientError
    from gradcheck.report import Report as Report
    from gradcheck.saving import save_test as save_test

# Where git may not make symlinks, as on Windows, it checks each out as a plain file.
if os.path.isfile(os.path.join(__path__[0], "reference")):
    __path__.append(os.path.dirname(__path__[0]))

# Every pytest run imports this package, so nothing heavy loads until a name is used.
_HOMES = {
    "Call": "model.spec",
    "GradientError": "report",
    "Report": "report",
    "Spec": "model.spec",
    "Tensors": "model.spec",
    "UsageError": "errors",
    "audit": "api",
    "check": "api",
    "derived": "model.declarations",
    "floats": "model.declarations",
    "indices": "model.declarations",
    "methods_of": "layers.numpy.methods",
    "numeric_gradient": "api",
    "one_hot": "model.declarations",
    "positive_definite": "model.declarations",
    "record": "recording.block",
    "replay": "api",
    "save_test": "saving",
    "simplex": "model.declarations",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'gradcheck' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"gradcheck.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
