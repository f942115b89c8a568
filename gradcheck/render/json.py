"""Results as JSON."""

import json
from collections.abc import Sequence

from gradcheck.report import Report


def render(reports: Sequence[Report]) -> str:
    fields = ("name", "verdict", "method", "error", "sensitivity")
    results = [{field: getattr(report, field) for field in fields} for report in reports]
    return json.dumps({"schema": 1, "results": results})
