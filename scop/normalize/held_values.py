"""Substitute values that a program holds in a temporary across an inner loop.

    a = alpha * A[i][k];
    for (j = 0; j < n; j++)       =>      for (j = 0; j < n; j++)
      C[i][j] += a * B[k][j];               C[i][j] += (alpha * A[i][k]) * B[k][j];

Legal where every use reads what this one assignment stored, and nothing overwrites the value's operands in between.
The nest becomes perfect, and the temporary no longer orders its loops.

The value is now computed in the inner loop. So only a load is substituted into any update, and a little arithmetic only
into a product, which packs its operands. A product's other held values are expanded: see `temporaries.py`.
"""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

import islpy as isl

from polygen.common import sets
from polygen.common.context import OverBudget, budget
from polygen.scop.analysis.dependences import FLOW_BUDGET
from polygen.scop.analysis.products import find_products, find_updates, shared_depth
from polygen.scop.model.effects import MemoryEffect
from polygen.scop.model.expr import (
    Access,
    Array,
    Call,
    Expr,
    Op,
    assign,
    children,
    is_op,
    pull_back,
    structural_key,
    walk,
)
from polygen.scop.model.scop import Scop, Statement
from polygen.scop.normalize.editing import (
    change_accesses,
    loops_of,
    outer_iteration,
    record_absorbed,
    replace_statements,
    statements_across,
)
from polygen.scop.normalize.temporaries import DefUseWeb, find_webs, last_writes_of

_SUBSTITUTED = "its values are computed where they are used"
_MOST_OPERATIONS = 4  # in a value that goes back into an inner loop


def substitute_held_values(scop: Scop) -> Scop:
    """Later assignments go first, so that a value which only feeds another held one follows it."""
    shared = _find_shared_arrays(scop)
    for name in reversed([statement.name for statement in scop.statements]):
        setter = scop.by_name[name]
        if not shared.isdisjoint(setter.writes) and _held_in(setter) and _is_used_by_update(scop, setter):
            with suppress(OverBudget), budget(FLOW_BUDGET):
                scop = _substitute(_read_from_copy(scop, setter), name) or scop
            shared = _find_shared_arrays(scop)
    return scop


def _find_shared_arrays(scop: Scop) -> set[Array]:
    """The arrays that the bodies of several loops have."""
    uses = {(array, statement.position[:-1]) for statement in scop.statements for array in statement.arrays}
    return {array for array, bodies in Counter(array for array, _ in uses).items() if bodies > 1}


def _held_in(statement: Statement) -> Array | None:
    """The temporary that a statement assigns, if it does nothing else."""
    stores = [effect.access for effect in statement.effects if effect.is_write]
    if not is_op(statement.body, "=") or len(stores) != 1 or children(statement.body)[0] is not stores[0]:
        return None
    array = stores[0].array
    return None if (array.rank and array.is_live_out) or array in statement.reads or not statement.depth else array


def _is_used_by_update(scop: Scop, setter: Statement) -> bool:
    array = _held_in(setter)
    readers = (s for s in scop.statements if array in s.reads and array not in s.writes)
    inner = {s.position[:-1] for s in readers if s.position > setter.position and s.depth > shared_depth(s, setter)}
    return any(any(find_updates(scop, s)) for s in scop.statements if s.position[:-1] in inner)


def _read_from_copy(scop: Scop, setter: Statement) -> Scop:
    """Turn `f = x / y; L[i][k] = f;` into `L[i][k] = x / y; f = L[i][k];`, which holds only a load."""
    copy = scop.statements[scop.statements.index(setter) + 1]
    held, value = children(setter.body)
    if copy.position[:-1] != setter.position[:-1] or not is_op(copy.body, "=") or children(held):
        return scop
    element, source = children(copy.body)
    if not isinstance(element, Access) or not isinstance(source, Access) or source.array not in setter.writes:
        return scop
    is_plain = element.indices and element.is_affine and element.type == held.type
    if not is_plain or not copy.domain.reset_tuple_id().is_equal(setter.domain.reset_tuple_id()):
        return scop
    store = replace(copy, body=assign(element, value), position=setter.position)
    load = replace(setter, body=assign(held, element), position=copy.position)
    return replace_statements(scop, {setter: [store], copy: [load]})


