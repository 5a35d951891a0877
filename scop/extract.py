"""Find the loop nests of regions: as large as they can be, around whatever is not understood.

A run of statements is first tried whole. If it is refused, its parts are tried in the next round, and so on inward. The
attempts of one round run on all cores, but their outcomes are taken in order, so the number of cores changes nothing.
"""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import Generic, NamedTuple, TypeVar

from polygen.common.context import OverBudget
from polygen.common.diagnostics import Unsupported
from polygen.common.isolation import TimedOut, run_children, run_isolated
from polygen.common.records import ValueRecord
from polygen.scop.c.openmp import SharedLoop, find_shared_loop, read_directive
from polygen.scop.c.outline import FunctionDefinition, StatementOutline
from polygen.scop.c.regions import Region, check_enterable, find_offsets
from polygen.scop.c.unit import TranslationUnit
from polygen.scop.communicate.ranks import add_rank_facts
from polygen.scop.lower.nest import MAX_TOKENS, lower_nest
from polygen.scop.lower.surroundings.errno_reads import reads_errno
from polygen.scop.model.scop import Scop

T = TypeVar("T")
R = TypeVar("R")
_log = logging.getLogger(__name__)

MAX_DEPTH = 12
# More nests than this in a row are modelled in groups: fusing them all would gain little, at quadratic cost.
MAX_LOOPS_IN_A_ROW = 16
# The isl operations for a nest, by how many of its region's nests have run out before it. After these, none is tried.
QUOTAS = (16_000_000, 6_000_000, 2_000_000, 2_000_000)
# A nest of more tokens gets more in proportion.
_TOKENS_PER_QUOTA = 25_000

_DIRECTIVES_BETWEEN_NESTS = frozenset({"define", "undef", "include", "line"})
_SIMPLIFY = "simplify their bounds, conditions and subscripts, or split them"


class NestCandidate(ValueRecord):
    """Consecutive statements that might be one nest."""

    unit: TranslationUnit
    function: FunctionDefinition
    positions: range  # of their tokens
    offsets: range  # of their saved text
    quota: float  # of isl operations
    region: int  # its number among those that are searched

    @property
    def is_one_statement(self) -> bool:
        return any(statement.tokens == self.positions for statement in self.function.body.path_to(self.positions.start))

    @property
    def opens_team(self) -> bool:
        """Whether it is a parallel region of the user's with worksharing loops inside."""
        found = (read_directive(self.unit, pragma) for pragma in self.unit.tokens.pragmas_in(self.positions))
        return any(directive and directive.construct == "parallel" for directive in found)

    @property
    def shared_loop(self) -> SharedLoop | None:
        return find_shared_loop(self.unit, self.positions)

    def model(self, *, is_whole: bool = False) -> Scop:
        """The model of an `omp for` loop has one thread's iterations, unless it `is_whole`."""
        scop = lower_nest(self.unit, self.positions, self.offsets, None if is_whole else self.shared_loop)
        return add_rank_facts(scop, self.unit, self.positions.start)


class Refused(NamedTuple):
    tokens: range
    why: Unsupported
    is_reported: bool = True  # False if it only follows from another refusal


@dataclass
class Nests(Generic[T]):
    """What a region's search found, in the order of the source, and from the outside in."""

    accepted: list[tuple[NestCandidate, T]] = field(default_factory=list)
    refused: list[Refused] = field(default_factory=list)

    @property
    def refusals(self) -> list[Unsupported]:
        """Each cause once. Outer loops fail for the same reason as the inner one that holds the cause."""
        return list({why.diagnostic: why for _, why, is_reported in self.refused if is_reported}.values())

    def refusal_at(self, position: int) -> Unsupported | None:
        """Why the innermost refused statement that holds a token was refused."""
        return next((why for tokens, why, _ in reversed(self.refused) if position in tokens), None)


def has_candidates(region: Region) -> bool:
    """Whether a search of the region would accept or refuse anything."""
    return bool(region.refusal) or any(s.has_loop and s.kind != "declaration" for s in region.statements)


def extract(unit: TranslationUnit, regions: Sequence[Region], accept: Callable[[NestCandidate], T]) -> list[Nests[T]]:
    """Pass candidates to `accept`, in child processes. If it refuses or exceeds its quota, smaller ones are tried."""
    return _Search(unit, regions, accept).run()


