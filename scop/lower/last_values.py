"""Compute the values that loop counters and other tracked variables have after a nest."""

from collections.abc import Iterator

import islpy as isl

from polygen.common import sets
from polygen.common.diagnostics import Unsupported
from polygen.scop.c.declarations import Declaration
from polygen.scop.lower.expressions import ExpressionLowerer
from polygen.scop.lower.integers.polynomial import Polynomial, unbind_set
from polygen.scop.lower.rewriting.nodes import PointerUpdate
from polygen.scop.lower.state import LoweringState
from polygen.scop.lower.statements import RawStatement
from polygen.scop.model.expr import Expr, Invariant, Op, assign, if_then
from polygen.scop.model.types import LONG, POINTER, Scalar


def build_epilogue(state: LoweringState, exprs: ExpressionLowerer, walked: list[RawStatement]) -> Iterator[Expr]:
    """The statements that give tracked variables their last values, where later code needs those."""
    for variable in dict.fromkeys(found.variable for found in walked):
        if variable and not state.usage.is_local(variable):
            assignments = [found for found in walked if found.variable is variable]
            exprs.watch(assignments[0].node, variable, is_write=True)
            if state.usage.is_live_out(variable) or variable in state.read_at_entry:
                if unsure := next((found for found in assignments if found.is_speculative), None):
                    why = "is used after the loops, and data decides its last value"
                    raise exprs.affine.untrack(unsure.node, variable, why)
                yield from _assign_last_value(variable, assignments)
    for update in state.rewriter.updates:
        yield from _update_pointers(state, update)


def _update_pointers(state: LoweringState, update: PointerUpdate) -> Iterator[Expr]:
    count = state.values.get(update.counter) if state.is_tracked(update.counter) else None
    if count is None or (update.period and not count.is_affine):
        message = "data decides how far these loops move a pointer from outside them"
        span = state.syntax.unit.tokens.span(update.counter.position)
        raise Unsupported(message, span, "pointer", "count with an integer, and subscript the pointer")
    if not update.period:
        yield Op(POINTER, "+=", (Invariant(POINTER, update.text), count.to_expression(LONG)))
    earlier = sets.shift(count.terms[()], -1)
    for turn in range(update.period):
        is_due = earlier.nonneg_set() & earlier.mod_val(sets.val(update.period)).ge_set(sets.constant(turn))
        yield if_then(is_due.coalesce(), Invariant(POINTER, update.text))


def _assign_last_value(variable: Declaration, assignments: list[RawStatement]) -> Iterator[Expr]:
    """Statements that give a variable the value of its last assignment in the original order."""
    assert isinstance(variable.type, Scalar)
    depth = max(len(assignment.loops) for assignment in assignments)
    times = [_times_of(assignment, depth) for assignment in assignments]
    last = sets.unite(time.range() for time in times).lexmax()
    for assignment, time in zip(assignments, times, strict=True):
        instance = time.intersect_range(last).domain().coalesce()
        if not instance.is_empty():
            assert isinstance(assignment.value, Polynomial)
            ranges = assignment.value.ranges_on(instance, list(range(len(assignment.loops))))
            terms = {monomial: values.dim_max(0).coalesce() for monomial, values in ranges.items()}
            store = assign(Invariant(variable.type, variable.name), Polynomial(terms).to_expression(variable.type))
            yield if_then(instance.params().coalesce(), store)


def _times_of(assignment: RawStatement, depth: int) -> isl.Map:
    """A map from an assignment's instances to vectors whose lexicographic order is the order of execution."""
    instances = unbind_set(assignment.where, list(range(len(assignment.loops))))
    space = instances.get_space()
    values = [sets.constant(0, space) for _ in range(2 * depth + 1)]
    values[: 2 * len(assignment.position) : 2] = [sets.constant(position, space) for position in assignment.position]
    values[1 : 2 * len(assignment.loops) : 2] = sets.coordinates(space)
    return sets.relation(space, values).intersect_domain(instances)
