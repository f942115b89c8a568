"""A run as GitHub Actions workflow commands, which annotate the lines at fault."""

import os
import secrets

import click

from gradcheck.model.paths import relative
from gradcheck.render import summary, terminal
from gradcheck.report import text
from gradcheck.report.results import Result, Run
from gradcheck.report.values import one_line, printable

MESSAGE_ESCAPES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
PROPERTY_ESCAPES = MESSAGE_ESCAPES | str.maketrans({":": "%3A", ",": "%2C"})
SHOWN = 10  # annotations of one level in one step; GitHub silently drops the rest


def render(run: Run) -> str:
    notable = [result for result in run.worst_first if summary.needs_attention(result)]
    errors = [(r.report.name, _annotation("error", r)) for r in notable if r.outcome == "failed"]
    errors += [(name, _command("error", why, title=name)) for name, why in run.errors.items()]
    warnings = [
        (r.report.name, _annotation("warning", r)) for r in notable if r.outcome != "failed"
    ]
    # The log holds users' text, in which the runner must not look for commands.
    token = secrets.token_hex(16)
    return "\n".join(
        [
            *_within_limit("error", errors),
            *_within_limit("warning", warnings),
            f"::stop-commands::{token}",
            click.unstyle(terminal.render(run)),
            f"::{token}::",
        ]
    )


def _within_limit(level: str, named: list[tuple[str, str]]) -> list[str]:
    """The annotations, of which the last to be shown names all that would be dropped."""
    commands = [command for _, command in named]
    if len(named) <= SHOWN:
        return commands
    rest = [one_line(name) for name, _ in named[SHOWN - 1 :]]
    title = f"{len(rest)} more, described in the log and the job summary"
    return [*commands[: SHOWN - 1], _command(level, "\n".join(rest), title=title)]


def _annotation(level: str, result: Result) -> str:
    report = result.report
    path, line = text.place(report)
    root = os.environ.get("GITHUB_WORKSPACE", os.curdir)
    return _command(
        level,
        summary.describe(result),
        file=path and relative(path, root).replace(os.sep, "/"),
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
