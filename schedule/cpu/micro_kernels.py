"""Tiles that go to a micro-kernel on a CPU: whole contractions, and the trailing updates of triangular nests."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import islpy as isl

from polygen.common import sets
from polygen.schedule.analysis.contraction import OuterProduct
from polygen.schedule.analysis.fusion import FusionGroup
from polygen.schedule.cpu.packing import Blocking, pack_and_block
from polygen.schedule.cpu.points import PointLoops
from polygen.schedule.cpu.products import find_cpu_product
from polygen.schedule.cpu.reordering import choose_long_step, commute_updates, dependences_in, is_window
from polygen.schedule.cpu.state import CpuState
from polygen.schedule.cpu.triangular import TriangularNest, find_triangular_nest
from polygen.schedule.ir import tree
from polygen.schedule.ir.bands import Band
from polygen.schedule.ir.tree import Loop, Node
from polygen.schedule.planning.context import ScheduleContext
from polygen.schedule.planning.decisions import TiledLoop
from polygen.schedule.transform.split import DomainPiece, insert_pieces, order_pieces
from polygen.scop.analysis.dependences import drop_carried
from polygen.scop.model.scop import source_loop

_BAND_SIDE = 48  # of the tiles in a band: the steps at its edges, about this many, run in plain loops
_MOST_RUNS = 2  # of trailing updates of one statement in a tile: each prints a micro-kernel and its packing
_Match = OuterProduct | TriangularNest
_BuildGroup = Callable[[Node, FusionGroup, ScheduleContext], Node]


class MicroKernelTiles:
    """Finds the bands that a micro-kernel can compute, sizes their tiles, and builds them."""

    def __init__(self, state: CpuState, points: PointLoops, parallel: _BuildGroup) -> None:
        """`parallel` builds a group whose shared loops are parallel."""
        self._state, self._sizes, self._points, self._build_parallel = state, state.sizes, points, parallel

    def find(self, band: Band, context: ScheduleContext) -> tuple[Band, _Match | None]:
        """Match a band. Returns it with its summed loops in the order that the micro-kernel needs, and the match."""
        if not self._state.uses_registers or self._state.problem.keeps_flags:  # computing on padding raises some
            return band, None
        flat, free = band.flatten(), band.parallel_loops(context.dependences)
        parallel = next(position for position in range(len(band.loops) + 1) if position not in free)
        found = find_cpu_product(flat, parallel, self._state.problem)
        if found and (len(flat.loops) == parallel + 1 or not is_window(flat, -1)):
            return band, found
        if band.inner and (moved := choose_long_step(band, parallel, context, self._state.problem)):
            self._state.problem, band, found = moved
            return band, found
        is_whole = all(statement in self._state.problem.scop.statements for statement in band.statements)
        may_split = is_whole and self._state.may_split
        return band, find_triangular_nest(band, context, self._state.problem) if may_split else None

    def tile_sizes(self, band: Band, kernel: _Match) -> list[int]:
        """For the first loops of a band, the size of the tile that a kernel works on; 0 where it takes all."""
        if isinstance(kernel, TriangularNest):
            sides = [1] * kernel.free + self._sides(kernel)[:1] * kernel.axes
            by_loop = dict(zip(map(id, kernel.band.loops), sides, strict=False))
            return [by_loop.get(id(loop), 0) for loop in band.loops]
        blocking, (row, lane, step) = self._blocking(kernel), kernel.positions
        sizes = [1] * step
        sizes[row] = self._sizes.row_tile(blocking, kernel.extents[:2], kernel.counters[0])
        sizes[lane] = blocking.columns
        for counter, position in zip(kernel.counters, (row, lane), strict=False):
            self._state.decisions.log_tile_size(counter, sizes[position])
        return sizes

    def _blocking(self, product: OuterProduct) -> Blocking:
        config, blocking = self._state.config, self._sizes.blocking(product)
        is_given = config.loop_tiles or config.tile_inner or config.tile_reduction
        return blocking if is_given else blocking.shrink_to(product)

    def _sides(self, nest: TriangularNest) -> list[int]:
        """The sides of a triangular nest's square tiles. A config sets them by the name of the first axis."""
        axis = tree.counter_of(nest.band.loops[nest.free], nest.band.statements)
        sides = self._sizes.block_sides(nest.product, axis)
        if nest.is_banded and nest.product:  # each level of tiles would multiply the cases at the band's edges
            is_given = self._state.config.tile_of(axis) or self._state.config.tile
            sides = [sides[0] if is_given else min(sides[0], math.ceil(_BAND_SIDE / sides[1]) * sides[1])]
        self._state.decisions.log_tile_size(axis, sides[0])
        return sides

    def _build_product(self, leaf: Node, product: OuterProduct, blocking: Blocking) -> Node:
        decisions = self._state.decisions
        decisions.log_tile_size(product.counters[2], blocking.steps)
        decisions.log_value("register_rows", blocking.rows)
        decisions.log_value("register_vectors", blocking.vectors)
        decisions.log_value("simdlen", blocking.lanes)
        step_loop = source_loop([product.statement], product.step)
        decisions.log_tiling([product.statement], (), [TiledLoop(step_loop, blocking.steps)])
        return pack_and_block(leaf, product, blocking)

    def build(self, leaf: Node, context: ScheduleContext, kernel: _Match) -> Node:
        """Build one tile of at most the `tile_sizes`."""
        if isinstance(kernel, OuterProduct):
            return self._build_product(leaf, kernel, self._blocking(kernel))
        return self._build_triangular(leaf, kernel.band, context, kernel, self._sides(kernel))

    def _build_triangular(
        self, leaf: Node, band: Band, context: ScheduleContext, nest: TriangularNest, sides: Sequence[int]
    ) -> Node:
        """Build a tile of side `sides[0]`: its trailing updates as products, and the rest in smaller tiles."""
        context = context.restrict_to(band)
        updates, tiled_loops = {update.statement.name: update for update in nest.updates}, nest.free + nest.axes
        present = ((updates[s.name], s.domain) for s in band.statements if s.name in updates)
        runs = [run for update, part in present for run in nest.trailing_updates(update, part, sides[0], context.loops)]

        def build(at: Node, piece: Band, within: ScheduleContext, is_regular: bool) -> Node:
            if is_regular:
                (statement,) = piece.statements
                if isinstance(found := updates[statement.name], OuterProduct):
                    blocking = self._sizes.block(found, sides[0])
                    return self._build_product(at, replace(found, statement=statement), blocking)
                return self._build_parallel(at, FusionGroup((piece.flatten(),), 1), within)
            if sides[1:]:
                tiles = [tree.tiles_of(loop, sides[1]) for loop in piece.loops[nest.free : tiled_loops]]
                build_finer = partial(self._build_triangular, band=piece, context=within, nest=nest, sides=sides[1:])
                return tree.build_in_band(at, tiles, build_finer)
            is_plain = nest.is_banded and len(band.parallel_loops(context.dependences)) >= tiled_loops
            if nest.axes == 2 and not is_plain:  # with the steps outermost, the elements do not wait for each other
                piece = piece.move_to_front(range(tiled_loops, len(piece.loops)))
                within = replace(within, is_cached=True)
            return self._points.build(at, piece, replace(within, is_threaded=True))

        early = [sets.points_before(run, updates[sets.name_of(run)].step) for run in runs]
        pieces, context = self._order_pieces(runs, early, band, context, tree.loops_above(leaf))
        return insert_pieces(leaf, band, context, pieces, build) if pieces else build(leaf, band, context, False)

    def _order_pieces(
        self, runs: list[isl.Set], early: list[isl.Set], band: Band, context: ScheduleContext, tile: list[Loop]
    ) -> tuple[list[DomainPiece] | None, ScheduleContext]:
        """Order a tile's pieces. An element's updates keep their order if possible, or else commute if they may."""
        if not runs or len(runs) > _MOST_RUNS * len({run.get_tuple_name() for run in runs}):
            return None, context
        problem = self._state.problem
        in_tile = drop_carried(tile, context.dependences)
        if not problem.dependences.commuting and (pieces := order_pieces(runs, band, in_tile, early)):
            return pieces, context
        for statement in (s for s in band.statements if any(run.get_tuple_name() == s.name for run in runs)):
            problem = commute_updates(problem, [statement], next(iter(statement.writes))) or problem
        in_tile = drop_carried(tile, dependences_in(band, context, problem, ordered_only=True))
        if not (pieces := order_pieces(runs, band, in_tile)):
            return None, context
        self._state.problem = problem
        return pieces, replace(context, dependences=dependences_in(band, context, problem))
