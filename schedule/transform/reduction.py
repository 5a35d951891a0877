"""Run a loop in parallel although it carries reductions, by giving each worker a partial result.

    mark Storage          the partial result, which replaces the element
      start it; the subtree; combine it into the element

The targets build that tree with `insert_copies`, and differ in the actions that combine: a GPU folds a block and then
uses atomics, and a mesh collects by RMA or DMA. A CPU builds no such tree for an element, since OpenMP's `reduction`
clause does all of it.
"""

from collections.abc import Sequence

import islpy as isl

from polygen.schedule.ir.marks import Reduction
from polygen.schedule.ir.tree import Loop
from polygen.schedule.planning.problem import Problem
from polygen.schedule.transform.promotion import is_accumulator
from polygen.scop.analysis.dependences import carries, drop_carried, restrict_to_instances
from polygen.scop.analysis.reductions import is_scattered_sum, match_update, other_reads_of
from polygen.scop.model.expr import Access, Array, element
from polygen.scop.model.scop import Statement, arrays_of, domain_of
from polygen.scop.model.types import Scalar, promote_integer, unsigned_of

# The other operators are idempotent, so a partial result may also start from the element's old value.
IDENTITIES = {"+": "0", "^": "0", "*": "1"}


def arrays_carried_by(
    loop: Loop, outer: Sequence[Loop], statements: Sequence[Statement], problem: Problem
) -> list[Array]:
    """The arrays whose dependences keep a loop from being parallel."""
    known, instances = problem.dependences, domain_of(statements)
    pairs = (*known.by_array.items(), *known.commuting.items())
    arrays = arrays_of(statements)
    inside = ((a, drop_carried(outer, restrict_to_instances(part, instances))) for a, part in pairs if a in arrays)
    carried = {array for array, part in inside if carries(loop, part)}
    return [array for array in arrays if array in carried]


def operator_of(statements: Sequence[Statement], array: Array, *, fast_math: bool) -> str | None:
    """The operator with which all the statements that write an array update it."""
    operators = {match_update(s, array, fast_math=fast_math) for s in statements if array in s.writes}
    return operators.pop() if len(operators) == 1 else None


def find_reductions(
    above: Sequence[Loop],
    statements: Sequence[Statement],
    loop: Loop,
    outer: Sequence[Loop],
    problem: Problem,
    *,
    is_innermost: bool = False,
    rows: Sequence[Loop] = (),
    may_scatter: bool = False,
) -> tuple[Reduction, ...]:
    """The reductions that `loop` carries, or none if it carries any other dependence.

    `above` are all the loops around it, and `outer` those that carry dependences. Each reduction has one element, or
    one for each of the `rows` that are unrolled inside the loop. The statements may read other elements of its array
    only if the loop `is_innermost`. If it `may_scatter`, a sum may also be of elements that data picks.
    """
    found = []
    for array in arrays_carried_by(loop, outer, statements, problem):
        if may_scatter and is_scattered_sum(statements, array, fast_math=problem.fast_math):
            found.append(Reduction("+", array))
            continue
        if any(array in statement.scattered for statement in problem.scop.statements):
            return ()
        operator = operator_of(statements, array, fast_math=problem.fast_math)
        if operator is None or not is_accumulator(above, rows, statements, problem.scop, array):
            return ()
        if not is_innermost and not all(other_reads_of(statement, array).is_empty() for statement in statements):
            return ()
        found.append(Reduction(operator, array))
    return tuple(found)


def device_partial_type(reduction: Reduction) -> Scalar:
    """The type of a partial result that generated code combines. It is unsigned where it could overflow."""
    scalar = promote_integer(reduction.array.element)
    return unsigned_of(scalar) if scalar.is_integer and reduction.operator not in ("min", "max") else scalar


def reduced_element(elements: isl.Map, array: Array) -> tuple[isl.Set, Access]:
    """From a map of the outer loops to the element that is reduced: where there is one, and an access to it."""
    return elements.domain(), element(array, [elements.dim_min(k) for k in range(array.rank)])
