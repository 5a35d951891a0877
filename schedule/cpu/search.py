"""Rank the candidates for each group of loops on a CPU.

A candidate is built and then priced, since the cost model reads finished trees. Trees are persistent, so all are built
at the same leaf, and the losers are dropped along with what they logged. The patterns of `tiles.py` only propose. The
group's loops in the source's order are the baseline, which another candidate must clearly beat.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import groupby

from polygen.common import sets
from polygen.common.context import OverBudget, budget
from polygen.schedule.analysis.fusion import FusionGroup, group_bands
from polygen.schedule.cpu.source_order import build_in_source_order
from polygen.schedule.cpu.state import CpuState
from polygen.schedule.cpu.sweeps import MatrixSweep, fuse_sweeps
from polygen.schedule.cpu.tiles import Pattern, TileBuilder
from polygen.schedule.ir import tree
from polygen.schedule.ir.bands import Band
from polygen.schedule.ir.tree import Node
from polygen.schedule.planning.context import ScheduleContext
from polygen.schedule.planning.decisions import DecisionLog, PricedCandidate
from polygen.schedule.search import Candidate, Proposal, Search
from polygen.scop.analysis.reductions import is_scattered_sum

AS_WRITTEN = "as written"
_CLEARLY_FASTER = 0.92  # as a share of the baseline's time
_GOOD_ENOUGH = 0.45  # so that no other candidate is tried
_BUDGET = 1_500_000  # isl operations for each candidate but the first


class CpuSearch:
    """Builds bands with the best candidate for each of their groups."""

    def __init__(self, state: CpuState, source_bands: Sequence[Band]) -> None:
        self._state, self._tiles = state, TileBuilder(state, self.build)
        self._unskewed = {frozenset(band.statements): band for band in source_bands}

    def build(self, leaf: Node, bands: Sequence[Band], context: ScheduleContext, *, fuse: bool = True) -> Node:
        fuse = fuse and self._state.config.fuse != 0
        may_sweep = fuse and not context.is_threaded and self._state.uses_tiles
        groups: list[FusionGroup] = []
        for _, run in groupby(fuse_sweeps(bands, context, self._state.problem) if may_sweep else bands, type):
            alike = list(run)
            plain = [band for band in alike if isinstance(band, Band)]
            groups += group_bands(plain, context.dependences, fuse=fuse, by_rows=True)
            groups += [sweep for sweep in alike if isinstance(sweep, MatrixSweep)]
        return tree.build_sequence(leaf, groups, lambda group: group.statements, partial(self._build_best, context))

    def _build_best(self, context: ScheduleContext, leaf: Node, group: FusionGroup) -> Node:
        state, band = self._state, group.parts[0]
        if not band.loops:
            return self.build(leaf, band.inner, context)
        if self._has_scattered_sums(group) and self._is_whole_loop(leaf, group, context):
            return build_in_source_order(state, leaf, group.statements, context)
        if state.problem.always_transform or not self._is_whole_loop(leaf, group, context):
            return next(self._propose(leaf, group, context)).build(leaf)
        if not isinstance(group, MatrixSweep) and not state.can_repay_threads(group.statements, len(context.loops)):
            context = replace(context, is_threaded=True)  # as if in a thread
        patterns = self._propose(leaf, group, context)
        if state.is_tuned(group.statements):  # a config asks for the tiles that it sizes
            state.is_reordered = True
            return next(patterns).build(leaf)
        search = _GroupSearch(state, leaf, patterns)
        return search.choose(group, context).build(leaf)

    def _has_scattered_sums(self, group: FusionGroup) -> bool:
        """Whether a group needs sums for each thread, which only the source's order has."""
        arrays = (array for statement in group.statements for array in statement.scattered)
        is_sum = partial(is_scattered_sum, group.statements, fast_math=self._state.problem.fast_math)
        return not group.shared and any(map(is_sum, arrays))

    def _is_whole_loop(self, leaf: Node, group: FusionGroup, context: ScheduleContext) -> bool:
        """Whether a group has all its statements' instances, and only the source's outer loops around it."""
        if len(tree.loops_above(leaf)) != len(context.loops):
            return False
        for statement in group.statements:
            counters = sets.coordinates(sets.set_space(statement.depth))
            values = (tree.loop_for(loop, statement) for loop in context.loops)
            is_whole = statement in self._state.problem.scop.statements and len(counters) >= len(context.loops)
            if not is_whole or not all(
                value.is_equal(counter) for value, counter in zip(values, counters, strict=False)
            ):
                return False
        return True

    def _propose(self, leaf: Node, group: FusionGroup, context: ScheduleContext) -> Iterator[Pattern]:
        """The candidates for a group, from the most particular to the most general."""
        yield from self._tiles.propose(leaf, group, context)
        if len(group.parts) > 1 and group.shared and not isinstance(group, MatrixSweep):
            yield Pattern("loops apart", partial(self.build, bands=group.parts, context=context, fuse=False))
        source = self._unskewed.get(frozenset(group.statements))
        if source and not context.loops and len(source.loops) < len(group.parts[0].loops):
            yield Pattern("without skewing", partial(self.build, bands=[source], context=context))


class _GroupSearch(Search):
    """The search for one group, at one leaf. Its times are in cycles."""

    margin = 0.85

    def __init__(self, state: CpuState, leaf: Node, patterns: Iterator[Pattern]) -> None:
        super().__init__(state.problem)
        self._state, self._leaf, self._patterns = state, leaf, patterns
        self._priced: list[PricedCandidate] = []

    def propose_direct(self, group: FusionGroup, context: ScheduleContext) -> Iterator[Proposal]:
        yield Proposal(0, partial(self._evaluate, group, next(self._patterns)))

    def propose_restructured(self, group: FusionGroup, context: ScheduleContext) -> Iterator[Proposal]:
        def evaluate(pattern: Pattern) -> Candidate | None:
            with suppress(OverBudget), budget(_BUDGET):
                return self._evaluate(group, pattern)
            return None

        return (Proposal(0, partial(evaluate, pattern)) for pattern in self._patterns)

    def is_good_enough(
        self, best: Candidate, baseline: Candidate, group: FusionGroup, context: ScheduleContext
    ) -> bool:
        return best.seconds < _GOOD_ENOUGH * baseline.seconds

    def keep_as_written(self, group: FusionGroup, context: ScheduleContext, reasons: Sequence[str]) -> Candidate:
        build = partial(build_in_source_order, self._state, statements=group.statements, context=context)
        baseline = self._evaluate(group, Pattern(AS_WRITTEN, build))
        return replace(baseline, seconds=baseline.seconds * _CLEARLY_FASTER)

    def _evaluate(self, group: FusionGroup, pattern: Pattern) -> Candidate:
        state = self._state
        before, state.decisions = (state.problem, state.decisions, state.is_reordered), DecisionLog()
        try:
            node = pattern.build(self._leaf)
        finally:
            problem, decisions, is_reordered = state.problem, state.decisions, state.is_reordered
            state.problem, state.decisions, state.is_reordered = before
        times = state.typical_times(state.model.price(node))
        self._priced.append(priced := PricedCandidate(group.statements, pattern.name, times))

        def build(leaf: Node) -> Node:
            state.problem, state.is_reordered = problem, is_reordered or pattern.name != AS_WRITTEN
            state.decisions.candidates += (other._replace(is_chosen=other is priced) for other in self._priced)
            state.decisions.extend(decisions)
            return node

        return Candidate(math.sqrt(math.prod(times)), build)
