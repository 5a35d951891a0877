"""Estimate at a nest's entry what only data can tell, from the first, the middle and the last iteration.

That is how long a loop with bounds from data runs, and how far scattered stores spread. Each estimate is a parameter,
on which only costs depend.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import islpy as isl

from polygen.common import sets
from polygen.scop.lower.integers.polynomial import counters_in, drop_counters, inner_counters_in, unbind_set
from polygen.scop.lower.memory.references import RawAccess
from polygen.scop.lower.state import LoweringState
from polygen.scop.model.checks import Parameter, Sweep
from polygen.scop.model.expr import (
    USUAL_TRIPS,
    Call,
    Condition,
    Expr,
    Index,
    Invariant,
    Literal,
    Local,
    Op,
    children,
    is_op,
    pull_back,
    walk,
)
from polygen.scop.model.types import INT, LONG, SIZE

_EARLY_SHARE = 64  # a loop that may end early is taken to make some trips, and one in so many of the others


class Sampled(Op):
    """A parameter's value until it is sampled: the mean of its operand at `where`, times `factor`, plus `least`."""

    where: isl.Set = sets.ALWAYS
    factor: float = 1
    least: int = 0


def estimate_trips(state: LoweringState, sweep: Sweep, *, is_exact: bool) -> str:
    """A parameter for the mean length of a sweep. Empty unless its bounds can be evaluated before any test."""
    length = Op(SIZE, "-", tuple(Op(SIZE, "cast", (value,)) for value in (sweep.end, sweep.low)))
    scale = (1, 0) if is_exact else (1 / _EARLY_SHARE, USUAL_TRIPS // 2)
    sampled = Sampled(INT, f"trips{is_exact}", (length,), 0, state.reached, *scale)
    return "" if state.sweeps else _add_sample(state, sampled, f"{sweep.counter.label}_trips")


def estimate_spread(state: LoweringState, store: RawAccess) -> str:
    """A parameter for the number of elements among which data picks, in an array with one subscript."""
    (index, *others) = store.replayed or (None,)
    if others or not isinstance(index, Expr) or store.is_speculative:
        return ""
    sampled = Sampled(INT, "spread", (Op(SIZE, "cast", (index,)),), 0, store.where, 2)
    return _add_sample(state, sampled, f"{store.lvalue.root.name}_spread")


def _add_sample(state: LoweringState, sampled: Sampled, label: str) -> str:
    if inner_counters_in(sampled.where) or not all(map(_is_safe, walk(sampled))):
        return ""
    return sets.parameters_in(state.parameters.add(sampled, label, drop_counters(sampled.where)))[0]


def _is_safe(part: Expr) -> bool:
    """Whether a part of a value is harmless even if the nest would overwrite what it reads."""
    if isinstance(part, RawAccess):
        return part.is_affine and (part.pointer is None or part.pointer.is_invariant)
    if is_op(part, "/", "%") and part.type.is_integer:
        return isinstance(children(part)[1], Literal | Index | Invariant)
    return not isinstance(part, Call | Condition | Local)


def sample_parameter(parameter: Parameter, sampled: Sampled, value: Expr, holds: isl.Set | None) -> Parameter:
    """Give a parameter its final form, from its `value` in the coordinates of all the counters of `where`.

    The model's iterations are the original's where its test `holds`. None says that they may not be.
    """
    if holds is None or not (depths := counters_in(sampled.where)):
        return replace(parameter, value=Literal(INT, str(USUAL_TRIPS)), is_sampled=True)
    samples = [pull_back(value, point) for point in _pick_points(unbind_set(sampled.where, depths))]
    total = Op(LONG, "cast", (reduce(lambda a, b: Op(SIZE, "+", (a, b)), samples),))
    mean = Op(LONG, "/", (total, Literal(INT, str(max(1, int(len(samples) / sampled.factor))))))
    estimate = Op(LONG, "+", (mean, Literal(INT, str(sampled.least)))) if sampled.least else mean
    when = drop_counters(sampled.where).intersect(holds).coalesce()
    return replace(parameter, value=Op(INT, "cast", (estimate,)), when=when, is_sampled=True)


def _pick_points(points: isl.Set) -> Iterator[isl.MultiPwAff]:
    first = sets.coordinate(space := points.get_space(), 0)
    middle = sets.on_space(sets.floor_div(points.dim_min(0).add(points.dim_max(0)), 2), space)
    for point in (points, points.intersect(first.ge_set(middle)), points.lexmax()):
        yield isl.MultiPwAff.from_pw_multi_aff(point.lexmin_pw_multi_aff())
