"""Waivers that excuse nothing. Left in place, they would excuse some later fault."""

from collections.abc import Collection, Iterator, Sequence

from gradcheck.discover import Config
from gradcheck.report.results import Result


def idle_waivers(
    config: Config, results: Sequence[Result], found: Collection[str], is_whole: bool
) -> Iterator[str]:
    """A note on each. Only a run that is whole can tell that one matches nothing."""
    passed = {result.report.name for result in results if result.report.verdict == "pass"}
    for pattern, names in config.waived(found):
        if names and passed.issuperset(names):
            which = "the layer passes" if len(names) == 1 else "all its layers pass"
            yield f"The waiver for {pattern!r} is needless here: {which}. Remove it."
        elif not names and is_whole:
            yield f"The waiver for {pattern!r} matches no layer of these targets."
