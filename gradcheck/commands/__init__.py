"""The `gradcheck` command. Each subcommand is the `command` of the module named after it."""

import os
import sys
from importlib import import_module
from typing import Any

import click

from gradcheck.commands import streams
from gradcheck.errors import UsageError

# Kept here, so that --help imports neither the commands nor NumPy.
COMMANDS = {
    "run": "Run a program, and audit each hand-written gradient that it uses.",
    "audit": "Search for inputs at which a backward pass is wrong.",
    "gate": "Fail if any layer is worse than in gradcheck-baseline.json.",
    "verify": "Check the reference networks against mpmath.",
    "flow": "Show gradient size by layer, plain against residual.",
    "bench": "Time the hot loops, or your own layers.",
}


class BadUsage(click.ClickException):
    exit_code = 2


class LazyGroup(click.Group):
    def main(self, *arguments: Any, **options: Any) -> Any:
        streams.reopen_closed()
        try:
            return super().main(*arguments, **options)
        except OSError as error:  # a traceback would exit 1, which reads as a fault
            streams.complain(f"{error}. Check the disk, and where the output goes.")
            try:
                sys.stdout.flush()
            except OSError:
                streams.abandon(sys.stdout)
            sys.exit(2)

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        # Read when NumPy loads. Arrays here are small, and the cores go to workers instead.
        ctx.meta.setdefault("environment", dict(os.environ))  # as `run` passes it on
        for library in ("OMP", "OPENBLAS", "MKL"):
            os.environ.setdefault(f"{library}_NUM_THREADS", "1")
        command: click.Command = import_module(f"{__name__}.{cmd_name}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UsageError as error:
            raise BadUsage(str(error)) from None
        except KeyboardInterrupt:
            ctx.exit(130)  # click's own 1 would read as a fault


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gradcheck")
def main() -> None:
    """Verify hand-written backward passes against high-precision derivatives.

    \b
    Exit codes:  0  all pass      2  bad usage, or a target that does not load
                 1  a fault       3  something inconclusive, or nothing found
    """
