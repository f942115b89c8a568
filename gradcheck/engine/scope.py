"""What the passing examples of a layer covered in all its modes, and if that earns a pass."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from types import CodeType

import numpy as np

from gradcheck.judge.branches import Branch
from gradcheck.judge.coverage import Coverage, Visit
from gradcheck.judge.judge import Judgement
from gradcheck.judge.native import gradient_name
from gradcheck.model.declarations import Floats, Structured, is_strategy
from gradcheck.model.problem import Problem
from gradcheck.model.vectors import signed
from gradcheck.oracle.point import Point
from gradcheck.report import Report
from gradcheck.search.ordinary import ordinary_run

ALWAYS_WATCHED = 3  # examples of each problem; later ones only while some branch is unreached
KEPT_POINTS = 6  # at which a gradient was zero
SHOWN_LINES = 8


@dataclass
class Scope:
    """Collects the evidence that no single example holds: branches reached, and gradients seen."""

    coverage: Coverage
    rule: CodeType | None = None  # a backward that a framework is trusted to call
    is_guessed: bool = False  # so the inputs may not be those that the layer is meant for
    says_gradient: Callable[[str], bool] = lambda name: False
    problems: list[Problem] = field(default_factory=list)
    _watched: int = 0
    _rule_ran: bool = False
    _zero_at: dict[str, list[Point]] = field(default_factory=dict)

    def begin(self, problem: Problem) -> None:
        self.problems.append(problem)
        self._watched = 0
        if problem.max_shapes:  # it is compiled, and its code runs only for a shape that is new
            self._note_rule(self.coverage.visit(lambda: ordinary_run(problem)))

    def _note_rule(self, visit: Visit) -> None:
        self._rule_ran |= self.rule in visit.in_backward

    @property
    def watcher(self) -> Coverage | None:
        """The coverage, if the next example should be watched."""
        is_open = self._watched < ALWAYS_WATCHED or self.awaits_rule or self.coverage.missing
        return self.coverage if is_open else None

    @contextmanager
    def following(self) -> Iterator[None]:
        """Count what runs within, as a frozen input reaches branches that no example does."""
        if not self.coverage.missing:
            yield
            return
        with self.coverage.watching() as visit:
            yield
        self.coverage.add(visit)

    def add(self, judgement: Judgement) -> None:
        if judgement.visit:
            self._note_rule(judgement.visit)
        if judgement.verdict != "pass" or judgement.oracle is None:
            return
        if judgement.visit:
            self.coverage.add(judgement.visit)
            self._watched += 1
        for name in (name for name, seen in judgement.sensitivity.items() if seen >= 1):
            if len(points := self._zero_at.setdefault(name, [])) < KEPT_POINTS:
                points.append(judgement.oracle.point)

    def applied(self, report: Report) -> Report:
        """The report with its scope, and `inconclusive` if the evidence falls short of a pass."""
        if (report := self.requiring_rule(report)).verdict != "pass":
            return report
        missing = self.coverage.missing
        report = replace(report, scope=self._line(missing), unreached=tuple(map(str, missing)))
        if not (reason := self._shortfall(report, missing)):
            return report
        remedy = [problem.gaps.remedy for problem in self.problems[:1] if problem.gaps.remedy]
        notes = (*report.notes, *remedy)
        return replace(report, verdict="inconclusive", reason=reason, notes=notes, sensitivity=None)

    def requiring_rule(self, report: Report) -> Report:
        if report.verdict != "pass" or not self.awaits_rule:
            return report
        reason = "the backward never ran, so the gradients that agree are not its own"
        return replace(report, verdict="inconclusive", reason=reason, sensitivity=None)

    @property
    def awaits_rule(self) -> bool:
        return self.rule is not None and not self._rule_ran

    def _shortfall(self, report: Report, missing: list[Branch]) -> str:
        if not self.is_guessed:
            return ""
        unseen = [name for name in self._zero_at if name not in report.gradients]
        if idle := [gradient_name(name) for name in unseen if not self._is_felt(name)]:
            return f"{', '.join(idle)} was zero at every input that was guessed. Declare the inputs"
        excused = {text for problem in self.problems for text in problem.gaps.excused_branches}
        for branch in (branch for branch in missing if str(branch) not in excused):
            if self.coverage.is_in_backward(branch) or any(map(self.says_gradient, branch.assigns)):
                return (
                    f"no input that was guessed reached line {branch.start[0]} of "
                    f"{os.path.basename(branch.file)}, `{branch.text:.60}`. Declare the inputs"
                )
        return ""

    def _is_felt(self, name: str) -> bool:
        """Whether the forward notices this input, though its gradient is zero.

        One that cancels by construction, as a bias before a normalisation does, still moves the
        last bits of the output. One that a guessed mask hides moves nothing.
        """
        for point in self._zero_at[name]:
            moved = point.stepped({name: signed(point.values[name].shape, 0)})
            outputs = point.nearby_outputs(moved) or point.outputs
            if not all(map(np.array_equal, outputs, point.outputs)):
                return True
        return False

    def _line(self, missing: list[Branch]) -> str:
        arrays: dict[str, dict[str, None]] = defaultdict(dict)  # their ranks, by name and range
        options: dict[str, None] = {}
        for name, declared in (item for p in self.problems for item in p.inputs.items()):
            if isinstance(declared, Floats):
                arrays[f"{name} {_domain(declared)}"][_rank(declared)] = None
            elif is_strategy(declared):
                options[name] = None
        parts = [f"{text}, {' and '.join(ranks)}" for text, ranks in arrays.items()]
        parts += [f"varied {', '.join(options)}"] if options else []
        lines = list(dict.fromkeys(f"{os.path.basename(b.file)}:{b.start[0]}" for b in missing))
        more = f" and {len(lines) - SHOWN_LINES} more" if lines[SHOWN_LINES:] else ""
        parts += [f"never reached {', '.join(lines[:SHOWN_LINES])}{more}"] if lines else []
        return "; ".join(parts)


def _rank(declared: Floats) -> str:
    thin = {0: "one row", 1: "one column"} if len(declared.dims) == 2 else {}
    return next((v for k, v in thin.items() if declared.dims[k] == "1"), f"{len(declared.dims)}-D")


def _domain(declared: Floats) -> str:
    if isinstance(declared, Structured):
        return f"({' '.join(re.findall('[A-Z][a-z]+', type(declared).__name__)).lower()})"
    return "in [{:.10g}, {:.10g}]".format(*declared.span)
