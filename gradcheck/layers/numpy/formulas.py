"""How scientific code names a function and its derivative. Each way is one row of a table.

Such a derivative takes the function's own arguments and no dy. It is by some of them only, and the
others, like all that its object holds, are the constants of a problem.
"""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from gradcheck.layers.names import snake
from gradcheck.layers.numpy.conventions import forward_spellings

Pairs: TypeAlias = tuple[tuple[str, str], ...]  # a project's own functions and their derivatives


@dataclass(frozen=True)
class Formula:
    """`Formula("psi", "rho")` pairs `psi` with `rho`, and `huber_psi` with `huber_rho`."""

    derivative: str  # a pattern for the word that marks it
    functions: str  # the words that may stand in its place in the function's name; "-" for none
    by: Literal["first", "parameters"] = "first"  # the latter follow the coordinates
    is_shared: bool = False  # layers use the word too, so it counts only beside such a function
    gives_both: bool = False  # it returns `grad, hess`; a shared word counts only if it ends so

    def spellings(self, derivative: str, may_lead: bool = True) -> list[str]:
        """What its function may be called. With `may_lead`, `hess_f` goes with `grad_f`."""
        ending = r"(?:_(\w+))?" if may_lead else "()"
        match = re.fullmatch(rf"(?:(\w+?)_)?(?:{self.derivative}){ending}", snake(derivative))
        words = (word.strip("-") for word in self.functions.split())
        return ["_".join(filter(None, (match[1], w, match[2]))) for w in words] if match else []


FIRST = "deriv derivative der prime grad gradient jac jacobian score d"
FORMULAS = (
    Formula("fit_deriv", "evaluate", by="parameters"),
    Formula("jac(?:obian)?", "- fun func f fn function residual residuals resid model rhs"),
    Formula("grad(?:ient)?", "fun func f objective", is_shared=True),
    Formula("hess(?:ian)?", FIRST),
    Formula("(?:deriv(?:ative)?|der|prime|grad|d)_?2", FIRST),
    Formula("(?:second|double)_(?:deriv(?:ative)?|prime)", f"{FIRST} first_derivative"),
    Formula("psi", "rho"),
    Formula("score", "loglike loglik log_like loglikelihood log_likelihood"),
    Formula("score_?obs", "loglikeobs loglike_obs"),
    Formula("grad(?:ient)?_(?:and_)?hess(?:ian)?", "- loss", gives_both=True),
    Formula("obj(?:ective)?", "- loss", is_shared=True, gives_both=True),
)


def formula_of(function: str, derivative: str) -> Formula | None:
    """The row that two functions of these names follow."""
    for row in FORMULAS:
        spellings = row.spellings(derivative)
        if snake(function) in spellings or (spellings and not row.is_shared):
            return row
    return None


def spelt_by(rows: Iterable[Formula], derivative: str, may_lead: bool = True) -> list[str]:
    return [each for row in rows for each in row.spellings(derivative, may_lead)]


def rows_of(own: Pairs) -> list[Formula]:
    return [Formula(re.escape(snake(derivative)), snake(function)) for function, derivative in own]


@functools.lru_cache(maxsize=2**14)
def function_spellings(derivative: str, own: Pairs = (), may_lead: bool = True) -> tuple[str, ...]:
    """What the function of any backward or derivative may be called, the likeliest first."""
    stated, known = (spelt_by(rows, derivative, may_lead) for rows in (rows_of(own), FORMULAS))
    return (*stated, *forward_spellings(snake(derivative)), *known)
