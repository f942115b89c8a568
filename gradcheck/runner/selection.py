"""Which modules a run imports, and what it passes over."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from gradcheck.discover import Config, Source, modules, shows_layer, skipped
from gradcheck.report.results import NO_LAYER, NOT_SEARCHED


class Selection(NamedTuple):
    sources: list[Source]
    clashes: dict[str, str]  # an error for each module whose name another has taken
    passed_over: dict[str, str]  # why, by path


def select(targets: Sequence[str], config: Config) -> Selection:
    everything = [config.spelling(source) for target in targets for source in modules(target)]
    named = {source for source in everything if source.is_named}
    candidates = [source for source in dict.fromkeys(everything) if not config.excludes(source)]
    sources = [
        source
        for source in candidates
        if source in named or shows_layer(source, config.hand_written)
    ]
    reasons = {source.path: NO_LAYER for source in candidates}
    reasons |= {
        place.path: NOT_SEARCHED
        for target in targets
        for place in skipped(target)
        if not config.excludes(place)
        and (place.path.is_dir() or shows_layer(config.spelling(place)))
        if not any(source.path.is_relative_to(place.path.resolve()) for source in candidates)
    }
    imported = {source.path for source in sources}
    passed_over = {_shown(path): why for path, why in reasons.items() if path not in imported}
    owners = {s.label: s.path for s in sorted(sources, key=lambda s: s.path, reverse=True)}
    clashes = {
        str(source.path): f"{source.path} and {owners[source.label]} would both be reported as "
        f"{source.label!r}. Give them in separate runs, or exclude one."
        for source in sources
        if owners[source.label] != source.path
    }
    return Selection([s for s in sources if str(s.path) not in clashes], clashes, passed_over)


def _shown(path: os.PathLike[str]) -> str:
    return os.fspath(path).removeprefix(os.getcwd() + os.sep)
