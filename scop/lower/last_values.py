"""The values that loop counters and other tracked variables are left with."""

import islpy as isl

from polygen.common import sets
from polygen.scop.c.declarations import Declaration
from polygen.scop.lower.polynomial import Polynomial, in_loops, points_in_loops
from polygen.scop.lower.statements import Found
from polygen.scop.lower.values import Values
from polygen.scop.model.expr import Expr, Invariant, assign, guarded
from polygen.scop.model.types import Scalar


def last_value(variable: Declaration, assignments: list[Found]) -> list[Expr]:
    """Statements that give a variable what its last assignment, in the original order, would have."""
    assert isinstance(variable.type, Scalar)
    depth = max(len(found.loops) for found in assignments)
    times = [_times(found, depth) for found in assignments]
    last = sets.united(time.range() for time in times).lexmax()
    statements: list[Expr] = []
    for found, time in zip(assignments, times, strict=True):
        instance = time.intersect_range(last).domain().coalesce()
        if not instance.is_empty():
            assert isinstance(found.value, Polynomial)
            depths = list(range(len(found.loops)))
            terms = {
                monomial: instance.apply(isl.Map.from_pw_aff(in_loops(value, depths))).dim_max(0).coalesce()
                for monomial, value in found.value.terms.items()
            }
            value = Values.integer(Polynomial(terms), variable.type)
            statements.append(
                guarded(instance.params().coalesce(), assign(Invariant(variable.type, variable.name), value))
            )
    return statements


def _times(found: Found, depth: int) -> isl.Map:
    """From instances to vectors whose lexicographic order is the order of execution."""
    instances = points_in_loops(found.where, list(range(len(found.loops))))
    space = instances.get_space()
    values = [sets.constant(0, space) for _ in range(2 * depth + 1)]
    values[: 2 * len(found.position) : 2] = [sets.constant(position, space) for position in found.position]
    values[1 : 2 * len(found.loops) : 2] = sets.coordinates(space)
    return sets.relation(space, values).intersect_domain(instances)
