"""Index-set splitting: cut statements' domains into pieces that are simpler than the whole, and run them in turn."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import islpy as isl

from polygen.common import sets
from polygen.common.graphs import sort_components
from polygen.schedule.ir import tree
from polygen.schedule.ir.bands import Band
from polygen.schedule.ir.tree import Loop, Node
from polygen.schedule.planning.context import ScheduleContext
from polygen.scop.analysis.dependences import restrict_to_instances, select_forward
from polygen.scop.model.expr import affine_parts
from polygen.scop.model.scop import Statement, domain_of

_BuildPiece = Callable[[Node, Band, ScheduleContext, bool], Node]
_WIDEST_BORDER = 4


class DomainPiece(NamedTuple):
    """Some instances of a band's statements."""

    instances: isl.UnionSet
    is_regular: bool  # it has the property that the split was made for, such as a parallel loop


def insert_pieces(
    leaf: Node, band: Band, context: ScheduleContext, pieces: Sequence[DomainPiece], build: _BuildPiece
) -> Node:
    """Run the pieces of a band in sequence. `build` is also told whether its piece `is_regular`."""
    node = leaf.insert_sequence(sets.set_list(piece.instances for piece in pieces))
    for position, (instances, is_regular) in enumerate(pieces):
        within = replace(context, dependences=restrict_to_instances(context.dependences, instances))
        node = tree.ancestor_at(build(node.child(position).child(0), band.within(instances), within, is_regular), leaf)
    return node


def split_at_pivot(band: Band, position: int, context: ScheduleContext) -> list[DomainPiece] | None:
    """Split a loop before, at and after its pivot: the one iteration that all its dependences start or end in.

    Always legal in a permutable band, since the pieces keep the loop's order.
    """
    loop = band.loops[position]
    carried = select_forward(band.select_dependences(context.dependences), loop)
    for pivot in _pivots(band, loop, context.loops, carried):
        sides = [_instances_on_side(band, loop, context.loops, pivot, side) for side in (-1, 0, 1)]
        pieces = [DomainPiece(side, k != 1) for k, side in enumerate(sides) if not side.is_empty()]
        is_whole = domain_of(band.statements).is_subset(sets.union_set(sides))
        if is_whole and all(restrict_to_instances(carried, side).is_empty() for side in sides):
            return pieces
    return None


def _pivots(band: Band, loop: Loop, outer: Sequence[Loop], carried: isl.UnionMap) -> Iterator[isl.PwAff]:
    """Functions of the outer loops that give the iteration at one end of some dependence."""
    by_name = {statement.name: statement for statement in band.statements}
    for part in sets.maps_in(carried)[:2]:
        for ends in (end for basic in part.get_basic_maps()[:2] for end in (basic.domain(), basic.range())):
            statement = replace(by_name[ends.get_tuple_name() or ""], domain=isl.Set.from_basic_set(ends))
            values = tree.placement_of(outer, statement).reverse().apply_range(tree.placement_of([loop], statement))
            if not values.is_empty() and values.is_single_valued() and (aff := sets.only_piece(values.dim_min(0))):
                yield isl.PwAff.from_aff(aff)


def _instances_on_side(band: Band, loop: Loop, outer: Sequence[Loop], pivot: isl.PwAff, side: int) -> isl.UnionSet:
    parts = []
    for statement in band.statements:
        enclosing = [tree.loop_for(other, statement) for other in outer]
        excess = tree.loop_for(loop, statement).sub(sets.compose(pivot, sets.set_space(statement.depth), enclosing))
        where = sets.scale(excess, side).pos_set() if side else excess.zero_set()
        parts.append(where.set_tuple_name(statement.name).intersect(statement.domain))
    return sets.union_set(parts)


def split_at_middle(statements: Sequence[Statement], loops: Sequence[Loop], middle: isl.Set) -> list[DomainPiece]:
    """Split the last of some loops before, within and after the values `middle`. No pieces unless those are convex."""
    if middle.is_empty() or middle.n_basic_set() > 1:
        return []
    early = sets.points_before(middle, len(loops) - 1).subtract(middle)
    places = tree.placements_of(loops, statements)
    before, within = (places.intersect_range(points).domain().coalesce() for points in (early, middle))
    after = places.domain().subtract(before).subtract(within).coalesce()
    pieces = [DomainPiece(before, False), DomainPiece(within, True), DomainPiece(after, False)]
    return [piece for piece in pieces if not piece.instances.is_empty()]


