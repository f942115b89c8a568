"""The releases of each framework that gradcheck supports, and what it says when it breaks."""

import re
import sys
import traceback
from importlib import import_module
from importlib.util import find_spec

from gradcheck.errors import UsageError
from gradcheck.precise.watch import is_user_code

# Later ones are let in, since they mostly work. `.ci/matrix` tests both ends.
OLDEST = {"torch": "2.6", "jax": "0.7"}


def require_supported(framework: str) -> None:
    if find_spec(framework) is None:
        raise UsageError(f'{framework} is not installed. Run: pip install "gradcheck[{framework}]"')
    found, oldest = import_module(framework).__version__, OLDEST[framework]
    if _release(found) < _release(oldest):
        raise UsageError(
            f"gradcheck needs {framework} {oldest} or later, and this is {framework} {found}. "
            f'Run: pip install "{framework}>={oldest}"'
        )


def is_own(failure: BaseException) -> bool:
    """Whether an exception that no handler expected arose in gradcheck, or a library it called."""
    for frame, _ in reversed(list(traceback.walk_tb(failure.__traceback__))):
        if is_user_code(frame.f_globals):
            return False
        if str(frame.f_globals.get("__name__")).startswith("gradcheck."):
            break
    return True


def own_failure(cause: str) -> UsageError:
    """The error for what goes wrong inside gradcheck, which must never become a verdict."""
    loaded = (name for name in ("numpy", *OLDEST) if name in sys.modules)
    versions = [f"{name} {getattr(sys.modules[name], '__version__', '?')}" for name in loaded]
    return UsageError(
        f"gradcheck itself failed, so the layer was not judged: {cause.rstrip('.')}. "
        f"This is Python {sys.version.split()[0]} with {', '.join(versions)}. "
        "Use versions that docs/versions.md lists as tested, or report it as a bug."
    )


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
