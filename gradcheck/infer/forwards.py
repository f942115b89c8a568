"""Inputs for a forward whose backward is a framework's business."""

import itertools
from typing import Any

from gradcheck.adapters.subject import Subject
from gradcheck.infer import axes
from gradcheck.infer.search import Search, is_square
from gradcheck.layer import Size
from gradcheck.oracle.native import preserved_state
from gradcheck.spec import Spec

MOST_LAYOUTS = 3


def inputs_for(subject: Subject, spec: Spec) -> tuple[dict[str, Any], dict[str, Size]]:
    """The `inputs` and `sizes` of the likeliest guess that the forward runs on."""
    with preserved_state():
        search, found = Search(subject, spec), []
        for tied in itertools.islice(search.successes(lambda guess: guess), MOST_LAYOUTS):
            found.append(axes.untied(tied))
            if not is_square(found[-1], tied):
                found = found[-1:]
                break
        if not found:
            raise search.furthest_failure.refusal()
        return found[0].tree, axes.bounds(found[0], [])
