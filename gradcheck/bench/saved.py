"""Reading back the JSON that `gradcheck bench --save` wrote."""

import json
import math
from pathlib import Path
from typing import Any

from gradcheck.bench.results import OURS, Growth, Race, Timing, Timings
from gradcheck.errors import UsageError


def load(path: Path) -> Timings:
    try:
        document = json.loads(path.read_bytes())
        return Timings(list(map(_result, document["results"])), _seconds(document["yardstick"]))
    except OSError as error:
        raise UsageError(f"{path} cannot be read: {error.strerror}. Make it with --save.") from None
    except (ValueError, KeyError, TypeError):
        raise UsageError(f"{path} is not a saved benchmark. Make one with --save.") from None


def _result(entry: Any) -> Timing:
    if "sizes" not in entry:
        return Race(str(entry["name"]), {OURS: _seconds(entry["seconds"][OURS])})
    forward, backward = (list(map(_seconds, entry[part])) for part in ("forward", "backward"))
    return Growth(str(entry["name"]), list(map(int, entry["sizes"])), forward, backward)


def _seconds(value: Any) -> float:
    if not 0 < value < math.inf:
        raise ValueError
    return float(value)
