"""Recognize triangular nests: solves, factorizations and dynamic programs that fill a table.

Their inner statement accumulates into an element over a range of steps that depends on the element, often from other
elements of the same array. Within a tile of elements, though, most steps are a *trailing update*: all its elements take
them, from values outside the tile. Those make a plain product.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import islpy as isl

from polygen.common import sets
from polygen.common.records import Record
from polygen.schedule.analysis import contraction
from polygen.schedule.analysis.contraction import MIN_STEPS, Contraction, OuterProduct, level_of, mentions
from polygen.schedule.cpu.products import suits_micro_kernel
from polygen.schedule.ir.bands import Band
from polygen.schedule.ir.tree import Loop, deepest_of, loop_for, placement_of, tiles_of
from polygen.schedule.planning.context import ScheduleContext
from polygen.schedule.planning.problem import Problem
from polygen.scop.analysis.reductions import other_reads_of
from polygen.scop.model.scop import Statement


class TriangularNest(Record):
    """A band with contractions whose range of steps depends on the element."""

    band: Band  # its first loops are the `free` ones, then come the `axes`
    free: int  # parallel loops that are no axis, such as a batch
    axes: int  # one or two loops that tell the elements apart; with two, rows come before lanes
    updates: tuple[Contraction, ...]

    @property
    def product(self) -> OuterProduct | None:
        return self.updates[0] if isinstance(self.updates[0], OuterProduct) else None

    @cached_property
    def is_banded(self) -> bool:
        return any(_is_banded(update.statement, update.step) for update in self.updates)

    def trailing_updates(self, update: Contraction, among: isl.Set, side: int, outer: Sequence[Loop]) -> list[isl.Set]:
        """The trailing updates among some instances, for tiles of a side, in parts that are each a plain product."""
        axes = (tiles_of(loop, side) for loop in self.band.loops[self.free :][: self.axes])
        tile = [*outer, *self.band.loops[: self.free], *axes]
        trailing = _trailing_instances(update.statement, update.step, tile, self.band.statements).intersect(among)
        parts = map(isl.Set.from_basic_set, trailing.coalesce().make_disjoint().get_basic_sets())
        long = (replace(update.statement, domain=part) for part in parts if _is_long(part, update.step))
        return [part.domain for part in long if _is_rectangular(part, update.step, tile)]


def find_triangular_nest(band: Band, context: ScheduleContext, problem: Problem) -> TriangularNest | None:
    found = [match for s in deepest_of(band.statements) if (match := _match_update(s, band, context, problem))]
    if not found:
        return None
    axes = found[0][1]
    updates = tuple(u for u, along in found if {*along} == {*axes} and isinstance(u, OuterProduct) == (len(axes) > 1))
    if not updates:
        return None
    first = updates[0]
    steps = [k for k, loop in enumerate(band.loops) if level_of(loop_for(loop, first.statement)) == first.step]
    free = [k for k in range(len(band.loops)) if k not in (*axes, *steps)]
    if not set(free) <= set(band.parallel_loops(context.dependences)):
        return None
    nest = TriangularNest(band.move_to_front([*free, *axes]), len(free), len(axes), updates)
    runs = nest.trailing_updates(first, first.statement.domain, MIN_STEPS, context.loops)
    return nest if runs and not first.statement.domain.is_subset(runs[0]) else None


def _match_update(
    statement: Statement, band: Band, context: ScheduleContext, problem: Problem
) -> tuple[Contraction, list[int]] | None:
    """Match one statement. Returns its contraction, and the positions of its axes in the band."""
    stores = [effect.access for effect in statement.effects if effect.is_write]
    if len(stores) != 1 or statement.domain.n_basic_set() != 1 or statement.domain.involves_locals():
        return None
    outer = [level_of(loop_for(loop, statement)) for loop in context.loops]
    inner = [level for level in range(statement.depth) if level not in outer]
    steps = [level for level in inner if not mentions(stores[0], level)]
    positions = {level_of(loop_for(loop, statement)): k for k, loop in enumerate(band.loops)}
    levels = [level for level in inner if level not in steps]
    if len(steps) != 1 or not levels or not all(level in positions for level in levels):
        return None
    space = statement.domain.get_space()
    fixed = sets.relation(space, [counter for k, counter in enumerate(sets.coordinates(space)) if k not in levels])
    if not statement.writes[stores[0].array].flat_range_product(fixed).is_injective():
        return None  # two places of a register tile would be one element
    if not (found := contraction.find_contraction(statement, steps)):
        return None
    product = next(contraction.outer_products_in(found, [*levels, *steps], len(levels), problem), None)
    if product and suits_micro_kernel(product, problem):
        return product, [positions[level] for level in product.levels[:2]]
    return (found, [positions[levels[0]]]) if len(levels) == 1 else None


def _trailing_instances(statement: Statement, step: int, tile: Sequence[Loop], others: Sequence[Statement]) -> isl.Set:
    """The instances that are trailing updates. `tile` are the loops fixed in a tile, `others` its statements."""
    space = sets.set_space(statement.depth)
    to_tile = placement_of(tile, statement)
    to_step = sets.relation(space, [sets.coordinate(space, step)]).set_tuple_name(sets.IN, statement.name)
    steps = to_tile.flat_range_product(to_step)
    skipped = replace(statement, domain=_skipped_instances(statement, step))
    excluded = placement_of(tile, skipped).flat_range_product(to_step).range()
    for array in statement.reads:
        reads = other_reads_of(statement, array)
        for writer in (other for other in others if array in other.writes and not reads.is_empty()):
            changed = to_tile.apply_range(placement_of(tile, writer).reverse()).apply_range(writer.writes[array])
            for part in sets.maps_in(reads.intersect(changed)):
                excluded = excluded.union(part.domain().apply(steps))
    return steps.intersect_range(steps.range().subtract(excluded).coalesce()).domain().coalesce()


def _is_banded(statement: Statement, step: int) -> bool:
    """Whether tiles meet a domain's bounds in many ways: it has more than a box, or both ends of the steps move.

    A table of intervals is no band. It needs the smaller tiles, since what they leave is a recurrence.
    """
    bounds, others = _bounds_on(statement.domain, step), [k for k in range(statement.depth) if k != step]
    moving = {bound.is_lower_bound(sets.SET, step) for bound in bounds if any(_involves(bound, k) for k in others)}
    is_table = len(bounds) == 2 and any(not other_reads_of(statement, array).is_empty() for array in statement.writes)
    faces = {str(bound) for level in range(statement.depth) for bound in _bounds_on(statement.domain, level)}
    return len(faces) > 2 * statement.depth or (len(moving) == 2 and not is_table)


def _skipped_instances(statement: Statement, step: int) -> isl.Set:
    """The steps that each element does not take.

    In a band, elements beyond the edges of the matrix count too. That leaves one convex set, not a case for each edge.
    """
    if not _is_banded(statement, step):
        return statement.domain.eliminate(sets.SET, step, 1).subtract(statement.domain)
    bounds = _bounds_on(statement.domain, step)
    return sets.unite(isl.Set.from_basic_set(isl.BasicSet.from_constraint(bound)).complement() for bound in bounds)


def _bounds_on(domain: isl.Set, level: int) -> list[isl.Constraint]:
    parts = domain.remove_redundancies().get_basic_sets()
    return [bound for part in parts for bound in part.get_constraints() if _involves(bound, level)]


def _involves(bound: isl.Constraint, level: int) -> bool:
    return bound.involves_dims(sets.SET, level, 1)


def _is_long(instances: isl.Set, step: int) -> bool:
    """Whether an element can have enough steps to be worth splitting off."""
    space = instances.get_space()
    later = [sets.shift(counter, MIN_STEPS * (level == step)) for level, counter in enumerate(sets.coordinates(space))]
    return not instances.preimage_multi_pw_aff(sets.tuple_of(space, later, space)).is_disjoint(instances)


def _is_rectangular(part: Statement, step: int, tile: Sequence[Loop]) -> bool:
    """Whether within each tile, all the elements take the same unbroken range of steps."""
    space = part.domain.get_space()
    to_step = sets.relation(space, [sets.coordinate(space, step)])
    steps = placement_of(tile, part).reverse().apply_range(to_step)
    later = isl.Map.lex_le(steps.get_space().range())
    spanned = steps.apply_range(later).intersect(steps.apply_range(later.reverse()))
    elements = replace(part, domain=part.domain.eliminate(sets.SET, step, 1))
    return placement_of(tile, elements).apply_range(spanned).intersect(to_step).domain().is_subset(part.domain)
