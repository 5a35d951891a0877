"""The patterns that propose candidates on a CPU: cache tiles, threads over tiles, and lanes or a micro-kernel inside.

    parallel band [tiles of the parallel loops that a group of bands shares]
      for each band of the group:
        band [tiles of its other loops]
          point loops, or a micro-kernel

A band with no parallel loop may be split so that one is freed, or tiled whole, with its tiles in a wavefront.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from polygen.schedule.analysis.contraction import OuterProduct
from polygen.schedule.analysis.fusion import FusionGroup, deepen_fusion
from polygen.schedule.cpu.micro_kernels import MicroKernelTiles
from polygen.schedule.cpu.outer_vectorization import (
    Copy,
    OuterVectorization,
    find_narrow_columns,
    find_outer_vectorization,
)
from polygen.schedule.cpu.points import PointLoops, is_recurrence
from polygen.schedule.cpu.prefetch import insert_prefetches
from polygen.schedule.cpu.reduction import mark_parallel, privatize_reductions, sum_per_thread
from polygen.schedule.cpu.reordering import commute_totals, dependences_in
from polygen.schedule.cpu.state import CpuState, are_boxes
from polygen.schedule.cpu.sweeps import MatrixSweep
from polygen.schedule.cpu.transpose import transpose
from polygen.schedule.cpu.triangular import TriangularNest
from polygen.schedule.cpu.wavefront import build_waves
from polygen.schedule.ir import tree
from polygen.schedule.ir.bands import Band, is_skewed
from polygen.schedule.ir.marks import Parallel, Reduction, ThreadTeamRegion
from polygen.schedule.ir.tree import Loop, Node
from polygen.schedule.planning.context import ScheduleContext
from polygen.schedule.transform.reduction import find_reductions
from polygen.schedule.transform.split import insert_pieces, split_at_pivot
from polygen.scop.model.scop import Statement


class Pattern(NamedTuple):
    """A candidate that applies to a group, and has not been built yet."""

    name: str
    build: Callable[[Node], Node]


class TileBuilder:
    """Proposes the patterns that apply to a group of bands, and builds them."""

    def __init__(self, state: CpuState, bands: Callable[[Node, Sequence[Band], ScheduleContext], Node]) -> None:
        """`bands` builds the loops that no tile bounds yet."""
        self._state, self._sizes, self._build_bands = state, state.sizes, bands
        self._points = PointLoops(state, bands)
        self._kernels = MicroKernelTiles(state, self._points, self._build_shared)

    def propose(self, leaf: Node, group: FusionGroup, context: ScheduleContext) -> Iterator[Pattern]:
        """At least one pattern, the most particular first."""
        if isinstance(group, MatrixSweep):
            yield Pattern("one pass over the matrix", partial(self._build_sweep, sweep=group, context=context))
            return
        if self._state.uses_tiles:
            yield from (
                self._propose_shared(group, context) if group.shared else self._propose_carried(leaf, group, context)
            )
        if not self._state.uses_tiles or (group.shared and not any(map(is_skewed, group.parts))):
            yield Pattern("interchanged, without tiles", partial(self._build_untiled, group=group, context=context))

    def _propose_shared(self, group: FusionGroup, context: ScheduleContext) -> Iterator[Pattern]:
        state, build = self._state, partial(self._build_shared_tiles, context=context)
        kernels = dict(self._kernels.find(part, context) for part in group.parts)
        if any(kernels.values()):
            yield Pattern("micro-kernel", partial(build, group=replace(group, parts=tuple(kernels)), kernels=kernels))
        if (
            state.uses_lanes(group.statements)
            and state.may_split
            and (outer := find_outer_vectorization(group, context))
        ):
            yield Pattern("lanes across rows", partial(build, group=group, outer=outer))
        yield Pattern("cache tiles", partial(build, group=group))

    def _build_shared(self, leaf: Node, group: FusionGroup, context: ScheduleContext) -> Node:
        """Build a group inside a tile, with the first pattern that applies."""
        return next(self._propose_shared(group, context)).build(leaf)

    def _propose_carried(self, leaf: Node, group: FusionGroup, context: ScheduleContext) -> Iterator[Pattern]:
        """For a band that has no parallel loop."""
        state, above, (band,) = self._state, tree.loops_above(leaf), group.parts
        reductions = find_reductions(above, band.statements, band.loops[0], context.loops, state.problem)
        if reductions and not context.is_threaded:
            tiles = partial(self._build_shared_tiles, group=FusionGroup((band,), 1), context=context)
            yield Pattern("a reduction on threads", partial(tiles, reductions=reductions))
        for position in range(len(band.loops)) if state.may_split else ():
            if pieces := split_at_pivot(band, position, context):
                split = partial(insert_pieces, band=band, context=context, pieces=pieces, build=self._build_pivot_piece)
                yield Pattern("split at a pivot", split)
                break
        if isinstance(nest := self._kernels.find(band, context)[1], TriangularNest):
            yield Pattern("triangular tiles", partial(self._build_triangular, band=band, context=context, nest=nest))
        name = "a wavefront of tiles" if len(band.loops) > 1 else "inner loops reordered"
        yield Pattern(name, partial(self._build_carried, band=band, context=context))

    def _build_triangular(self, leaf: Node, band: Band, context: ScheduleContext, nest: TriangularNest) -> Node:
        sides = self._kernels.tile_sizes(nest.band, nest)[: nest.axes]
        tiles = self._state.tiles(leaf, band.statements, nest.band.loops, sides, are_free=False)
        return build_waves(leaf, band, tiles, context, partial(self._kernels.build, kernel=nest), ())

    def _build_untiled(self, leaf: Node, group: FusionGroup, context: ScheduleContext) -> Node:
        """Build a group without tiles: threads share its first parallel loop."""
        is_shared = bool(group.shared) and not context.is_threaded
        within = replace(context, is_threaded=True).inside(group.loops[:1]) if is_shared else context

        def build_part(at: Node, band: Band) -> Node:
            return self._points.build(at, replace(band, loops=band.loops[int(is_shared) :]), within)

        node = (
            mark_parallel(leaf, group.statements, self._state.parallel_mark(group.statements, context, [1]))
            if is_shared
            else leaf
        )
        return tree.ancestor_at(_build_parts(node, group.loops[: int(is_shared)], group, build_part), leaf)

    def _build_carried(self, leaf: Node, band: Band, context: ScheduleContext) -> Node:
        state, above = self._state, tree.loops_above(leaf)
        totals: tuple[Reduction, ...] = ()
        if freed := commute_totals(band, above, context, state.problem):
            (state.problem, totals), band = freed, band.flatten()
            context = replace(context, dependences=dependences_in(band, context, state.problem))
        if len(band.loops) == 1:
            return self._points.build(leaf, band, context)
        sizes, last = self._tile_sizes(band, context, 0), self._points.order(band, context)[-1]
        if len(sizes) > 2 and not band.has_inner_loops and is_recurrence(band, last, context):
            # Its latency hides the traffic, and whole rows are simpler to interleave.
            sizes[last] = state.given_tile(band.loops[last], band.statements) or 0
        tiles = state.tiles(leaf, band.statements, band.loops, sizes, are_free=True)
        node = privatize_reductions(leaf, band.statements, totals)
        node = build_waves(node, band, tiles, context, partial(self._build_carried_tile, band=band), totals)
        return tree.ancestor_at(node, leaf)

    def _build_pivot_piece(self, leaf: Node, piece: Band, context: ScheduleContext, is_regular: bool) -> Node:
        return self._build_bands(leaf, [piece], context) if is_regular else self._points.build(leaf, piece, context)

    def _build_carried_tile(self, leaf: Node, context: ScheduleContext, band: Band) -> Node:
        has_columns = band.has_inner_loops and self._state.may_split
        columns = find_narrow_columns(band.statements, tree.loops_above(leaf)) if has_columns else []
        node = self._insert_copies(leaf, band.statements, [(uses, 1) for uses in columns])
        return tree.ancestor_at(self._points.build(node, band, context), leaf)

    def _insert_copies(self, node: Node, statements: Sequence[Statement], copies: list[Copy]) -> Node:
        for uses, dimension in copies:
            node = transpose(node, uses, dimension, self._sizes.wide_lanes(statements), self._state.problem)
        return node

    def _build_sweep(self, leaf: Node, sweep: MatrixSweep, context: ScheduleContext) -> Node:
        node = tree.insert_mark(leaf, ThreadTeamRegion()).child(0)
        for array in sweep.summed:
            node = sum_per_thread(node, sweep.statements, array)

        def build_part(at: Node, band: Band) -> Node:
            within = replace(context.restrict_to(band), is_threaded=True, lanes=band.loops[1])
            return self._points.build_fused(at, band, within)

        rows = self._state.jammed_rows(is_vector=True)
        strips = self._state.tiles(leaf, sweep.statements, sweep.loops, [rows], are_free=False)
        mark = Parallel(are_boxes(sweep.statements), tuple(Reduction("+", array) for array in sweep.summed))
        return tree.ancestor_at(_build_parts(tree.insert_mark(node, mark).child(0), strips, sweep, build_part), leaf)

    def _build_shared_tiles(
        self,
        leaf: Node,
        group: FusionGroup,
        context: ScheduleContext,
        reductions: tuple[Reduction, ...] = (),
        kernels: Mapping[Band, OuterProduct | TriangularNest | None] | None = None,
        outer: OuterVectorization | None = None,
    ) -> Node:
        """Tile a group's shared loops, run those tiles on threads, and build each part inside them."""
        state, kernels = self._state, kernels or dict.fromkeys(group.parts)
        wanted = {part: self._kernels.tile_sizes(part, kernel) for part, kernel in kernels.items() if kernel}
        within = replace(context, is_threaded=True, lanes=group.loops[outer.position] if outer else context.lanes)
        if outer and outer.copies:
            vectorized = group.loops[outer.position]
            strip = state.given_tile(vectorized, group.statements) or self._sizes.strip(group.statements)
            state.decisions.log_tile_size(tree.counter_of(vectorized, group.statements), strip)
            sizes = [strip if k == outer.position else 1 for k in range(group.shared)]
        else:
            deepest = max(group.parts, key=lambda part: max(statement.depth for statement in part.statements))
            sizes = next(iter(wanted.values())) if wanted else self._tile_sizes(deepest, within, group.shared)
            sizes = [size or 1 for size in sizes[: group.shared]]
        are_free = not wanted and not (outer and outer.copies)
        tiles = state.tiles(leaf, group.statements, group.loops, sizes, are_free=are_free)

        def build_part(at: Node, part: Band) -> Node:
            if (kernel := kernels[part]) is None:
                return self._build_inner_tiles(at, part, group.shared, within)
            finer = [0 if k < len(sizes) and size % sizes[k] == 0 else size for k, size in enumerate(wanted[part])]
            loops = state.tiles(at, part.statements, part.flatten().loops, finer, are_free=False)
            return tree.build_in_band(at, loops, partial(self._kernels.build, context=within, kernel=kernel))

        def build_run(at: Node, run: FusionGroup) -> Node:
            if run.shared > group.shared and any(part in wanted for part in run.parts):
                return self._build_shared(at, run, within)
            return _build_parts(at, [], run, build_part)

        def build_parts(at: Node) -> Node:
            runs = deepen_fusion(group, context.dependences) if wanted else [group]
            node = self._insert_copies(at, group.statements, outer.copies if outer else [])
            node = tree.build_sequence(node, runs, lambda run: run.statements, build_run)
            if outer and outer.copies:
                node = insert_prefetches(node, group.statements, {uses[0].array for uses, _ in outer.copies})
            return tree.ancestor_at(node, at)

        if context.is_threaded:
            return tree.build_in_band(leaf, tiles, build_parts)
        mark = state.parallel_mark(group.statements, context, sizes)
        mark = replace(mark, is_balanced=mark.is_balanced and not wanted, reductions=reductions)
        node = mark_parallel(leaf, group.statements, mark)
        return tree.ancestor_at(tree.build_in_band(node, tiles, build_parts), leaf)

    def _build_inner_tiles(self, leaf: Node, band: Band, shared: int, context: ScheduleContext) -> Node:
        """Tile the loops after the first `shared`, unless that would only cut short a stream with no reuse."""
        loops, sizes = band.loops[shared:], self._tile_sizes(band, context, shared)[shared:]
        if len(loops) == 1 and not band.has_inner_loops and not self._state.given_tile(loops[0], band.statements):
            is_parallel = len(band.parallel_loops(context.dependences)) > shared
            sizes = [] if is_parallel or self._points.order(band, context)[-1] < shared else sizes
        tiles = self._state.tiles(leaf, band.statements, loops, sizes, are_free=True)
        return tree.build_in_band(leaf, tiles, lambda at: self._points.build(at, band, context))

    def _tile_sizes(self, band: Band, context: ScheduleContext, shared: int) -> list[int]:
        statements, count = band.statements, len(band.loops)
        if band.has_inner_loops and context.lanes is None:
            sizes = [self._sizes.nested_tile()] * count
        elif shared:
            sizes = self._sizes.parallel_tile(statements, count, self._points.order(band, context)[-1], shared)
        else:
            sizes = self._sizes.carried_tile(statements, count, self._points.order(band, context)[-1])
        return [self._state.given_tile(loop, statements) or size for loop, size in zip(band.loops, sizes, strict=True)]


def _build_parts(leaf: Node, loops: Sequence[Loop], group: FusionGroup, build: Callable[[Node, Band], Node]) -> Node:
    """Build a group's parts in sequence, inside some loops."""
    parts = partial(tree.build_sequence, parts=group.parts, statements=lambda band: band.statements, build=build)
    return tree.build_in_band(leaf, loops, parts)
