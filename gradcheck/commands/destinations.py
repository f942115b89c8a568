"""The paths that commands write to. Each is checked before the work, so that none is lost."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

import click

from gradcheck.errors import UsageError


def writable(path: Path) -> Path:
    """Refuse a path that exists and is read-only, or that cannot be created."""
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.exists(place))
    if nearest != path and not nearest.is_dir():
        raise UsageError(f"{path} cannot be written: {nearest} is a file. Choose another path.")
    if not os.access(nearest, os.W_OK):
        raise UsageError(f"{path} cannot be written: {nearest} is read-only. Choose another path.")
    return path


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Make the folder of a file, and explain any failure to write it."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield
    except OSError as error:
        raise UsageError(f"{path} cannot be written: {error.strerror}.") from None


def _picture(name: str) -> Path:
    path = Path(name)
    if path.suffix.lower() not in (".png", ".svg"):
        raise UsageError(f"Cannot tell what to draw in {path}. End its name in .png or .svg.")
    if not find_spec("matplotlib"):
        raise UsageError("--plot needs matplotlib. Run: pip install matplotlib")
    return writable(path)


plot_option = click.option(
    "--plot",
    type=click.Path(dir_okay=False),
    callback=lambda context, option, name: None if name is None else _picture(name),
    help="Also draw a .png or .svg.",
)
