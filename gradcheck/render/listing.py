"""What `gradcheck audit --list` shows: each layer's name, and what was inferred of it."""

from collections.abc import Mapping

from gradcheck.model.codec import dumps
from gradcheck.render import json, summary
from gradcheck.report import text
from gradcheck.report.values import counted, one_line


def as_text(layers: Mapping[str, str], passed_over: Mapping[str, str]) -> str:
    blocks = [[one_line(name), *text.wrapped(about, "  ")] for name, about in layers.items()]
    blocks += map(text.wrapped, summary.passed_over(passed_over))
    return "\n\n".join([*map("\n".join, blocks), f"{counted(len(layers), 'layer')} found"])


def as_json(
    layers: Mapping[str, str], passed_over: Mapping[str, str], errors: Mapping[str, str]
) -> str:
    return dumps(
        {
            "schema": json.SCHEMA,
            "layers": [{"name": name, "description": about} for name, about in layers.items()],
            "errors": [{"name": name, "message": message} for name, message in errors.items()],
            "passed_over": json.places(passed_over),
        }
    )
