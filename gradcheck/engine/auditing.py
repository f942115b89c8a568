"""Searching one problem for a fault."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace

from hypothesis import strategies as st

from gradcheck.diagnose.explanation import explain
from gradcheck.diagnose.witnesses import WITNESSES, Witnesses
from gradcheck.engine.scope import Scope
from gradcheck.engine.stored import judge_stored
from gradcheck.engine.tally import Tally, is_gross
from gradcheck.engine.training import audit_use
from gradcheck.judge.finding import Aside
from gradcheck.judge.judge import Judge, Judgement
from gradcheck.judge.native import Stopped
from gradcheck.model.example import Example
from gradcheck.model.problem import Problem
from gradcheck.oracle.differences import MAX_SIZE, Differences
from gradcheck.oracle.screen import Screen
from gradcheck.report import Report
from gradcheck.search.axes import Axes
from gradcheck.search.building import BEYOND, Builder
from gradcheck.search.drawing import sample, simplest
from gradcheck.search.explicit import explicit_recipes, shape_pool
from gradcheck.search.limits import AFFORDABLE, CHEAP, elements
from gradcheck.search.long import long_examples
from gradcheck.search.shrink import Shrinker, is_same_fault
from gradcheck.strategies.recipes import Recipe, recipes

MOST_OPTIONS = 200  # settings of the hyperparameters
AFTER_A_FAULT = 40  # examples in which a small fault is searched past
FEWEST_FOR_A_CALL = 30  # examples, however many real calls share the budget
REAL_ELEMENTS = 20_000  # in all the examples of one real call
FOR_LONG_EXAMPLES = 50  # a smaller budget asks for a quick look
SOLVER_COST = 3  # examples of the budget, for one that takes hundreds of runs to judge
ATTEMPTS = 4  # times the budget, when examples fall outside the forward's domain
UNSCREENED = 12  # one small example in this many goes straight to mpmath
COSTLY_ELEMENTS = 2000  # once mpmath has had to judge more, later examples are kept smaller
UNSCREENED_ELEMENTS = 300  # for layers that mpmath must judge, perhaps in cubic time


def audit_problem(
    problem: Problem,
    seed: int,
    max_examples: int,
    replay: Sequence[Example],
    screen: bool,
    scope: Scope,
    on_fault: Callable[[Report], object] = bool,
) -> Report:
    """Judge the stored examples, then the explicit recipes, then those that Hypothesis draws."""
    max_examples = _budget(problem, max_examples)
    search = _Search(problem, max_examples, screen, scope, on_fault)
    judge, builder, tally = search.judge, search.builder, search.tally
    for stored in replay:
        tally.add(judge_stored(stored, judge, builder))
    if replayed_fault := tally.fault:
        on_fault(tally.report())
    is_known_wrong = replayed_fault and replayed_fault.verdict == "wrong"
    if is_known_wrong or not (
        options := builder.draw_options(min(max_examples, MOST_OPTIONS), seed)
    ):
        return tally.explained()

    for real in problem.real_examples:
        search.add(judge(real, screen, coverage=scope.watcher))
    explicit = explicit_recipes(builder, options, seed)
    settings = st.sampled_from(options) if builder.strategies else None
    strategy = recipes(builder.axes.free, builder.census.arrays, settings, shape_pool(builder))
    for recipe in explicit:
        if not search.is_over:
            search.shows_fault(recipe)
    if max_examples >= FOR_LONG_EXAMPLES and not (tally.fault or problem.real_examples):
        for example in long_examples(builder, judge, options[0], seed):
            if not tally.fault:
                search.add(judge(example, screen), is_usual=False)
    if not search.is_over:
        simplest(strategy, search.shows_fault, seed, search.wanted, shrinks=10)
    with nullcontext() if tally.fault else scope.following():
        if not replayed_fault and audit_use(tally, builder, search.passed, seed, max_examples):
            return replace(tally.report(), shrunk=True)
    if tally.fault is None or tally.fault is replayed_fault:
        return tally.explained()

    smallest = Shrinker(judge, builder, search.simpler or tally.fault).shrink()
    if smallest.method == Screen.name and elements(smallest.example) <= MAX_SIZE // 2:
        # mpmath judges every shrunk example, also one whose values the screen found right.
        confirmed = judge(smallest.example, screen=False)
        smallest = confirmed if confirmed.verdict == smallest.verdict else smallest
    examples = _built(builder, explicit, lambda: sample(strategy, WITNESSES // 2, seed))
    witnesses = Witnesses(judge, builder, options, examples, tally.fault)
    tally.fault, first = smallest, tally.fault
    return replace(explain(tally.report(), judge, [smallest, first], witnesses), shrunk=True)


def _budget(problem: Problem, whole: int) -> int:
    """A real call gets its share, and less if its arrays are large and cannot be cut."""
    if not problem.real_examples:
        return whole
    axes = Axes(problem)
    least = axes.elements(axes.resolve({}, problem.inputs, exact=True)) or elements(
        problem.real_examples[0]
    )
    affordable = max(REAL_ELEMENTS // max(least, 1), 2)
    return min(max(round(whole * problem.share), FEWEST_FOR_A_CALL), whole, affordable)


class _Search:
    """Judges recipes until the budget is spent or a formula is grossly wrong.

    A lesser fault does not end the search, since it may hide a worse one.
    """

    def __init__(
        self,
        problem: Problem,
        budget: int,
        screen: bool,
        scope: Scope,
        on_fault: Callable[[Report], object],
    ) -> None:
        scope.begin(problem)
        self.judge, self.builder, self.screen = Judge(problem), Builder(problem), screen
        self.tally, self.on_fault = Tally(self.judge), on_fault
        self.scope = scope
        self.wanted, self.attempts = budget, ATTEMPTS * budget
        self.passed: list[Example] = []
        self.simpler: Judgement | None = None  # the fault, as Hypothesis has shrunk it

    @property
    def is_over(self) -> bool:
        return is_gross(self.tally.fault) or min(self.wanted, self.attempts) <= 0

    def shows_fault(self, recipe: Recipe) -> bool | None:
        """The property that Hypothesis tests. None rejects a recipe outside the domain."""
        if (fault := self.tally.fault) and is_gross(fault):  # Hypothesis is shrinking
            is_same = is_same_fault(fault, judgement := self._judged(recipe))
            self.simpler = judgement if is_same else self.simpler
            return is_same
        if self.is_over:
            return False
        return self.add(self._judged(recipe))

    def add(self, judgement: Judgement, is_usual: bool = True) -> bool | None:
        """Whether it ends the search. None if it lies outside the domain."""
        self.tally.add(judgement)
        self.scope.add(judgement)
        if judgement.verdict == "pass" and is_usual:
            self.passed.append(judgement.example)
        if self.tally.fault is judgement:
            self.on_fault(self.tally.report())
        if judgement.is_fault or (is_usual and _is_past_the_screen(judgement)):
            self.builder.elements = UNSCREENED_ELEMENTS
        is_in_domain = judgement.native is not None or judgement.verdict != "inconclusive"
        self.attempts -= 1
        is_solver = judgement.oracle is not None and judgement.oracle.is_solver
        self.wanted -= SOLVER_COST if is_solver else is_in_domain
        if judgement.verdict == "wrong":
            self.wanted = min(self.wanted, AFTER_A_FAULT)
        return is_gross(judgement) if is_in_domain else None

    def _judged(self, recipe: Recipe) -> Judgement:
        try:
            example = self.builder.build(recipe)
        except Stopped as stop:
            return Judgement.of(stop)
        by_mpmath = self.tally.judged_by[Differences.name]
        is_due = by_mpmath * UNSCREENED <= self.tally.judged_by.total()
        is_cheap = elements(example) <= (CHEAP // 2 if by_mpmath else AFFORDABLE)
        screen = self.screen and not (is_due and is_cheap)
        judgement = self.judge(example, screen, coverage=self.scope.watcher)
        # Beyond the usual range of values, only a wrong formula counts.
        formula = judgement.oracle.formula if judgement.is_fault and judgement.oracle else None
        is_proven = judgement.verdict == "wrong" and formula and formula.gradients is not None
        if judgement.is_fault and BEYOND in recipe.regimes and not is_proven:
            return Judgement("inconclusive", example, aside=Aside.OVERFLOW)
        # A guessed mask that hides a whole row may not be meant, but its NaN would spread.
        if recipe.hides_a_row and judgement.is_fault and judgement.error != math.inf:
            return Judgement("inconclusive", example, aside=Aside.NOT_MEANT)
        if judgement.is_fault and judgement.at_kink and self._is_kink_when_longer(example):
            return Judgement("inconclusive", example, aside=Aside.KINK)
        return judgement

    def _is_kink_when_longer(self, example: Example) -> bool:
        """Kinks may cancel at one length alone, as those of two centred values do."""
        axes = self.builder.axes.free
        longer = (self.builder.tiled(example, axis, example.sizes[axis] + 1) for axis in axes)
        judged = map(self.judge, filter(None, longer))
        return any(each.at_kink and not each.is_fault for each in judged)


def _is_past_the_screen(judgement: Judgement) -> bool:
    if judgement.oracle is None or judgement.method != Differences.name:
        return False
    return judgement.oracle.defeats_screen or elements(judgement.example) > COSTLY_ELEMENTS


def _built(
    builder: Builder, explicit: Sequence[Recipe], drawn: Callable[[], Sequence[Recipe]]
) -> Iterator[Example]:
    for recipe in itertools.chain(explicit[: WITNESSES // 2], drawn(), explicit[WITNESSES // 2 :]):
        with suppress(Stopped):
            yield builder.build(recipe)
