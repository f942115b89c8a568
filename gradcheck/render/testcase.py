"""A failure as the source of a test."""

import pprint
import textwrap

from gradcheck.model.codec import encode_example
from gradcheck.model.example import Example
from gradcheck.report import Report, text

TEMPLATE = """\
# Saved by gradcheck. This test fails until the fault is fixed, and then guards against its return.
#
{comment}

from gradcheck.saving import replay_saved

EXAMPLE = {example}


def test_{name}():
    replay_saved({target!r}, EXAMPLE, __file__)
"""


def render(report: Report, example: Example, target: str, name: str) -> str:
    comment = textwrap.indent(text.describe(report, []), "# ", lambda line: True)
    literal = pprint.pformat(encode_example(example), width=88, compact=True, sort_dicts=False)
    return TEMPLATE.format(
        comment=comment.replace("# \n", "#\n"),
        example=literal.replace("\n", "\n" + " " * len("EXAMPLE = ")),
        name=name,
        target=target,
    )
