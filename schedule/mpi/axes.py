"""Finds axes: affine functions along which statements can be partitioned over ranks, or cut into strips.

An axis is a subscript where possible. Then an element is written by one rank, and phases line up in the data.
"""

from collections.abc import Iterator, Sequence
from functools import reduce

import islpy as isl

from polygen.common import sets
from polygen.schedule.ir import tree
from polygen.schedule.ir.tree import Loop
from polygen.scop.model.expr import Access
from polygen.scop.model.scop import Statement

_FEW = 4  # iterations, which would leave most ranks idle


def axes_of(statements: Sequence[Statement], level: int) -> list[Loop]:
    """Return the candidate axes, in the order of the data's dimensions. Each varies inside the `level` outer loops."""
    main = max(statements, key=lambda statement: statement.depth)
    stores = [main_store(statement) for statement in statements]
    rank = min(len(store.indices) if store else 0 for store in stores)
    found = [(k, axis) for k in range(rank) if (axis := axis_of_subscripts(statements, [k] * len(statements)))]
    found += [_axis_of_loop(statements, main, depth) for depth in range(level, min(s.depth for s in statements))]
    axes: list[Loop] = []
    for _, axis in sorted(found, key=lambda pair: pair[0]):
        if counters_of(axis, main, level) and not any(_is_same(axis, other, statements) for other in axes):
            axes.append(axis)
    return axes


def axis_of_subscripts(statements: Sequence[Statement], dimensions: Sequence[int]) -> Loop | None:
    """Return the axis made of one subscript of each statement's store. None unless all are plain affine."""
    stores = zip(statements, map(main_store, statements), dimensions, strict=True)
    values = [subscript(store, dimension, statement) if store else None for statement, store, dimension in stores]
    return _join(statements, [value for value in values if value]) if all(values) else None


def innermost_loops(statements: Sequence[Statement], level: int) -> Iterator[Loop]:
    if all(statement.depth > level for statement in statements):
        yield _join(statements, [_counter(statement, statement.depth - 1) for statement in statements])


def select_independent(axes: Sequence[Loop], main: Statement, level: int) -> list[Loop]:
    """Keep the axes that each involve a further loop. Short ones count only if there are no others."""
    kept: list[Loop] = []
    seen: set[int] = set()
    long = [axis for axis in axes if sets.length_of(tree.placement_of([axis], main).range(), 0) > _FEW]
    for axis in long or axes:
        if not counters_of(axis, main, level) <= seen:
            kept.append(axis)
            seen |= counters_of(axis, main, level)
    return kept


def counters_of(axis: Loop, statement: Statement, level: int) -> set[int]:
    return {depth for depth in tree.levels_in(tree.loop_for(axis, statement)) if depth >= level}


def main_store(statement: Statement) -> Access | None:
    stores = [effect.access for effect in statement.effects if effect.is_write and effect.access.indices]
    return max(stores, key=lambda store: len(store.indices), default=None)


def dimensions_along(axes: Sequence[Loop], access: Access, statement: Statement) -> tuple[int, ...] | None:
    """Return the dimension of an access that follows each of the axes, if all have one, in order."""
    values = [subscript(access, k, statement) for k in range(len(access.indices))]
    found: list[int] = []
    for wanted in (tree.loop_for(axis, statement) for axis in axes):
        later = range(found[-1] + 1 if found else 0, len(values))
        found += [k for k in later if (value := values[k]) and sets.as_int(value.sub(wanted)) == 0][:1] or [len(values)]
    return None if not found or found[-1] == len(values) else tuple(found)


def runs_along_rows(axis: Loop, statement: Statement) -> bool:
    """Whether cutting an axis cuts the rows of what a statement touches."""
    accesses = [e.access for e in statement.effects if len(e.access.indices) > 1 and e.access.is_affine]
    widest = max(accesses, key=lambda access: len(access.indices), default=None)
    last = sets.on_space(widest.values[-1], sets.set_space(statement.depth)) if widest else None
    return last is not None and any(last.involves_dims(sets.IN, k, 1) for k in counters_of(axis, statement, 0))


def subscript(access: Access, dimension: int, statement: Statement) -> isl.PwAff | None:
    value = sets.on_space(access.values[dimension], sets.set_space(statement.depth)) if access.is_affine else None
    return isl.PwAff.from_aff(aff) if value and (aff := sets.only_piece(value)) else None


def _axis_of_loop(statements: Sequence[Statement], main: Statement, depth: int) -> tuple[int, Loop]:
    """Return a loop as an axis, measured as the subscript that follows it, with that subscript's dimension first."""
    effects = sorted(main.effects, key=lambda effect: (-len(effect.access.indices), not effect.is_write))
    loops = [_counter(statement, depth) for statement in statements]
    for access in (effect.access for effect in effects):
        for dimension in range(len(access.indices)):
            value = subscript(access, dimension, main)
            if value and tree.levels_in(value) == [depth]:
                moved = [sets.compose(value, loop.get_domain_space(), [loop] * main.depth) for loop in loops]
                return dimension, _join(statements, moved)
    return main.depth + depth, _join(statements, loops)


def _counter(statement: Statement, depth: int) -> isl.PwAff:
    return sets.coordinate(sets.set_space(statement.depth), depth)


def _join(statements: Sequence[Statement], values: Sequence[isl.PwAff]) -> Loop:
    named = (value.set_tuple_id(sets.IN, s.domain.get_tuple_id()) for s, value in zip(statements, values, strict=True))
    return reduce(isl.UnionPwAff.union_add, map(isl.UnionPwAff.from_pw_aff, named))


def _is_same(axis: Loop, other: Loop, statements: Sequence[Statement]) -> bool:
    return all(sets.as_int(tree.loop_for(axis, s).sub(tree.loop_for(other, s))) == 0 for s in statements)
