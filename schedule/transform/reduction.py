"""Run a loop in parallel although it carries reductions, each into a private copy of one element."""

from collections.abc import Sequence

from polygen.schedule.marks import Reduction
from polygen.schedule.problem import Problem
from polygen.schedule.transform.promotion import footprint, is_safe_to_copy, keep_in_scalar
from polygen.schedule.tree import Loop, Node
from polygen.scop.analysis.dependences import among, carries, left_by
from polygen.scop.analysis.reductions import reduction_operator
from polygen.scop.model.scop import Statement, arrays_of, domain_of
from polygen.scop.model.types import INT, unsigned_of


def reductions_within(
    above: Sequence[Loop], statements: Sequence[Statement], loop: Loop, outer: Sequence[Loop], problem: Problem
) -> tuple[Reduction, ...]:
    """The reductions that `loop` carries, or none if it carries anything else too.

    `above` are all the loops around it, and `outer` those of them that do not count tiles.
    """
    found = []
    for array in arrays_of(statements):
        relation = problem.dependences.by_array.get(array)
        if relation is None or not carries(loop, left_by(outer, among(relation, domain_of(statements)))):
            continue
        users = [statement for statement in statements if array in statement.arrays]
        (operator, *others) = {reduction_operator(user, array, fast_math=problem.fast_math) for user in users}
        if operator is None or others or not footprint(above, users, array).is_single_valued():
            return ()
        if not is_safe_to_copy(users, problem.scop.statements, array):
            return ()
        found.append(Reduction(operator, array))
    return tuple(found)


def privatize_reductions(node: Node, statements: Sequence[Statement], reductions: Sequence[Reduction]) -> Node:
    """Move each element into a variable, which is what a `reduction` clause takes. Returns the subtree."""
    for operator, array in reductions:
        scalar = array.element
        # A partial sum may overflow where the whole does not.
        wraps = scalar.kind == "signed" and scalar.rank >= INT.rank and operator in ("+", "*")
        node = keep_in_scalar(node, statements, array, unsigned_of(scalar) if wraps else scalar)
    return node