def interior_of(statement: Statement, step: Sequence[int], sizes: isl.Set) -> isl.Set | None:
    """A statement's instances without the borders along `step`, where indices clamp or wrap. None if it has none.

    Subscripts and conditions take the same case there as in the domain's centre, at the typical parameters `sizes`.
    """
    moving = [level for level, amount in enumerate(step) if amount]
    domain, choices = statement.domain.reset_tuple_id(), []
    typical = domain.intersect_params(sizes)
    for part in affine_parts(statement.body):
        cases = [part, part.complement()] if isinstance(part, isl.Set) else [case for case, _ in part.get_pieces()]
        if len(cases) < 2 or cases[0].is_params():
            continue
        # A test for the first or last rows does not change along the loop, but compilers may leave it there.
        is_for_rows = isinstance(part, isl.Set) and any(_is_thin(typical & case, typical) for case in cases)
        if is_for_rows or any(cases[0].involves_dims(sets.SET, k, 1) for k in moving):
            choices.append([isl.Set.from_basic_set(basic) for case in cases for basic in case.get_basic_sets()])
    centre = _centre(typical) if choices else None
    for cases in choices if centre else ():
        chosen = next((case for case in cases if centre and centre.is_subset(case)), None)
        domain = domain.intersect(chosen) if chosen and not chosen.involves_locals() else domain
    domain = domain.set_tuple_name(statement.name)
    return None if statement.domain.is_subset(domain) else domain.coalesce()


def _is_thin(points: isl.Set, whole: isl.Set) -> bool:
    """Whether some instances lie within a border of a domain that is wider than that."""
    lengths = ((sets.length_of(points, k), sets.length_of(whole, k)) for k in range(points.dim(sets.SET)))
    return any(part <= _WIDEST_BORDER and 8 * part <= length for part, length in lengths)


def _centre(points: isl.Set) -> isl.Set | None:
    """A point near the centre. Each coordinate goes a different share of the way, to keep off the diagonals."""
    for level in range(points.dim(sets.SET)):
        low, high = points.dim_min_val(level), points.dim_max_val(level)
        if not low.is_int() or not high.is_int():
            return None
        wanted = low.to_python() + int((high.to_python() - low.to_python()) * 0.48 * 0.96**level)
        points = points.lower_bound_val(sets.SET, level, sets.val(wanted))
        points = points.fix_val(sets.SET, level, points.dim_min_val(level))
    return points


def order_pieces(
    regular: Sequence[isl.Set], band: Band, dependences: isl.UnionMap, early: Sequence[isl.Set] = ()
) -> list[DomainPiece] | None:
    """Sort some `regular` pieces of a band and the rest into a legal order. None if one of them lies on a cycle.

    The rest of a statement stays in one piece, except for what is `early`.
    """
    left, first = domain_of(band.statements).subtract(sets.union_set(regular)), sets.union_set(early)
    halves = (half.coalesce() for half in (left.intersect(first), left.subtract(first)))
    rest = [part for half in halves for part in sets.sets_in(half) if not part.is_empty()]
    parts = [isl.UnionSet.from_set(part) for part in (*regular, *rest)]
    leaving = [dependences.intersect_domain(part) for part in parts]
    indices = range(len(parts))
    edges = [(a, b) for a in indices for b in indices if a != b and not leaving[a].intersect_range(parts[b]).is_empty()]
    pieces: list[DomainPiece] = []
    for cycle in sort_components(indices, edges):
        instances, is_regular = sets.union_set(parts[k] for k in cycle), min(cycle) < len(regular)
        if is_regular and len(cycle) > 1:
            return None
        if not is_regular and pieces and not pieces[-1].is_regular:
            instances = instances.union(pieces.pop().instances)
        pieces.append(DomainPiece(instances, is_regular))
    return pieces
