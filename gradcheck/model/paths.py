"""Paths as they are shown and stored."""

import os


def relative(path: str | os.PathLike[str], start: str | os.PathLike[str] = os.curdir) -> str:
    """The way from `start` to `path`. None leads to another Windows drive, so that is absolute."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.path.abspath(path)
