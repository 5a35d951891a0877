"""Replace a scalar accumulator by the array element that finally receives its value.

    w = b[i];                            x[i] = b[i];
    for (j = 0; j < i; j++)       =>     for (j = 0; j < i; j++)
      w -= L[i][j] * x[j];                 x[i] -= L[i][j] * x[j];
    x[i] = w / L[i][i];                  x[i] = x[i] / L[i][i];

Legal where the element is certain to be stored after the scalar's last use, and nothing touches it before. Where the
sum reads earlier results, no loop is parallel. Folded, the nest can be tiled, at no cost in memory.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import groupby

import islpy as isl

from polygen.common import sets
from polygen.scop.model.effects import MemoryEffect
from polygen.scop.model.expr import Access, Array, Expr, children, is_op, pull_back, structural_key
from polygen.scop.model.scop import Scop, Statement
from polygen.scop.normalize.editing import has_nested_store, outer_iteration, statements_across
from polygen.scop.normalize.temporaries import DefUseWeb, find_webs, last_writes_of, redirect_accesses


def fold_scalars(scop: Scop, destinations: Callable[[DefUseWeb], list[Access]] = DefUseWeb.fed_back) -> Scop:
    """Fold each scalar into the first of its `destinations` that is vacant."""
    scalars = [array for array in scop.arrays if not array.rank and any(array in s.writes for s in scop.statements)]
    statements, changed = dict(scop.by_name), set[Statement]()
    for web in find_webs(scop, scalars):
        between = statements_across(scop, web.statements, web.depth)
        target = next((target for target in destinations(web) if _is_vacant(web, between, target)), None)
        if target is None or not changed.isdisjoint(between):
            continue
        changed.update(between)
        last = {web.array: last_writes_of(scop, web.array)} if web.array.is_live_out else {}
        for statement in web.statements:
            space = sets.set_space(statement.depth)
            outer = sets.tuple_of(space, sets.coordinates(space)[: web.depth], sets.set_space(web.depth))
            redirect = partial(_fold_access, web.array, pull_back(target, outer))
            statements[statement.name] = redirect_accesses(statement, redirect, last)
    kept = [s for s in statements.values() if s in scop.statements or not _is_self_assignment(s)]
    return replace(scop, statements=tuple(kept)) if changed and kept else scop


def _is_vacant(web: DefUseWeb, between: list[Statement], target: Access) -> bool:
    """Whether an element is untouched from the scalar's first store on, until it is stored after the last use.

    This follows the body's effects in order, for all iterations of the web's loops at once.
    """
    if target.type != web.array.element or any(has_nested_store(member.body) for member in web.statements):
        return False
    everywhere = isl.Set.universe(sets.set_space(web.depth))
    element = MemoryEffect(target, True, everywhere, True).relation("").reset_tuple_id(sets.IN)
    live = stored = isl.Set.empty(everywhere.get_space())
    for _, group in groupby(between, lambda statement: statement.position[web.depth]):
        effects = [(s, e) for s in group for e in s.effects if e.access.array in (web.array, target.array)]
        # In an inner loop, any effect may come after any other.
        early = [(s, e) for s, e in effects if s.depth > web.depth and e.access.array is web.array]
        # The branches of an `if` on data are listed in turn, though neither follows the other. So the final store must
        # come in a later statement than the scalar's first, and an exposed read in a later one than that.
        live_earlier, stored_earlier = live, stored
        for statement, effect in [*early, *effects]:
            iteration, touched = outer_iteration(statement, web.depth), effect.relation(statement.name)
            if effect.access.array is target.array:
                hit = touched.intersect(iteration.apply_range(element)).domain().apply(iteration)
                hit = hit.intersect(live).subtract(stored_earlier if effect.is_exposed else stored)
                # A scalar's last value is saved after the statement that sets it, so that must leave it in place.
                is_saved = web.array.is_live_out and web.array in statement.writes
                is_final = effect.is_write and effect.is_must and statement.depth == web.depth and not is_saved
                if not (hit.is_subset(live_earlier) if is_final else hit.is_empty()):
                    return False
                stored = stored.union(hit)
            elif statement in web.statements:
                used = touched.domain().apply(iteration)
                if not used.is_disjoint(stored):
                    return False
                live = live.union(used).coalesce()
    return live.is_subset(stored)


def _fold_access(scalar: Array, destination: Expr, access: Access) -> Expr:
    return destination if access.array is scalar else access


def _is_self_assignment(statement: Statement) -> bool:
    is_plain = is_op(statement.body, "=") and not has_nested_store(statement.body)
    return is_plain and len(set(map(structural_key, children(statement.body)))) == 1
