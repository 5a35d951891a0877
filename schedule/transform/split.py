"""Index-set splitting: cut statements' domains into pieces that are easier than the whole, and run them in turn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import islpy as isl

from polygen.common import sets
from polygen.common.context import CONTEXT
from polygen.common.graphs import ordered_components
from polygen.schedule import tree
from polygen.schedule.bands import Band
from polygen.schedule.contraction import MIN_STEPS
from polygen.schedule.transform.points import Around
from polygen.schedule.tree import Loop, Node
from polygen.scop.analysis.dependences import forward, inside
from polygen.scop.analysis.reductions import other_reads
from polygen.scop.model.expr import affine_parts
from polygen.scop.model.scop import Statement, domain_of


class Piece(NamedTuple):
    instances: isl.UnionSet
    is_easy: bool  # it is what the split was made for


def in_pieces(
    leaf: Node, band: Band, around: Around, pieces: Sequence[Piece], build: Callable[[Node, Band, Around, bool], Node]
) -> Node:
    """Run the pieces of a band one after the other. `build` also learns whether its piece is an easy one."""
    filters = reduce(isl.UnionSetList.add, (piece.instances for piece in pieces), isl.UnionSetList.alloc(CONTEXT, 0))
    node = leaf.insert_sequence(filters)
    for position, (instances, is_easy) in enumerate(pieces):
        own = replace(around, dependences=inside(around.dependences, instances))
        node = tree.up_to(build(node.child(position).child(0), band.within(instances), own, is_easy), leaf)
    return node


def around_pivot(band: Band, position: int, around: Around) -> list[Piece] | None:
    """Before, at and after the one iteration of a loop that all its dependences start or end in.

    Always legal in a permutable band, since the pieces keep the loop's order.
    """
    loop = band.loops[position]
    carried = forward(band.among(around.dependences), loop)
    for pivot in _pivots(band.statements, loop, around.loops, carried):
        sides = [_compared(band.statements, loop, around.loops, pivot, side) for side in (-1, 0, 1)]
        pieces = [Piece(side, k != 1) for k, side in enumerate(sides) if not side.is_empty()]
        is_whole = domain_of(band.statements).is_subset(sets.union_set(sides))
        if is_whole and all(inside(carried, side).is_empty() for side in sides):
            return pieces
    return None


def _pivots(
    statements: Sequence[Statement], loop: Loop, outer: Sequence[Loop], carried: isl.UnionMap
) -> Iterator[isl.PwAff]:
    """Functions of the outer loops that give the iteration at one end of some dependence."""
    by_name = {statement.name: statement for statement in statements}
    for part in sets.maps_in(carried)[:2]:
        for ends in (end for basic in part.get_basic_maps()[:2] for end in (basic.domain(), basic.range())):
            statement = replace(by_name[ends.get_tuple_name() or ""], domain=isl.Set.from_basic_set(ends))
            values = tree.placement(outer, statement).reverse().apply_range(tree.placement([loop], statement))
            if not values.is_empty() and values.is_single_valued() and (aff := sets.only_piece(values.dim_min(0))):
                yield isl.PwAff.from_aff(aff)


def _compared(
    statements: Sequence[Statement], loop: Loop, outer: Sequence[Loop], pivot: isl.PwAff, side: int
) -> isl.UnionSet:
    parts = []
    for statement in statements:
        at = sets.compose(pivot, sets.set_space(statement.depth), [tree.loop_for(own, statement) for own in outer])
        excess = tree.loop_for(loop, statement).sub(at)
        where = sets.scaled(excess, side).pos_set() if side else excess.zero_set()
        parts.append(where.set_tuple_name(statement.name).intersect(statement.domain))
    return sets.union_set(parts)


def around_middle(statements: Sequence[Statement], loops: Sequence[Loop], middle: isl.Set) -> list[Piece] | None:
    """Before, within and after a run of the last of some loops. None unless `middle`, their values there, is convex."""
    if middle.is_empty() or middle.n_basic_set() > 1:
        return None
    *outer, last = sets.coordinates(middle.get_space())
    line = sets.relation(middle.get_space(), outer)
    early = middle.apply(line.apply_range(line.reverse()).intersect(last.gt_map(last))).subtract(middle)
    places = sets.union_map(tree.placement(loops, statement) for statement in statements)
    before, within = (places.intersect_range(points).domain().coalesce() for points in (early, middle))
    after = places.domain().subtract(before).subtract(within).coalesce()
    pieces = [Piece(before, False), Piece(within, True), Piece(after, False)]
    return [piece for piece in pieces if not piece.instances.is_empty()]


def plain_part(statement: Statement, step: Sequence[int], sizes: isl.Set) -> isl.Set | None:
    """The instances at which subscripts and conditions take the same case along `step` as in the domain's centre.

    That leaves out borders, where indices clamp or wrap around; None if there are none. `sizes` are typical
    values of the parameters.
    """
    moving = [level for level, amount in enumerate(step) if amount]
    choices = []
    for part in affine_parts(statement.body):
        cases = [part, part.complement()] if isinstance(part, isl.Set) else [case for case, _ in part.get_pieces()]
        if len(cases) > 1 and not cases[0].is_params() and any(cases[0].involves_dims(sets.SET, k, 1) for k in moving):
            choices.append([isl.Set.from_basic_set(basic) for case in cases for basic in case.get_basic_sets()])
    domain = statement.domain.reset_tuple_id()
    centre = _centre(domain.intersect_params(sizes)) if choices else None
    for cases in choices if centre else ():
        chosen = next((case for case in cases if centre and centre.is_subset(case)), None)
        domain = domain.intersect(chosen) if chosen and not chosen.involves_locals() else domain
    domain = domain.set_tuple_name(statement.name)
    return None if statement.domain.is_subset(domain) else domain.coalesce()


def _centre(points: isl.Set) -> isl.Set | None:
    """A point near it, but off the diagonals."""
    for level in range(points.dim(sets.SET)):
        low, high = points.dim_min_val(level), points.dim_max_val(level)
        if not low.is_int() or not high.is_int():
            return None
        wanted = low.to_python() + (high.to_python() - low.to_python()) * (10 + level) // (21 + 2 * level + level % 2)
        points = points.lower_bound_val(sets.SET, level, sets.val(wanted))
        points = points.fix_val(sets.SET, level, points.dim_min_val(level))
    return points


def steady_steps(statement: Statement, step: int, tile: Sequence[Loop], others: Sequence[Statement]) -> isl.Set:
    """The instances at steps that every element of a tile takes, from values that the tile does not change.

    `tile` has the loops that are fixed within one, and `others` all its statements. Such steps are as
    regular as those of a matrix product, whatever the shape of the whole domain.
    """
    space = sets.set_space(statement.depth)
    to_tile = tree.placement(tile, statement)
    to_step = sets.relation(space, [sets.coordinate(space, step)]).set_tuple_name(sets.IN, statement.name)
    steps = to_tile.flat_range_product(to_step)
    elements = statement.domain.eliminate(sets.SET, step, 1)
    unsteady = (
        tree.placement(tile, replace(statement, domain=elements.subtract(statement.domain)))
        .flat_range_product(to_step)
        .range()
    )
    for array in statement.reads:
        reads = other_reads(statement, array)
        for writer in (other for other in others if array in other.writes and not reads.is_empty()):
            changed = to_tile.apply_range(tree.placement(tile, writer).reverse()).apply_range(writer.writes[array])
            for part in sets.maps_in(reads.intersect(changed)):
                unsteady = unsteady.union(part.domain().apply(steps))
    return steps.intersect_range(steps.range().subtract(unsteady).coalesce()).domain().coalesce()


def long_runs(instances: isl.Set, step: int) -> list[isl.Set]:
    """The convex parts of a set that can have enough steps to be worth a piece."""

    def is_long(part: isl.Set) -> bool:
        counters = sets.coordinates(part.get_space())
        later = [sets.shifted(counter, MIN_STEPS * (level == step)) for level, counter in enumerate(counters)]
        return not part.preimage_multi_pw_aff(sets.tuple_of(part.get_space(), later, part.get_space())).is_disjoint(
            part
        )

    return list(filter(is_long, map(isl.Set.from_basic_set, instances.make_disjoint().get_basic_sets())))


def ordered(easy: Sequence[isl.Set], band: Band, dependences: isl.UnionMap) -> list[Piece] | None:
    """Some pieces of a band, and the rest before and after them. None if dependences do not let each run alone."""
    taken = sets.union_set(easy)
    rest = [part for part in sets.sets_in(domain_of(band.statements).subtract(taken).coalesce()) if not part.is_empty()]
    parts = [isl.UnionSet.from_set(part) for part in (*easy, *rest)]
    leaving = [dependences.intersect_domain(part) for part in parts]
    indices = range(len(parts))
    edges = [(a, b) for a in indices for b in indices if a != b and not leaving[a].intersect_range(parts[b]).is_empty()]
    pieces: list[Piece] = []
    for cycle in ordered_components(indices, edges):
        instances, is_easy = sets.union_set(parts[k] for k in cycle), min(cycle) < len(easy)
        if is_easy and len(cycle) > 1:
            return None
        if not is_easy and pieces and not pieces[-1].is_easy:
            instances = instances.union(pieces.pop().instances)
        pieces.append(Piece(instances, is_easy))
    return pieces
