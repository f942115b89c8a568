"""The arguments that `audit`, `gate` and `run` share, and the Plan that they add up to."""

import functools
import math
import os
import re
import signal
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from gradcheck.commands.destinations import writable
from gradcheck.commands.options import max_examples_option, seed_option
from gradcheck.commands.output import FORMATS, SUFFIXES
from gradcheck.discover import load_config
from gradcheck.errors import UsageError
from gradcheck.runner.audits import Plan
from gradcheck.runner.worker import Limits

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
MOST_JOBS = 8  # by default: each worker may hold its own copy of a large framework


def _shard(context: click.Context, option: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"([0-9]{1,9})/([0-9]{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"{text!r} is not I/N with I from 1 to N, as in 2/4.")
    return int(match[1]), int(match[2])


def _seconds(context: click.Context, option: click.Parameter, seconds: float) -> float:
    if not 0 < seconds < math.inf:
        raise click.BadParameter(f"{seconds:g} is not a number of seconds above zero.")
    return min(seconds, 1e8)  # a system timer holds no more


def _reports(context: click.Context, option: click.Parameter, paths: list[Path]) -> list[Path]:
    for path in paths:
        if path.suffix not in SUFFIXES:
            raise click.BadParameter(f"{path} must end in one of {', '.join(SUFFIXES)}.")
    return [writable(path) for path in paths]


OPTIONS = (
    seed_option,
    max_examples_option,
    click.option(
        "--order",
        type=click.IntRange(1, 2),
        metavar="N",
        help="With 2, also check the gradient of each backward that has one.",
    ),
    click.option(
        "--jvp/--no-jvp", default=None, help="Also check forward mode, where a layer has one."
    ),
    click.option(
        "--format",
        type=click.Choice(FORMATS),
        default="text",
        metavar="FORMAT",
        show_default=True,
        help=f"What goes to stdout: {', '.join(FORMATS)}.",
    ),
    click.option(
        "--report",
        "reports",
        type=click.Path(dir_okay=False, path_type=Path),
        multiple=True,
        callback=_reports,
        help=f"Also write a report to this {', '.join(SUFFIXES)} file. May be repeated.",
    ),
    click.option(
        "-j",
        "--jobs",
        type=click.IntRange(min=1),
        default=min(CORES, MOST_JOBS),
        metavar="N",
        show_default=True,
        help="Layers to run at once.",
    ),
    click.option(
        "--timeout",
        type=float,
        default=300,
        callback=_seconds,
        metavar="SECONDS",
        show_default=True,
        help="Time allowed for one layer, or one import.",
    ),
    click.option(
        "--memory",
        type=click.IntRange(min=1),
        default=4096,
        metavar="MB",
        show_default=True,
        help="Memory allowed for one layer.",
    ),
    click.option(
        "--shard",
        default="1/1",
        callback=_shard,
        metavar="I/N",
        help="Run the I-th of N parts of the layers.",
    ),
)


targets_argument = click.argument("targets", metavar="[TARGET]...", nargs=-1)
hand_written_option = click.option(
    "--hand-written",
    is_flag=True,
    help="Leave out torch modules, whose gradients autograd works out.",
)


def planned(command: Callable[..., None]) -> Callable[..., None]:
    """Add the shared options. `command` gets a Plan first, and `format` and `reports` by name."""

    @functools.wraps(command)
    def with_plan(
        targets: tuple[str, ...],
        seed: int,
        max_examples: int,
        order: int | None,
        jvp: bool | None,
        jobs: int,
        timeout: float,
        memory: int,
        shard: tuple[int, int],
        hand_written: bool = False,
        **others: Any,
    ) -> None:
        config = load_config(Path.cwd()).asking(order, jvp)
        config = replace(config, hand_written=config.hand_written or hand_written)
        is_program = "is_module" in others
        if not (is_program or (targets := targets or config.targets)):
            raise UsageError(
                "There is no target. Give a file, folder or module, "
                'or set targets = ["..."] under [tool.gradcheck] in pyproject.toml.'
            )
        _end_as_on_ctrl_c("SIGTERM", "SIGHUP")
        command(
            Plan(targets, config, seed, max_examples, jobs, Limits(timeout, memory), shard),
            **others,
        )

    return functools.reduce(lambda inner, option: option(inner), reversed(OPTIONS), with_plan)


def _end_as_on_ctrl_c(*names: str) -> None:
    """A cancelled CI job, or a closed terminal, must not leave workers behind either."""
    for number in (getattr(signal, name) for name in names if hasattr(signal, name)):
        if signal.getsignal(number) == signal.SIG_DFL:  # not under nohup
            signal.signal(number, signal.default_int_handler)
            restore = functools.partial(signal.signal, number, signal.SIG_DFL)
            click.get_current_context().call_on_close(restore)