def _substitute(scop: Scop, name: str) -> Scop | None:
    setter = scop.by_name[name]
    held, value = children(setter.body)
    assert isinstance(held, Access)
    value = value if value.type == held.type else Op(held.type, "cast", (value,))
    operations = _count_operations(value)
    if operations > _MOST_OPERATIONS or (operations and scop.surroundings.observers.reads_flags):
        return None
    web = next((web for web in find_webs(scop, [held.array]) if setter in web.statements and web.depth), None)
    users = [statement for statement in web.statements if statement is not setter] if web else []
    if not web or not users or any(held.array in user.writes for user in users) or _is_overwritten(scop, web, setter):
        return None
    inner = [user for user in users if user.depth > web.depth]
    if (operations or held.indices) and not all(find_products(scop, user) for user in inner):
        return None
    changes: dict[Statement, list[Statement]] = {setter: []}
    for user in users:
        if (changed := _substitute_in(user, web, setter, value)) is None:
            return None
        changes[user] = [changed]
    if held.array.is_live_out:
        last = sets.sets_in(last_writes_of(scop, held.array).domain().intersect(setter.domain))
        changes[setter] = [replace(setter, domain=part.coalesce()) for part in last if not part.is_empty()]
    return _absorb_empty_loops(replace_statements(scop, changes), setter, web.depth)


def _absorb_empty_loops(scop: Scop, setter: Statement, depth: int) -> Scop:
    """Record the loops that only filled a temporary, inside the `depth` loops that its users share."""
    for level in reversed(range(depth, setter.depth)):
        if (loop := setter.position[: level + 1]) not in loops_of(scop.statements):
            scop = record_absorbed(scop, loop, setter.loops[level], loop[:-1], _SUBSTITUTED)
            scop = replace(scop, loop_tokens={at: token for at, token in scop.loop_tokens.items() if at != loop})
    return scop


def _count_operations(value: Expr) -> float:
    """The additions and multiplications in a value. Infinite if it has anything dearer."""
    nodes = list(walk(value))
    operators = [node.op for node in nodes if isinstance(node, Op) and node.op != "cast"]
    is_dear = any(isinstance(node, Call) or (isinstance(node, Access) and not node.is_affine) for node in nodes)
    return float("inf") if is_dear or not set(operators) <= {"+", "-", "*"} else len(operators)


def _is_overwritten(scop: Scop, web: DefUseWeb, setter: Statement) -> bool:
    """Whether an operand of the held value may change between the assignment and the last use."""
    iteration = outer_iteration(setter, web.depth).reverse()
    for other in statements_across(scop, web.statements, web.depth):
        for array in other.writes.keys() & setter.reads.keys():
            operands = outer_iteration(other, web.depth).apply_range(iteration).apply_range(setter.reads[array])
            if not operands.is_disjoint(other.writes[array]):
                return True
    return False


def _substitute_in(user: Statement, web: DefUseWeb, setter: Statement, value: Expr) -> Statement | None:
    """The user with the value in place of each read. None if it has one in a subscript, or of no certain source."""
    subscripts = (node for effect in user.effects for index in effect.access.indices for node in walk(index))
    if any(isinstance(node, Access) and node.array is web.array for node in subscripts):
        return None
    values: dict[str, Expr] = {}
    for access in (effect.access for effect in user.effects if effect.access.array is web.array):
        if (source := _source_of(access, user, web, setter)) is None:
            return None
        values[structural_key(access)] = pull_back(value, source)
    return change_accesses(user, lambda access: values[structural_key(access)] if access.array is web.array else access)


def _source_of(read: Access, user: Statement, web: DefUseWeb, setter: Statement) -> isl.MultiPwAff | None:
    """The setter's counters at the instance whose value a read gets, as an affine function of the user's."""
    space = sets.set_space(user.depth)
    elements = MemoryEffect(read, False, user.domain.reset_tuple_id(), True).relation(user.name)
    together = outer_iteration(user, web.depth).apply_range(outer_iteration(setter, web.depth).reverse())
    source = elements.apply_range(setter.writes[web.array].reverse()).intersect(together)
    if source.is_empty() or not source.is_single_valued() or not elements.domain().is_subset(source.domain()):
        return None
    counters = sets.coordinates(space)[: web.depth]
    source = source.reset_tuple_id(sets.IN).reset_tuple_id(sets.OUT)
    for level in range(web.depth, setter.depth):
        if (aff := sets.only_piece(source.dim_min(level).coalesce())) is None:
            return None
        counters.append(isl.PwAff.from_aff(aff))
    return sets.tuple_of(space, counters, sets.set_space(setter.depth))
