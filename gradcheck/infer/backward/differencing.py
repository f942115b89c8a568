"""Whether a derivative is itself worked out by finite differences, and so has few digits."""

import itertools
import sys
from collections import defaultdict
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import numpy as np

from gradcheck.infer.backward.fit import Fit
from gradcheck.model.dtypes import is_float_array
from gradcheck.precise.watch import is_user_code

NEAR = (1e-10, 1e-3)  # a step is longer than rounding, and far shorter than the values
MOST_CALLS = 8  # of one function


def takes_differences(fit: Fit) -> bool:
    """It calls some function at points a small step apart. A solver's forward does that too."""
    run = fit.probe.run()
    return _steps(lambda: fit.layer.backward(run, fit.dy)) and not _steps(fit.probe.run)


def _steps(action: Callable[[], object]) -> bool:
    points: defaultdict[tuple[CodeType, str], list[Any]] = defaultdict(list)

    def on_event(frame: FrameType, event: str, argument: Any) -> None:
        if event == "call" and is_user_code(frame.f_globals):
            for name, value in frame.f_locals.items():
                if is_float_array(value) and len(seen := points[frame.f_code, name]) < MOST_CALLS:
                    seen.append(np.array(value))

    earlier = sys.getprofile()
    sys.setprofile(on_event)
    try:
        action()
    finally:
        sys.setprofile(earlier)
    return any(_are_near(*pair) for each in points.values() for pair in itertools.pairwise(each))


def _are_near(a: Any, b: Any) -> bool:
    if a.shape != b.shape or not a.size:
        return False
    return bool(NEAR[0] < np.abs(a - b).max() / (1 + np.abs(a).max()) < NEAR[1])
