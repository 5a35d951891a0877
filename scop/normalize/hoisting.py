"""Take out of all loops the constants that an iteration sets, as an inlined function does with its parameters.

    for (k ...) {                          third = 1.0 / 3;
      double third = 1.0 / 3;       =>     for (k ...)
      for (i ...) ...                        for (i ...) ...

Set anew in each iteration, they would tie the loops inside to that iteration, and rule out tiles across several.
"""

from dataclasses import replace

import islpy as isl

from polygen.scop.model.expr import STORES, Access, Array, Expr, Invariant, Literal, Op, children, is_op, walk
from polygen.scop.model.scop import Scop, Statement
from polygen.scop.normalize.editing import replace_arrays


def hoist_constants(scop: Scop) -> Scop:
    """Only those that inner loops use. Any other becomes a variable of its statement."""
    setters: dict[Array, Statement] = {}
    for statement in (s for s in scop.statements if s.depth and is_op(s.body, "=") and not s.omp.is_threaded):
        target, value = children(statement.body)
        if not isinstance(target, Access) or target.indices or not target.array.is_temporary:
            continue
        users = [user for user in scop.statements if target.array in user.arrays]
        is_only_store = sum(target.array in user.writes for user in users) == 1
        is_local = len(users) > 1 and all(user.depth <= statement.depth for user in users)
        if is_only_store and not is_local and all(_is_constant(node, setters) for node in walk(value)):
            setters[target.array] = statement
    if not setters:
        return scop
    outside = (
        Statement(isl.Set.from_params(s.domain.params()).set_tuple_name(s.name), s.body, (), (place,), s.span)
        for place, s in enumerate(setters.values(), -len(setters))
    )
    statements = [*outside, *(s for s in scop.statements if s not in setters.values())]
    shared = {array: replace(array, private_depth=0) for array in setters}
    return replace(scop, statements=tuple(replace_arrays(statement, shared) for statement in statements))


def _is_constant(node: Expr, hoisted: dict[Array, Statement]) -> bool:
    if isinstance(node, Op):
        return node.op not in STORES
    return isinstance(node, Literal | Invariant) or (isinstance(node, Access) and node.array in hoisted)