class _Run(NamedTuple):
    """Consecutive statements of a region."""

    region: int
    statements: Sequence[StatementOutline]

    @property
    def tokens(self) -> range:
        return range(self.statements[0].tokens.start, self.statements[-1].tokens.stop)


class _Stopped(Unsupported):
    """The watchdog stopped an attempt. Its parts are not tried, since a faster machine would not try them."""


class _Search(Generic[T]):
    def __init__(self, unit: TranslationUnit, regions: Sequence[Region], accept: Callable[[NestCandidate], T]) -> None:
        self._unit, self._accept = unit, accept
        self._nests = [Nests[T]() for _ in regions]
        self._overruns = [0] * len(regions)  # how many attempts have exceeded their quota
        self._pending: list[_Run] = []
        for number, region in enumerate(regions):
            self._nests[number].refused += [Refused(region.tokens, region.refusal)] if region.refusal else []
            self._add_siblings(number, region.statements)

    def run(self) -> list[Nests[T]]:
        while self._pending:
            runs, self._pending = self._pending, []
            self._try_round(runs)
        for nests in self._nests:
            nests.accepted.sort(key=lambda pair: pair[0].positions.start)
            nests.refused.sort(key=lambda refused: (refused.tokens.start, -refused.tokens.stop))
        return self._nests

    def _try_round(self, runs: list[_Run]) -> None:
        to_split = []
        for run, outcome in zip(runs, self._try_all(runs, self._accept), strict=True):
            if not isinstance(outcome, Refused):
                self._nests[run.region].accepted.append(outcome)
            elif len(run.statements) > 1 and self._quota_for(run) and not isinstance(outcome.why, _Stopped):
                to_split.append(run)
            else:
                self._refuse(run, outcome)
        singles = [_Run(run.region, [statement]) for run in to_split for statement in run.statements]
        outcomes = iter(list(self._try_all(singles, lambda candidate: bool(candidate.model().repetition))))
        for run in to_split:
            self._split(run, [next(outcomes) for _ in run.statements])

    def _split(self, run: _Run, outcomes: Sequence[tuple[NestCandidate, bool] | Refused]) -> None:
        """Split a run around the statements that cannot be modelled, or only by themselves, or else in half."""
        region, statements = run
        are_apart = [isinstance(outcome, Refused) or outcome[1] for outcome in outcomes]
        if not any(are_apart):
            loops = [index for index, statement in enumerate(statements) if statement.has_loop]
            self._add_run(region, statements[: loops[len(loops) // 2]])
            self._add_run(region, statements[loops[len(loops) // 2] :])
            return
        for is_apart, group in groupby(range(len(statements)), are_apart.__getitem__):
            indices = list(group)
            self._add_run(region, [] if is_apart else [statements[index] for index in indices])
            for index in indices if is_apart else ():
                if isinstance(outcome := outcomes[index], Refused):
                    self._refuse(_Run(region, [statements[index]]), outcome)
                else:
                    self._add_run(region, [statements[index]])

    def _refuse(self, run: _Run, refusal: Refused) -> None:
        """Record a refusal, and go on with the statements inside."""
        statement, refused = run.statements[0], self._nests[run.region].refused
        refused.append(refusal)
        if isinstance(refusal.why, _Stopped) or not self._quota_for(run):
            return
        try:
            check_enterable(self._unit, statement)
        except Unsupported as why:
            refused += [Refused(child.tokens, why, is_reported=False) for child in statement.children]
            return
        for siblings in [statement.children] if statement.kind == "{" else [[child] for child in statement.children]:
            self._add_siblings(run.region, siblings)

    def _add_siblings(self, region: int, siblings: Sequence[StatementOutline]) -> None:
        """Declarations and macro definitions end a run and stay in place, since text after the region may need them."""
        run: list[StatementOutline] = []
        loops = 0
        for statement in siblings:
            if loops == MAX_LOOPS_IN_A_ROW or statement.kind == "declaration" or self._follows_directive(statement):
                self._add_run(region, run)
                run, loops = [], 0
            loops += statement.has_loop
            run += [] if statement.kind == "declaration" else [statement]
        self._add_run(region, run)

    def _follows_directive(self, statement: StatementOutline) -> bool:
        cuts = self._unit.tokens.cuts_before(statement.tokens.start)
        between = self._unit.source.tokens_between(cuts[0].start, cuts[-1].start) if cuts else []
        return any(token.words and token.words[0] in _DIRECTIVES_BETWEEN_NESTS for token in between)

    def _add_run(self, region: int, statements: Sequence[StatementOutline]) -> None:
        """What comes before the first loop and after the last gains nothing, and is left out."""
        if loops := [index for index, statement in enumerate(statements) if statement.has_loop]:
            self._pending.append(_Run(region, statements[loops[0] : loops[-1] + 1]))

    def _quota_for(self, run: _Run) -> float:
        overruns, length = self._overruns[run.region], min(len(run.tokens), MAX_TOKENS)
        return QUOTAS[overruns] * max(1, length / _TOKENS_PER_QUOTA) if overruns < len(QUOTAS) else 0

    def _try_all(
        self, runs: list[_Run], step: Callable[[NestCandidate], R]
    ) -> Iterator[tuple[NestCandidate, R] | Refused]:
        """The outcome of a step for each run. A child that started before its region's quota shrank is run again."""
        candidates = [self._candidate_for(run) for run in runs]
        started: list[NestCandidate] = []

        def start(run: _Run, candidate: NestCandidate) -> tuple[float, Callable[[], R]]:
            started.append(replace(candidate, quota=self._quota_for(run)))
            return started[-1].quota, partial(step, started[-1])

        cores = 1 if _log.isEnabledFor(logging.DEBUG) else len(os.sched_getaffinity(0))  # a dump stays in order
        steps = (
            start(run, found) for run, found in zip(runs, candidates, strict=True) if isinstance(found, NestCandidate)
        )
        with closing(run_children(steps, cores)) as children:
            for run, found in zip(runs, candidates, strict=True):
                if isinstance(found, Unsupported):
                    yield Refused(run.tokens, found)
                    continue
                result, candidate = next(children).result, started.pop(0)
                if candidate.quota != self._quota_for(run):
                    result, candidate = partial(run_isolated, *start(run, found)), started.pop()
                yield self._outcome_of(run, candidate, result)

    def _candidate_for(self, run: _Run) -> NestCandidate | Unsupported:
        unit, function = self._unit, self._unit.outline.function_at(run.tokens.start)
        assert function is not None
        if any(statement.loop_depth > MAX_DEPTH for statement in run.statements):
            span = unit.tokens.span(_deepest_loop(run.statements).tokens.start)
            return Unsupported(f"loops nest more than {MAX_DEPTH} deep", span, "too-large", "flatten some of them")
        try:
            unit.mentions(function)  # here, so that all the children find it done
            reads_errno(unit)
            return NestCandidate(unit, function, run.tokens, find_offsets(unit, run.tokens), 0, run.region)
        except Exception as failure:
            return self._explain(run, failure)

    def _outcome_of(
        self, run: _Run, candidate: NestCandidate, result: Callable[[], R]
    ) -> tuple[NestCandidate, R] | Refused:
        if not candidate.quota:
            message = "these loops were not tried, because analysing others before them took too long"
            why = Unsupported(message, self._unit.tokens.span(run.tokens.start), "budget")
            return Refused(run.tokens, why, is_reported=False)
        try:
            return candidate, result()
        except Exception as failure:
            self._overruns[run.region] += isinstance(failure, OverBudget)
            return Refused(run.tokens, self._explain(run, failure))

    def _explain(self, run: _Run, failure: Exception) -> Unsupported:
        """The refusal that stands for an exception. A bug of ours must not cost the user the rest of the file."""
        span = self._unit.tokens.span(run.tokens.start)
        match failure:
            case Unsupported():
                return failure
            case OverBudget():
                return Unsupported("analysing these loops takes too long", span, "budget", _SIMPLIFY)
            case TimedOut():
                message = "analysing these loops takes too long on this machine, so the watchdog stopped it"
                return _Stopped(message, span, "watchdog", _SIMPLIFY)
            case RecursionError():
                return Unsupported("an expression is nested too deeply", span, "too-large", "split it into statements")
        _log.debug("internal error at %s", span, exc_info=failure)
        advice = "please report this; --dump shows where it happened"
        return Unsupported(f"internal error: {failure!r}", span, "internal", advice)


def _deepest_loop(statements: Sequence[StatementOutline]) -> StatementOutline:
    deepest = max(statements, key=lambda statement: statement.loop_depth)
    while any(child.has_loop for child in deepest.children):
        deepest = max(deepest.children, key=lambda statement: statement.loop_depth)
    return deepest
