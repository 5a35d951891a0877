"""Builds a rank's share of one step as a separate nest, which the node's target compiles like any other.

S[t, i, j] : 0 < i < n - 1     =>     S[i, j] : first <= i < first + count, with t, first and count as parameters
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import islpy as isl

from polygen.common import sets
from polygen.schedule.ir import tree
from polygen.schedule.ir.tree import Loop
from polygen.schedule.mpi.model import Phase, ValueRange, counter_name
from polygen.schedule.mpi.spread import SpreadPlan
from polygen.schedule.mpi.strips import restrict_to_range
from polygen.schedule.planning.thresholds import known_sizes
from polygen.scop.model.checks import EntryChecks, Parameter
from polygen.scop.model.expr import Access, Array, Expr, pull_back, rewrite
from polygen.scop.model.scop import OmpClauses, Scop, Statement, arrays_of

_SOME_ITERATION = 64  # of a serial loop, for cost models: the first often has no work, or all of it


class ShareWindow(NamedTuple):
    """The range of one loop that a share runs. The caller keeps it within `ends` and not empty."""

    loop: Loop
    ends: ValueRange
    first: str  # parameters
    length: str
    unit: int  # both count in so many iterations; above 1, the window may reach beyond `ends`

    @property
    def start(self) -> isl.PwAff:
        return sets.scale(sets.parameter(self.first), self.unit)

    @property
    def end(self) -> isl.PwAff:
        return sets.shift(self.start.add(sets.scale(sets.parameter(self.length), self.unit)), -1)


class RankShare:
    """The instances that one rank runs in one step. `stand_ins` replace the arrays that the caller stores."""

    def __init__(self, phase: Phase, plan: SpreadPlan, stand_ins: Mapping[Array, Array], unit: int) -> None:
        self._phase = phase
        self._arrays = {a: _array_in_share(phase, stand_ins.get(a, a), a, plan) for a in arrays_of(phase.statements)}
        self.windows: list[ShareWindow] = []  # for the axes, then for the strip
        # By the name of each new parameter.
        self.estimates: dict[str, int | None] = {counter_name(level): _SOME_ITERATION for level in range(phase.level)}
        # Upper bounds stay out of the context: they would keep cost models from trying a large share.
        self._context = self._known = plan.scop.context.intersect(sets.hull(phase.runs))
        for k, loop in enumerate([*phase.axes, *([phase.strip] if phase.strip else [])]):
            window = ShareWindow(loop, ValueRange.of(phase.values([loop])), f"first{k}", f"count{k}", unit)
            self.windows.append(window)
            low = sets.shift(window.start, unit - 1).ge_set(window.ends.first)
            high = sets.shift(window.end, 1 - unit).le_set(window.ends.last)
            low, high = (sets.hull(bound.intersect(self._known)) for bound in (low, high))
            self._context = self._context.intersect(low).intersect(sets.parameter(window.length).pos_set())
            self._known = self._known.intersect(self._context).intersect(high)
            first, last = (_estimate(end, plan.scop) for end in window.ends)
            self.estimates[window.first] = (first or 0) // unit
            self.estimates[window.length] = None if first is None or last is None else (last - first) // unit + 1

    def nest(self, whole: Scop, parameters: Sequence[Parameter]) -> Scop:
        """Return the share as a nest. It has no entry tests, since the caller has made those of the `whole` nest."""
        statements = tuple(s for s in map(self._restrict, self._phase.statements) if not s.domain.is_empty())
        reaches = {array: extents for array, extents in whole.reaches.items() if array in arrays_of(statements)}
        span, checks = statements[0].span or whole.span, EntryChecks(sets.ALWAYS)
        return Scop(statements, (*parameters,), self._context, checks, (), whole.surroundings, span, reaches)

    def _restrict(self, statement: Statement) -> Statement:
        domain, level, coordinates = statement.domain, self._phase.level, self._coordinates(statement)
        for window in self.windows:
            domain = restrict_to_range(domain, tree.loop_for(window.loop, statement), window.start, window.end)
        domain = domain.reset_tuple_id().preimage_multi_pw_aff(coordinates)
        domain = domain.gist_params(self._known).coalesce().set_tuple_name(statement.name)

        def redirect(node: Expr) -> Expr:
            return replace(node, array=self._arrays[node.array]) if isinstance(node, Access) else node

        body = rewrite(pull_back(statement.body, coordinates), redirect)
        # What every rank repeats has to come out the same on each, so there a sum keeps its order.
        marking = OmpClauses(reductions=statement.omp.reductions if self._phase.axes else frozenset())
        return Statement(domain, body, statement.loops[level:], statement.position[level:], statement.span, marking)

    def _coordinates(self, statement: Statement) -> isl.MultiPwAff:
        """Return a statement's counters as functions of its inner loops, with the serial ones as parameters.

        Where the node will tile, a window's loop counts from 0 if it can, so that the tiles start where a block does.
        """
        phase, level, space = self._phase, self._phase.level, sets.set_space(statement.depth - self._phase.level)
        counters = [*(sets.parameter(counter_name(outer), space) for outer in range(level)), *sets.coordinates(space)]
        for window in self.windows if phase.is_parallel and phase.main.depth - level > len(phase.axes) else ():
            depth = _free_counter(window.loop, statement, level)
            if depth is not None and all(_free_counter(window.loop, s, level) is not None for s in phase.statements):
                counters[depth] = counters[depth].add(sets.on_space(window.start, space))
        return sets.tuple_of(space, counters, sets.set_space(statement.depth))


def _free_counter(loop: Loop, statement: Statement, level: int) -> int | None:
    """Return the depth of the counter that a loop equals, unless some bound ties that counter to another."""
    value, counters = tree.loop_for(loop, statement), sets.coordinates(sets.set_space(statement.depth))
    depth = next((k for k in range(level, statement.depth) if sets.as_int(value.sub(counters[k])) == 0), None)
    if depth is None:
        return None
    alone, rest = statement.domain, statement.domain.eliminate(sets.SET, depth, 1)
    alone = alone.eliminate(sets.SET, 0, depth).eliminate(sets.SET, depth + 1, statement.depth - depth - 1)
    return depth if alone.intersect(rest).is_subset(statement.domain) else None


def _array_in_share(phase: Phase, stored: Array, array: Array, plan: SpreadPlan) -> Array:
    if stored.is_temporary:
        return replace(stored, private_depth=max(0, stored.private_depth - phase.level))
    return stored if stored.is_live_out or plan.flows.stay_in(array, phase) else replace(stored, is_live_out=True)


def _estimate(value: isl.PwAff, scop: Scop) -> int | None:
    value = value.intersect_params(known_sizes(scop))
    least, most = sets.maximum_of(value.neg()).neg(), sets.maximum_of(value)
    return int(least.to_python()) if least.is_int() and least.eq(most) else None
