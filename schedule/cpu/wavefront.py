"""Run tiles that depend on each other in parallel, one anti-diagonal after the other.

    band [row + column]
      mark Parallel
        band [column]

Every dependence runs forward along both loops, so none joins two tiles of one wave. The waves need no
barrier between them if it is enough that each tile waits for the earlier ones in its row, its column and
its diagonal.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import islpy as isl

from polygen.common import sets
from polygen.common.context import OverBudget, budget
from polygen.schedule.ir import tree
from polygen.schedule.ir.bands import Band, is_skewed
from polygen.schedule.ir.marks import Parallel, Reduction, TaskWavefront, TileGroup
from polygen.schedule.ir.tree import Loop, Node
from polygen.schedule.planning.context import ScheduleContext
from polygen.schedule.transform.wavefront import skew_to_wavefront
from polygen.scop.model.scop import arrays_of
from polygen.scop.model.types import LONG

_BUDGET = 2_000_000
_Build = Callable[[Node, ScheduleContext], Node]


def build_waves(
    leaf: Node, band: Band, tiles: list[Loop], context: ScheduleContext, build: _Build, totals: tuple[Reduction, ...]
) -> Node:
    """Build the tree above for the first two tile loops, if threads are free. `build` fills a tile."""
    if context.is_threaded or len(tiles) == 1:
        return tree.build_in_band(leaf, tiles, lambda at: build(at, context))
    wave, column = skew_to_wavefront(tiles[:2])
    loops, dependences = [*tree.loops_above(leaf), *tiles[:2]], band.select_dependences(context.dependences)
    is_pipelined = not totals and not _reloads_row_lengths(band) and _waits_suffice(band, loops, dependences)
    node = tree.insert_mark(leaf, TaskWavefront()).child(0) if is_pipelined else leaf
    node = tree.make_atomic(tree.insert_band(node, [wave])).child(0)
    node = tree.insert_mark(node, Parallel(False, totals, least_trips=2)).child(0)
    node = tree.make_atomic(tree.insert_band(node, [column])).child(0)
    node = tree.build_in_band(node, tiles[2:], lambda at: build(at, replace(context, is_threaded=True)))
    return tree.ancestor_at(tree.insert_mark(node, TileGroup()) if is_skewed(band) else node, leaf)


def _reloads_row_lengths(band: Band) -> bool:
    """Whether GCC might load the row length of a variable-length array again after each store, in a task."""
    stored = (array.element for statement in band.statements for array in statement.writes if array.rank)
    has_rows = any(
        len(a.steps) > 1 and not (a.is_sized or a.pointer_rank or a.is_temporary) for a in arrays_of(band.statements)
    )
    return has_rows and any(scalar.is_integer and scalar.size in (1, LONG.size) for scalar in stored)


def _waits_suffice(band: Band, loops: Sequence[Loop], dependences: isl.UnionMap) -> bool:
    """Whether every dependence follows a row, a column or a diagonal, or a row and a column that meet in a tile."""
    with suppress(OverBudget), budget(_BUDGET):
        places, space = tree.placements_of(loops, band.statements), sets.set_space(len(loops))
        *outer, row, column = sets.coordinates(space)

        def same(*values: isl.PwAff) -> isl.UnionMap:
            line = sets.relation(space, [*outer, *values])
            return isl.UnionMap.from_map(line.apply_range(line.reverse()).intersect(isl.Map.lex_le(space)))

        needed = dependences.apply_domain(places).apply_range(places).intersect(same())
        needed = needed.subtract(same(row)).subtract(same(column)).subtract(same(row.sub(column)))
        for first, second in ((row, column), (column, row)):
            if not needed.is_empty():
                needed = needed.subtract(same(first).intersect_range(places.range()).apply_range(same(second)))
        return needed.is_empty()
    return False
