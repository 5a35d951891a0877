"""Find the loop nests of a region: as large as they can be, around whatever is not understood."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Generic, TypeVar

from polygen.common.context import OverBudget
from polygen.common.diagnostics import Unsupported
from polygen.common.isolation import within
from polygen.scop.c.regions import Region, check_enterable, extent
from polygen.scop.c.structure import Function, Outline
from polygen.scop.c.unit import Unit
from polygen.scop.lower.nest import MAX_TOKENS, lower
from polygen.scop.model.scop import Scop

T = TypeVar("T")
_log = logging.getLogger(__name__)

MAX_DEPTH = 12
# More nests than this in a row are modelled in groups: fusing them all would gain little, at quadratic cost.
MAX_LOOPS_IN_A_ROW = 16
# Processor seconds for a nest, by how many of the region's nests have run out before it. After these, none is tried.
SECONDS = (8.0, 3.0, 1.0, 1.0)
# A longer nest gets more in proportion, since merely reading it takes that long.
_TOKENS_IN_TIME = 25_000

_DIRECTIVES_BETWEEN_NESTS = frozenset({"define", "undef", "include", "line"})


@dataclass(frozen=True)
class Candidate:
    """Consecutive statements that might be one nest."""

    unit: Unit
    function: Function
    positions: range  # of their tokens
    offsets: range  # of their saved text
    seconds: float

    @property
    def is_one_statement(self) -> bool:
        return any(statement.tokens == self.positions for statement in self.function.body.path_to(self.positions.start))

    def model(self) -> Scop:
        return lower(self.unit, self.function, self.positions, self.offsets)


@dataclass
class Nests(Generic[T]):
    accepted: list[tuple[Candidate, T]] = field(default_factory=list)
    refusals: list[Unsupported] = field(default_factory=list)  # each cause once
    refused: list[tuple[range, Unsupported]] = field(default_factory=list)  # tokens, from the outside in

    def refusal_at(self, position: int) -> Unsupported | None:
        """Why the innermost statement that holds a token, of those that were refused, was."""
        return next((refusal for tokens, refusal in reversed(self.refused) if position in tokens), None)


def extract(unit: Unit, region: Region, accept: Callable[[Candidate], T]) -> Nests[T]:
    """Pass candidates to `accept`, in a child process. If it refuses or runs out of time, smaller ones are tried."""
    search = _Search(unit, accept)
    if region.refusal:
        search.refuse(region.tokens, region.refusal)
    search.statements(region.statements)
    return search.nests


class _Search(Generic[T]):
    def __init__(self, unit: Unit, accept: Callable[[Candidate], T]) -> None:
        self._unit = unit
        self._accept = accept
        self._budget_failures = 0
        self.nests = Nests[T]()

    def statements(self, siblings: Sequence[Outline]) -> None:
        for run in self._runs(siblings):
            self._run(run)

    def _runs(self, siblings: Sequence[Outline]) -> Iterator[list[Outline]]:
        """Declarations and macro definitions stay in place, since text after the region may need them."""
        run: list[Outline] = []
        loops = 0
        for statement in siblings:
            if loops == MAX_LOOPS_IN_A_ROW or statement.kind == "declaration" or self._follows_directive(statement):
                yield run
                run, loops = [], 0
            loops += statement.has_loop
            run += [] if statement.kind == "declaration" else [statement]
        yield run

    def _follows_directive(self, statement: Outline) -> bool:
        cuts = self._unit.tokens.cuts_before(statement.tokens.start)
        between = self._unit.source.tokens_between(cuts[0].start, cuts[-1].start) if cuts else []
        return any(token.words and token.words[0] in _DIRECTIVES_BETWEEN_NESTS for token in between)

    def _run(self, run: list[Outline]) -> None:
        loops = [index for index, statement in enumerate(run) if statement.has_loop]
        if not loops:
            return
        run = run[loops[0] : loops[-1] + 1]  # what comes before and after the loops gains nothing
        if self._budget_failures >= len(SECONDS):
            self._give_up(run)
            return
        refusal = self._try(run)
        if refusal is None:
            return
        if len(run) == 1 or self._budget_failures >= len(SECONDS):
            self.refuse(_tokens_of(run), refusal)
            self._enter(run[0])
            return
        verdicts = [self._try([statement], only_model=True) for statement in run]
        if not any(verdicts):  # each can be modelled, but not all together
            middle = loops[len(loops) // 2] - loops[0]
            self._run(run[:middle])
            self._run(run[middle:])
            return
        for is_refused, group in groupby(zip(run, verdicts, strict=True), lambda pair: pair[1] is not None):
            pairs = list(group)
            if not is_refused:
                self._run([statement for statement, _ in pairs])
            for statement, verdict in pairs:
                if verdict:
                    self.refuse(statement.tokens, verdict)
                    self._enter(statement)

    def refuse(self, tokens: range, refusal: Unsupported) -> None:
        """Outer loops fail for the same reason as the inner one that holds the cause: say it once."""
        self.nests.refused.append((tokens, refusal))
        if all(refusal.diagnostic != known.diagnostic for known in self.nests.refusals):
            self.nests.refusals.append(refusal)

    def _give_up(self, run: list[Outline]) -> None:
        """The refusals that used up the time have been told already."""
        message = "these loops were not tried, because analysing others before them took too long"
        refusal = Unsupported(message, self._unit.tokens.span(run[0].tokens.start), "budget")
        self.nests.refused.append((_tokens_of(run), refusal))

    def _enter(self, statement: Outline) -> None:
        try:
            check_enterable(self._unit, statement)
        except Unsupported as refusal:
            self.nests.refused += [(child.tokens, refusal) for child in statement.children]
            return
        for siblings in [statement.children] if statement.kind == "{" else [[child] for child in statement.children]:
            self.statements(siblings)

    def _try(self, run: list[Outline], *, only_model: bool = False) -> Unsupported | None:
        unit, positions = self._unit, _tokens_of(run)
        span, function = unit.tokens.span(positions.start), unit.outline.function_at(positions.start)
        assert function is not None
        if any(statement.loop_depth > MAX_DEPTH for statement in run):
            span = unit.tokens.span(_deepest_loop(run).tokens.start)
            return Unsupported(f"loops nest more than {MAX_DEPTH} deep", span, "too-large", "flatten some of them")
        try:
            if self._budget_failures >= len(SECONDS):
                raise OverBudget
            seconds = SECONDS[self._budget_failures] * max(1, min(len(positions), MAX_TOKENS) / _TOKENS_IN_TIME)
            candidate = Candidate(unit, function, positions, extent(unit, positions), seconds)
            unit.mentions(function)  # here, so that all the children find it done
            if only_model:
                within(candidate.seconds, lambda: len(candidate.model().statements))
            else:
                self.nests.accepted.append((candidate, within(candidate.seconds, lambda: self._accept(candidate))))
        except Unsupported as refusal:
            return refusal
        except OverBudget:
            self._budget_failures += 1
            advice = "simplify their bounds, conditions and subscripts, or split them"
            return Unsupported("analysing these loops takes too long", span, "budget", advice)
        except RecursionError:
            return Unsupported("an expression is nested too deeply", span, "too-large", "split it into statements")
        except Exception as fault:  # a bug of ours must not cost the user the rest of the file
            _log.debug("internal error at %s", span, exc_info=True)
            advice = "please report this; --dump shows where it happened"
            return Unsupported(f"internal error: {fault!r}", span, "internal", advice)
        return None


def _tokens_of(run: Sequence[Outline]) -> range:
    return range(run[0].tokens.start, run[-1].tokens.stop)


def _deepest_loop(statements: Sequence[Outline]) -> Outline:
    deepest = max(statements, key=lambda statement: statement.loop_depth)
    while any(child.has_loop for child in deepest.children):
        deepest = max(deepest.children, key=lambda statement: statement.loop_depth)
    return deepest
