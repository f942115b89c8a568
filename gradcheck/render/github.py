"""A run as GitHub Actions workflow commands, which annotate the lines at fault."""

import os
import secrets

import click

from gradcheck.render import summary, terminal
from gradcheck.report import text
from gradcheck.report.results import Result, Run
from gradcheck.report.values import one_line, printable

MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
PROPERTY_ESCAPES = MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})


def render(run: Run) -> str:
    # The log holds users' text, in which the runner must not look for commands.
    token = secrets.token_hex(16)
    return "\n".join(
        [
            *(_annotation(result) for result in run.worst_first if summary.needs_attention(result)),
            *(_command("error", message, title=name) for name, message in run.errors.items()),
            f"::stop-commands::{token}",
            click.unstyle(terminal.render(run)),
            f"::{token}::",
        ]
    )


def _annotation(result: Result) -> str:
    report = result.report
    path, line = text.place(report)
    root = os.environ.get("GITHUB_WORKSPACE", os.curdir)
    return _command(
        "error" if result.outcome == "failed" else "warning",
        summary.describe(result),
        file=path and os.path.relpath(path, root).replace(os.sep, "/"),
        line=line,
        title=f"{report.name}: {result.change or report.verdict}",
    )


def _command(level: str, message: str, **properties: str) -> str:
    listed = ",".join(
        f"{key}={one_line(value).translate(PROPERTY_ESCAPES)}"
        for key, value in properties.items()
        if value
    )
    return f"::{level} {listed}::{printable(message).translate(MESSAGE_ESCAPES)}"
