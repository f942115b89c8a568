"""A failure as the source of a test."""

import pprint
import re
import textwrap
from typing import Any

from gradcheck.model.codec import encode_example
from gradcheck.model.example import Example
from gradcheck.report import Report, text

TEMPLATE = """\
# Saved by gradcheck. This test fails until the fault is fixed, and then guards against its return.
#
{comment}

from {module} import {function}

EXAMPLE = {example}


def test_{name}():
    {function}({target!r}, EXAMPLE, __file__)
"""


def render(report: Report, example: Example, name: str, replay: Any, target: Any) -> str:
    """The test calls `replay` with the target, the example and its own path."""
    comment = textwrap.indent(text.describe(report, []), "# ", lambda line: True)
    literal = pprint.pformat(encode_example(example), width=88, compact=True, sort_dicts=False)
    return TEMPLATE.format(
        comment=comment.replace("# \n", "#\n"),
        example=literal.replace("\n", "\n" + " " * len("EXAMPLE = ")),
        name=name,
        target=target,
        module=replay.__module__,
        function=replay.__name__,
    )


def identifier(name: str) -> str:
    return re.sub(r"\W+", "_", name, flags=re.ASCII).lower()
