"""Find the phases of a nest. For each cycle of dependences, the first of these that applies:

parallel    no value passes along some axes, or only a reduction's
pipeline    all dependences run one way along some axes, and along a further loop, which is cut into strips
serial      the outer loop is run by all, and something inside it is parallel or a pipeline
pipeline    with strips that are skewed along the axes
relay       the ranks take turns, so that the data need not move
repeated    every rank runs all of it
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

import islpy as isl

from polygen.common import sets
from polygen.common.records import ValueRecord
from polygen.schedule.ir import tree
from polygen.schedule.ir.marks import Reduction
from polygen.schedule.ir.tree import Loop
from polygen.schedule.mpi.axes import axes_of, counters_of, innermost_loops, runs_along_rows, select_independent
from polygen.schedule.mpi.flows import Dataflow
from polygen.schedule.mpi.model import MAX_AXES, Phase, SerialLoop, phases_in
from polygen.schedule.mpi.stores import may_be_read_only, why_not_sendable
from polygen.scop.analysis.dependences import Dependences, carries, find_sccs, select_backward, select_forward
from polygen.scop.analysis.reductions import match_reduction
from polygen.scop.model.expr import Array, structural_key
from polygen.scop.model.scop import Scop, Statement, arrays_of

_MAX_SKEW = 4


class PhaseFinder(ValueRecord):
    """Splits statements into phases and serial loops, and chooses the axes of each phase."""

    scop: Scop
    dependences: Dependences
    flows: Dataflow
    distributed: frozenset[Array]
    fast_math: bool

    def parts(self, statements: Sequence[Statement], level: int) -> list[Phase | SerialLoop]:
        order = Phase(tuple(statements), level).within(self.dependences.all)
        return [self._part(Phase(tuple(cycle), level)) for cycle in find_sccs(statements, order)]

    def _part(self, whole: Phase) -> Phase | SerialLoop:
        if whole.main.depth == whole.level:
            return whole
        axes = axes_of(whole.statements, whole.level) if self.can_send(whole.statements) else []
        if found := self._parallel(whole, axes):
            return found
        order = whole.within(self.dependences.all)
        one_way = {id(axis): sign for axis in axes if (sign := _direction(axis, order)) is not None}
        usable = select_independent([axis for axis in axes if id(axis) in one_way], whole.main, whole.level)
        relays = [
            replace(whole, axes=tuple(grid), directions=tuple(one_way[id(axis)] for axis in grid))
            for grid in self._grids(whole, usable)
        ]
        # A loop that only sums into each element is a poor strip, and comes after the data's own dimensions.
        strips = [*axes, *innermost_loops(whole.statements, whole.level)]
        if found := next((pipeline for relay in relays for pipeline in _pipelines(relay, strips, order, [0])), None):
            return found
        serial = SerialLoop(whole.statements, whole.level, tuple(self.parts(whole.statements, whole.level + 1)))
        inside = [phase for phase in phases_in(serial.body) if phase.is_concurrent]
        if any(phase.main.depth == whole.main.depth and not phase.reductions for phase in inside):
            return serial
        skews = range(1, _MAX_SKEW + 1)
        if found := next((pipeline for relay in relays for pipeline in _pipelines(relay, strips, order, skews)), None):
            return found
        if any(phase.main.depth == whole.main.depth or phase.main.depth > phase.level + 1 for phase in inside):
            return serial
        if relays and self._reads_spread_data(whole):
            return relays[-1]
        is_partitioned = any(phase.axes for phase in phases_in(serial.body))
        return serial if is_partitioned and self._uses_distributed(whole) else whole

    def _grids(self, whole: Phase, usable: Sequence[Loop]) -> list[Sequence[Loop]]:
        """Return the candidate axes of a pipeline, best first.

        Strips along the rows would cut all of them short, whereas ranks divide that axis only when they are many.
        Distributed arrays are cut along their first dimensions, though.
        """
        grids = [usable[:count] for count in range(min(2, len(usable)), 0, -1)]
        if len(usable) > 2 and runs_along_rows(usable[2], whole.main) and not self._uses_distributed(whole):
            grids.insert(0, [usable[0], usable[2]])
        return [grid for grid in grids if _is_box(whole, grid)]

    def _parallel(self, whole: Phase, axes: Sequence[Loop]) -> Phase | None:
        flows = {array: whole.within(pairs) for array, pairs in self.flows.pairs.items()}
        crossing = [[array for array, pairs in flows.items() if carries(axis, pairs)] for axis in axes]
        for totals in ({}, self._totals(whole)):
            free = [axis for axis, arrays in zip(axes, crossing, strict=True) if set(arrays) <= totals.keys()]
            if chosen := select_independent(free, whole.main, whole.level)[:MAX_AXES]:
                while not _is_box(whole, chosen):
                    chosen.pop()
                needed = [totals[array] for array in totals if any(carries(axis, flows[array]) for axis in chosen)]
                return replace(whole, axes=tuple(chosen), reductions=tuple(needed))
        return None

    def _totals(self, whole: Phase) -> dict[Array, Reduction]:
        """Return the reductions: arrays of which a step only updates one element, in any order."""
        found = {}
        for array in arrays_of(whole.statements):
            users = [statement for statement in whole.statements if array in statement.arrays]
            operators = {match_reduction(user, array, fast_math=self.fast_math) for user in users}
            accesses = [effect.access for user in users for effect in user.effects if effect.access.array is array]
            if len(operators) != 1 or not (operator := operators.pop()) or array in self.distributed:
                continue
            if operator in ("+", "*", "^") and may_be_read_only(self.scop, array):
                continue  # all ranks but one would start by storing to it
            is_one = all(access.is_affine for access in accesses) and len(set(map(structural_key, accesses))) == 1
            steps = tree.placements_of(whole.outer, users)
            touched = sets.union_map(user.accessed_elements(array) for user in users)
            if is_one and steps.reverse().apply_range(touched).is_single_valued():
                found[array] = Reduction(operator, array)
        return found

    def can_send(self, statements: Sequence[Statement]) -> bool:
        return why_not_sendable(statements, self.scop, self.distributed) is None

    def _uses_distributed(self, whole: Phase) -> bool:
        return not self.distributed.isdisjoint(arrays_of(whole.statements))

    def _reads_spread_data(self, whole: Phase) -> bool:
        inside = whole.statements
        arriving = (flow for flow in self.flows.all if flow.sink in inside and flow.source not in inside)
        return self._uses_distributed(whole) or any(flow.array.rank and flow.source.depth for flow in arriving)


def _direction(loop: Loop, order: isl.UnionMap) -> int | None:
    rises, falls = (not side(order, loop).is_empty() for side in (select_forward, select_backward))
    return None if rises and falls else rises - falls


def _is_box(phase: Phase, axes: Sequence[Loop]) -> bool:
    """Whether a phase fills a box along these axes. A grid over a triangle would leave ranks without work."""
    return len(axes) <= 1 or tree.placement_of(axes, phase.main).range().remove_divs().is_box()


def _pipelines(relay: Phase, loops: Sequence[Loop], order: isl.UnionMap, skews: Sequence[int]) -> Iterator[Phase]:
    taken = set().union(*(counters_of(axis, relay.main, relay.level) for axis in relay.axes))
    signed = (axis.scale_val(sets.val(sign)) for axis, sign in zip(relay.axes, relay.directions, strict=True))
    downstream = reduce(isl.UnionPwAff.add, signed)
    for skew in skews:
        for loop in (loop for loop in loops if not counters_of(loop, relay.main, relay.level) <= taken):
            for strip in (base.add(downstream.scale_val(sets.val(skew))) for base in (loop, loop.neg())):
                if select_backward(order, strip).is_empty():
                    found = replace(relay, strip=strip)
                    yield _orient_downstream(found) if found.is_factorization else found


def _orient_downstream(phase: Phase) -> Phase:
    """Make the axes count as their loops do, so that blocks and the node's tiles start at the same places."""
    axes = (axis.neg() if sign < 0 else axis for axis, sign in zip(phase.axes, phase.directions, strict=True))
    return replace(phase, axes=tuple(axes), directions=tuple(map(abs, phase.directions)))
