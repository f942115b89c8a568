"""`gradcheck bench`."""

import math
import os
import sys
from collections.abc import Collection, Sequence
from functools import partial
from pathlib import Path

import click

from gradcheck.commands.destinations import plot_option, writable, writing
from gradcheck.commands.options import format_option, max_examples_option, seed_option
from gradcheck.errors import UsageError

FILE = click.Path(dir_okay=False, path_type=Path)

# Each library reads these as it loads. XLA sizes its pool by NPROC.
THREAD_COUNTS = (
    "MKL_NUM_THREADS",
    "NPROC",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


@click.command("bench")
@click.argument("targets", metavar="[TARGET]...", nargs=-1)
@click.option(
    "-k",
    "keywords",
    metavar="WORDS",
    multiple=True,
    help="Time only what has all of these words in its name. May be repeated.",
)
@click.option(
    "--all", "include_slow", is_flag=True, help="Include the hot loops that take longest."
)
@seed_option
@max_examples_option
@format_option
@plot_option
@click.option("--save", type=FILE, help="Also write the run to this JSON file.")
@click.option("--compare", type=FILE, help="Show the change since the run saved in this file.")
@click.option(
    "--fail-slower",
    type=float,
    metavar="PERCENT",
    help="With --compare, exit 1 if anything is this much slower three runs in a row.",
)
def command(
    targets: Sequence[str],
    keywords: Sequence[str],
    include_slow: bool,
    seed: int,
    max_examples: int,
    format: str,
    plot: Path | None,
    save: Path | None,
    compare: Path | None,
    fail_slower: float | None,
) -> None:
    """Time the hot loops beside torch and JAX, or your own layers over growing sizes.

    A TARGET is a file, a folder or a dotted module, or one layer as `file.py:name`.
    """
    _check_options(save, compare, fail_slower)
    os.environ.update(dict.fromkeys(THREAD_COUNTS, "1"))
    from gradcheck.api import defaults
    from gradcheck.bench import comparison, render, runs, saved
    from gradcheck.commands.output import echo, open_ended_progress, write
    from gradcheck.report.values import one_line

    baseline = saved.load(compare) if compare else None
    time = (
        partial(runs.time_layers, targets, seed)
        if targets
        else partial(runs.time_hot_loops, include_slow)
    )
    with defaults.set_to(seed, max_examples), open_ended_progress("timing") as show:
        run = time(partial(_matches, keywords), show)
        changes = []
        if baseline:
            changes = comparison.compare(
                baseline,
                run,
                fail_slower,
                rerun=lambda names: time(partial(_is_among, names), show),
            )
    shown = (run, runs.machine(), changes)
    echo((render.as_json if format == "json" else render.as_text)(*shown))
    if save and run.results:
        write(save, render.as_json(*shown))
    if plot and run.results:
        with writing(plot):
            render.plot(run, plot)
    if run.errors:
        raise UsageError("\n".join(map(one_line, run.errors)))
    if not run.results and not run.failures:
        echo("Nothing was timed. Check the targets, and the words after -k.", err=True)
        sys.exit(3)
    if baseline and run.results and not changes:
        raise UsageError(f"{compare} holds none of these cases. Save them first, with --save.")
    sys.exit(1 if run.failures or any(change.too_slow for change in changes) else 0)


def _check_options(save: Path | None, compare: Path | None, fail_slower: float | None) -> None:
    if save:
        writable(save)
    if fail_slower is not None and not compare:
        raise UsageError("--fail-slower needs a saved run. Add --compare FILE.")
    if fail_slower is not None and not 0 < fail_slower < math.inf:
        raise UsageError(
            f"--fail-slower is {fail_slower:g}. Give a percentage above 0, such as 30."
        )


def _matches(keywords: Sequence[str], name: str) -> bool:
    return not keywords or any(
        all(word in name.lower() for word in words.lower().split()) for words in keywords
    )


def _is_among(results: Collection[str], name: str) -> bool:
    """A result carries the name of its layer, and then its mode if there are several."""
    return any(f"{result} ".startswith(f"{name} ") for result in results)
