"""Estimate at a nest's entry how long a loop with bounds from data runs: from its first, middle and last run.

The estimate is a parameter, on which only costs depend.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import islpy as isl

from polygen.common import sets
from polygen.scop.lower.integers.polynomial import counters_in, drop_counters, inner_counters_in, unbind_set
from polygen.scop.lower.memory.arrays import ArrayTable
from polygen.scop.lower.memory.references import RawAccess
from polygen.scop.lower.state import LoweringState
from polygen.scop.model.checks import Parameter, Sweep
from polygen.scop.model.expr import Call, Condition, Expr, Literal, Local, Op, affine_parts, is_op, pull_back, walk
from polygen.scop.model.types import INT, LONG, SIZE, may_alias

USUAL_TRIPS = 8  # of a loop that nothing is known of
_EARLY_SHARE = 64  # a loop that may end early makes the usual trips, and one in so many of the others


class _Length(Op):
    """The length of a sweep, as a parameter's value until it is sampled."""

    where: isl.Set = sets.ALWAYS
    is_exact: bool = True


def estimate_trips(state: LoweringState, sweep: Sweep, *, is_exact: bool) -> isl.PwAff | None:
    """A parameter for the mean length of a sweep. None unless its bounds can be evaluated before any test."""
    for part in (*walk(sweep.low), *walk(sweep.end)):
        is_load = isinstance(part, RawAccess) and not (
            part.is_affine and (not part.pointer or part.pointer.is_invariant)
        )
        if is_load or isinstance(part, Call | Condition | Local) or is_op(part, "/", "%") or not part.type.is_integer:
            return None
    if state.sweeps or inner_counters_in(state.reached):
        return None
    length = _Length(INT, "length", (sweep.low, sweep.end), where=state.reached, is_exact=is_exact)
    return state.parameters.add(length, f"{sweep.counter.label}_trips", drop_counters(state.reached))


def resolve_parameter(
    state: LoweringState, arrays: ArrayTable, parameter: Parameter, controls: set[RawAccess]
) -> Parameter:
    """Give a parameter its final value. `controls` are the references that the nest's bounds may depend on."""
    length = arrays.resolve(parameter.value, None)
    if not isinstance(length, _Length):
        return replace(parameter, value=length)
    stored = [storage.array.element for storage in arrays.all if storage.is_written and not storage.array.is_temporary]
    if state.may_change_control and any(may_alias(a, control.type) for a in stored for control in controls):
        return replace(parameter, value=Literal(INT, str(USUAL_TRIPS)), is_sampled=True)  # the last run may not exist
    depths = counters_in(length.where, *affine_parts(length)) or [0]
    points = unbind_set(length.where, depths) if counters_in(length.where) else sets.box(sets.set_space(1), [(0, 0)])
    low, end = (Op(SIZE, "cast", (value,)) for value in arrays.resolve(length, depths).operands)
    samples = [pull_back(Op(SIZE, "-", (end, low)), point) for point in _sample(points)]
    mean = _divide(reduce(lambda a, b: Op(SIZE, "+", (a, b)), samples), len(samples))
    if not length.is_exact:
        mean = Op(SIZE, "+", (_divide(mean, _EARLY_SHARE), Literal(INT, str(USUAL_TRIPS // 2))))
    when = drop_counters(length.where).intersect(state.checks.holds).coalesce()
    return replace(parameter, value=Op(INT, "cast", (mean,)), when=when, is_sampled=True)


def _divide(value: Expr, divisor: int) -> Expr:
    signed = Op(LONG, "cast", (value,))
    return Op(LONG, "/", (signed, Literal(INT, str(divisor))))


def _sample(points: isl.Set) -> Iterator[isl.MultiPwAff]:
    first = sets.coordinate(space := points.get_space(), 0)
    middle = sets.on_space(sets.floor_div(points.dim_min(0).add(points.dim_max(0)), 2), space)
    for point in (points.lexmin(), points.intersect(first.ge_set(middle)).lexmin(), points.lexmax()):
        yield isl.MultiPwAff.from_pw_multi_aff(point.lexmin_pw_multi_aff())
