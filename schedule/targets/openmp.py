"""The CPU strategy: cache tiles, threads over tiles, and vector lanes or a micro-kernel inside them.

    parallel band [tiles of the parallel loops that a group of bands shares]
      for each band of the group:
        band [tiles of its other loops]
          point loops, or a micro-kernel

A band with no parallel loop is split if that frees one. Otherwise it is tiled whole, and its tiles run
as a wavefront. docs/targets.md lists the cases.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby

import islpy as isl

from polygen.common.sets import kind_of
from polygen.schedule import tree
from polygen.schedule.across import across_rows, narrow_columns
from polygen.schedule.bands import Band, is_skewed
from polygen.schedule.blocks import Blocks, find_blocks
from polygen.schedule.contraction import Contraction, find_contraction
from polygen.schedule.cost.cpu_sizes import LEAST_THREADED_WORK, LEAST_WORK, NOMINAL_TRIPS, CpuSizes, weight
from polygen.schedule.fusion import Group, group_bands
from polygen.schedule.machine import Cpu
from polygen.schedule.marks import Parallel, Reduction, RegisterTile, Simd, Team, Tile
from polygen.schedule.problem import Plan, Problem
from polygen.schedule.reordering import commuted, dependences_in, is_window, with_long_step, without_totals
from polygen.schedule.streams import Stream, joined_streams
from polygen.schedule.targets.cpu_tile import TileLoops, fastest, is_recurrence
from polygen.schedule.transform.packing import pack_and_block
from polygen.schedule.transform.points import Around
from polygen.schedule.transform.reduction import privatize_reductions, reductions_within, sum_per_thread
from polygen.schedule.transform.split import Piece, around_pivot, in_pieces, long_runs, ordered
from polygen.schedule.transform.temporaries import place_temporaries
from polygen.schedule.transform.transpose import transposed
from polygen.schedule.transform.wavefront import wavefront
from polygen.schedule.tree import Loop, Node
from polygen.scop.analysis.dependences import left_by
from polygen.scop.model.scop import Statement

_Build = Callable[[Node, Around], Node]


def plan(problem: Problem, bands: list[Band], deepen: Callable[[Band], Band], cpu: Cpu) -> Plan:
    strategy = _Strategy(problem, CpuSizes(cpu, problem.config))
    leaf = isl.Schedule.from_domain(problem.scop.domain).get_root().child(0)
    schedule = strategy.bands(leaf, list(map(deepen, bands)), Around(problem.dependences.all)).get_schedule()
    remarks = [] if tree.marks_in(schedule, Parallel) else ["every loop carries a dependence, so no threads are used"]
    if not problem.always_transform and not _gains(schedule):
        return Plan(None, 0, [*remarks, "no other order would be faster, so the loops stay as they are"])
    schedule = place_temporaries(schedule, problem.scop, problem.dependences)
    each = weight(problem.scop.statements)
    # In a small nest, the compiler's own vectors do as well as the same loops in tiles.
    entry = LEAST_THREADED_WORK if strategy.keeps_inner_loops(schedule) else LEAST_WORK
    least, threaded = (0 if problem.always_transform else work // each for work in (entry, LEAST_THREADED_WORK))
    return Plan(schedule, least, remarks, least_threaded_work=threaded, dependences=strategy.problem.dependences)


def _gains(schedule: isl.Schedule) -> bool:
    """Without threads, lanes or tiles, the loops would only be the original ones, distributed."""
    nodes = list(tree.descendants(schedule.get_root()))
    loops = (loop for node in nodes if kind_of(node) == tree.Kind.band for loop in tree.loops_of(node))
    return any(isinstance(tree.mark_of(node), Parallel | Simd) for node in nodes) or any(map(tree.counts_tiles, loops))


class _Strategy:
    def __init__(self, problem: Problem, sizes: CpuSizes) -> None:
        self.problem = problem  # its dependences change where updates are reordered
        self._config, self._sizes = problem.config, sizes
        self._points = TileLoops(lambda: self.problem, sizes, self.bands)

    def keeps_inner_loops(self, schedule: isl.Schedule) -> bool:
        return not self._points.has_reordered and not tree.marks_in(schedule, RegisterTile)

    def bands(self, leaf: Node, bands: Sequence[Band], around: Around) -> Node:
        fuse = self._config.fuse != 0
        items = joined_streams(bands, around, self.problem) if fuse and not around.is_threaded else bands
        parts: list[Group | Stream] = []
        for _, run in groupby(items, type):
            alike = list(run)
            parts += group_bands([b for b in alike if isinstance(b, Band)], around.dependences, fuse=fuse, by_rows=True)
            parts += [stream for stream in alike if isinstance(stream, Stream)]

        def build(at: Node, part: Group | Stream) -> Node:
            return self._stream(at, part, around) if isinstance(part, Stream) else self._group(at, part, around)

        return tree.in_sequence(leaf, parts, lambda part: part.statements, build)

    def _group(self, leaf: Node, group: Group, around: Around) -> Node:
        band = group.parts[0]
        if not band.loops:
            return self.bands(leaf, band.inner, around)
        if group.shared:
            return self._shared_tiles(leaf, group, around, ())
        reductions = reductions_within(
            tree.loops_above(leaf), band.statements, band.loops[0], around.loops, self.problem
        )
        if reductions and not around.is_threaded:
            return self._shared_tiles(leaf, replace(group, shared=1), around, reductions)
        for position in range(0 if self.problem.is_hurried else len(band.loops)):
            if pieces := around_pivot(band, position, around):
                return in_pieces(leaf, band, around, pieces, self._beside_pivot)
        if blocks := self._blocks(band, around):
            sides = self._sizes.block_sides(blocks.contraction)
            tiles = [tree.tiles_of(loop, sides[0]) for loop in blocks.band.loops[: blocks.axes]]
            return self._waves(leaf, band, tiles, around, partial(self._block, blocks=blocks, sides=sides))
        totals: tuple[Reduction, ...] = ()
        if freed := without_totals(band, tree.loops_above(leaf), around, self.problem):
            (self.problem, totals), band = freed, band.flattened()
            around = replace(around, dependences=dependences_in(band, around, self.problem))
        if len(band.loops) == 1:
            return self._points.build(leaf, band, around)
        sizes = self._tile_sizes(band, around, 0)
        tiles = [tree.tiles_of(loop, size) for loop, size in zip(band.loops, sizes, strict=True)]
        if band.has_inner_loops:
            return self._waves(leaf, band, tiles, around, partial(self._nested_tile, band=band))
        if len(tiles) > 2 and is_recurrence(band, last := fastest(band, around), around):
            del tiles[last]  # its latency hides the traffic, and whole rows are simpler to interleave
        return self._waves(leaf, band, tiles, around, lambda at, own: self._points.build(at, band, own), totals)

    def _nested_tile(self, leaf: Node, around: Around, band: Band) -> Node:
        node = leaf
        for uses in narrow_columns(band.statements, tree.loops_above(leaf)):
            node = transposed(node, uses, uses[0].array.rank - 1, self._sizes.lanes(band.statements), self.problem)
        return tree.up_to(self._points.build(node, band, around), leaf)

    def _beside_pivot(self, leaf: Node, piece: Band, around: Around, is_easy: bool) -> Node:
        return self.bands(leaf, [piece], around) if is_easy else self._points.build(leaf, piece, around)

    def _waves(
        self,
        leaf: Node,
        band: Band,
        tiles: Sequence[Loop],
        around: Around,
        build: _Build,
        totals: tuple[Reduction, ...] = (),
    ) -> Node:
        if around.is_threaded or len(tiles) == 1:
            return tree.below_band(leaf, tiles, lambda at: build(at, around))

        def rest(at: Node) -> Node:
            node = tree.below_band(at, tiles[2:], lambda below: build(below, replace(around, is_threaded=True)))
            return tree.insert_mark(node, Tile()) if is_skewed(band) else node

        node = privatize_reductions(leaf, band.statements, totals)
        return tree.up_to(
            wavefront(node, band.statements, tiles[:2], band.among(around.dependences), totals, rest), leaf
        )

    def _stream(self, leaf: Node, stream: Stream, around: Around) -> Node:
        node = tree.insert_mark(leaf, Team()).child(0)
        for array in stream.summed:
            node = sum_per_thread(node, stream.statements, array)
        threaded = replace(around, is_threaded=True)

        def part(at: Node, band: Band) -> Node:
            return self._points.fused(
                at, band, replace(threaded, dependences=band.among(around.dependences), lanes=band.loops[1])
            )

        strips = tree.tiles_of(stream.rows, self._sizes.jammed_rows(is_vector=True))
        mark = Parallel(
            all(s.domain.is_box() for s in stream.statements), tuple(Reduction("+", array) for array in stream.summed)
        )
        return tree.up_to(
            _threads(
                node, [strips], mark, lambda at: tree.in_sequence(at, stream.parts, lambda band: band.statements, part)
            ),
            leaf,
        )

    def _shared_tiles(self, leaf: Node, group: Group, around: Around, reductions: tuple[Reduction, ...]) -> Node:
        group = replace(group, parts=tuple(self._with_long_step(part, around) for part in group.parts))
        kernels = {
            part: self._contraction(part, around) or self._blocks(part, around)
            for part in group.parts
            if not reductions
        }
        leader = next(((part, kernel) for part, kernel in kernels.items() if kernel), None)
        across = (
            None
            if leader or reductions or self._config.vectorize == 0 or self.problem.is_hurried
            else across_rows(group, around)
        )
        if leader:
            sizes = self._kernel_sizes(*leader)[: group.shared]
        else:
            deepest = max(group.parts, key=lambda part: max(statement.depth for statement in part.statements))
            lanes = group.loops[across.position] if across else None
            sizes = self._tile_sizes(deepest, replace(around, lanes=lanes), group.shared)[: group.shared]
        if across and across.copies:
            sizes = [self._sizes.strip(group.statements) if k == across.position else 1 for k in range(group.shared)]
        tiles = [tree.tiles_of(loop, size) for loop, size in zip(group.loops, sizes, strict=True)]
        own = replace(around, is_threaded=True, lanes=group.loops[across.position] if across else around.lanes)

        def one_part(at: Node, part: Band) -> Node:
            kernel = kernels.get(part)
            if kernel is None:
                return self._own_tiles(at, part, group.shared, own)
            wanted = self._kernel_sizes(part, kernel)
            finer = [
                tree.tiles_of(loop, size)
                for k, (loop, size) in enumerate(zip(part.flattened().loops, wanted, strict=False))
                if size and (k >= len(sizes) or size % sizes[k])
            ]
            if isinstance(kernel, Blocks):
                return tree.below_band(
                    at,
                    finer,
                    partial(self._block, around=own, blocks=kernel, sides=self._sizes.block_sides(kernel.contraction)),
                )
            return tree.below_band(at, finer, lambda below: pack_and_block(below, kernel, self._sizes.blocking(kernel)))

        def parts(at: Node) -> Node:
            node = at
            for uses, dimension in across.copies if across else ():
                node = transposed(node, uses, dimension, self._sizes.lanes(group.statements), self.problem)
            return tree.up_to(tree.in_sequence(node, group.parts, lambda part: part.statements, one_part), at)

        if around.is_threaded:
            return tree.below_band(leaf, tiles, parts)
        is_balanced = not leader and all(statement.domain.is_box() for statement in group.statements)
        node = privatize_reductions(leaf, group.statements, reductions)
        mark = Parallel(is_balanced, reductions, self._least_trips(group.statements, sizes, around))
        return tree.up_to(_threads(node, tiles, mark, parts), leaf)

    def _least_trips(self, statements: Sequence[Statement], sizes: Sequence[int], around: Around) -> int:
        if self.problem.always_transform:
            return 0
        work = sum(NOMINAL_TRIPS ** max(0, s.depth - len(around.loops) - len(sizes)) for s in statements) * math.prod(
            sizes
        )
        return max(2, -(-LEAST_WORK // (work * weight(statements))))

    def _contraction(self, part: Band, around: Around) -> Contraction | None:
        flat, parallel = part.flattened(), self._leading_parallel(part, around)
        found = find_contraction(flat, parallel, selects=True) if self._config.register_tiles != 0 else None
        return None if found and len(flat.loops) > parallel + 1 and is_window(flat, -1) else found

    def _with_long_step(self, part: Band, around: Around) -> Band:
        if (
            len(part.statements) > 1
            or not part.inner
            or self._config.register_tiles == 0
            or self._contraction(part, around)
        ):
            return part
        self.problem, part = with_long_step(part, self._leading_parallel(part, around), around, self.problem) or (
            self.problem,
            part,
        )
        return part

    @staticmethod
    def _leading_parallel(part: Band, around: Around) -> int:
        parallel = part.parallel_loops(around.dependences)
        return next(position for position in range(len(part.loops) + 1) if position not in parallel)

    def _blocks(self, band: Band, around: Around) -> Blocks | None:
        return None if self._config.register_tiles == 0 or self.problem.is_hurried else find_blocks(band, around)

    def _kernel_sizes(self, part: Band, kernel: Contraction | Blocks) -> list[int]:
        """For each loop of a band, the size of the tile that a kernel works on; 0 where it takes the whole loop."""
        if isinstance(kernel, Blocks):
            side = self._sizes.block_sides(kernel.contraction)[0]
            tiled = kernel.band.loops[: kernel.free + kernel.axes]
            return [
                next((1 if k < kernel.free else side for k, own in enumerate(tiled) if own is loop), 0)
                for loop in part.loops
            ]
        blocking, sizes = self._sizes.blocking(kernel), [1] * kernel.positions[2]
        sizes[kernel.positions[0]], sizes[kernel.positions[1]] = self._sizes.row_tile(blocking), blocking.columns
        return sizes

    def _block(
        self, leaf: Node, around: Around, blocks: Blocks, sides: Sequence[int], band: Band | None = None
    ) -> Node:
        """One tile of `sides[0]` elements each way: its steady steps as products, and the rest in smaller tiles."""
        band = band or blocks.band
        around = replace(around, dependences=band.among(around.dependences))
        domains = {statement.name: statement.domain for statement in band.statements}
        cores = {core.statement.name: core for core in blocks.cores if core.statement.name in domains}
        runs = [
            run
            for name, core in cores.items()
            for run in long_runs(blocks.steady(core, sides[0], around).intersect(domains[name]).coalesce(), core.step)
        ]
        first = len(band.loops) - len(blocks.band.loops) + blocks.free
        axes = band.loops[first : first + blocks.axes]

        def build(at: Node, piece: Band, own: Around, is_easy: bool) -> Node:
            if is_easy:
                (statement,) = piece.statements
                if found := cores[statement.name].contraction:
                    return pack_and_block(at, replace(found, statement=statement), self._sizes.block(found, sides[0]))
                return self._shared_tiles(at, Group((piece.flattened(),), 1), own, ())
            if len(sides) > 1:
                tiles = [tree.tiles_of(loop, sides[1]) for loop in axes]
                return tree.below_band(
                    at, tiles, partial(self._block, around=own, blocks=blocks, sides=sides[1:], band=piece)
                )
            steps_first = piece.with_first(range(first + blocks.axes, len(piece.loops))) if blocks.axes == 2 else piece
            return self._points.build(at, steps_first, replace(own, is_threaded=True, is_cached=blocks.axes == 2))

        pieces, around = self._in_order(runs, band, around, tree.loops_above(leaf))
        return in_pieces(leaf, band, around, pieces, build) if pieces else build(leaf, band, around, False)

    def _in_order(
        self, runs: Sequence[isl.Set], band: Band, around: Around, tile: Sequence[Loop]
    ) -> tuple[list[Piece] | None, Around]:
        """Keep each element's order of updates if possible, and otherwise let go of it if that is allowed."""
        if not runs:
            return None, around
        problem = self.problem
        if not problem.dependences.commuting and (pieces := ordered(runs, band, left_by(tile, around.dependences))):
            return pieces, around
        for statement in (s for s in band.statements if any(run.get_tuple_name() == s.name for run in runs)):
            problem = commuted(problem, [statement], next(iter(statement.writes))) or problem
        if not (pieces := ordered(runs, band, left_by(tile, dependences_in(band, around, problem, ordered_only=True)))):
            return None, around
        self.problem = problem
        return pieces, replace(around, dependences=dependences_in(band, around, problem))

    def _own_tiles(self, leaf: Node, band: Band, shared: int, around: Around) -> Node:
        """Tile the loops after the first `shared`, unless that would only cut short a stream with no reuse."""
        sizes = self._tile_sizes(band, around, shared)
        tiles = [tree.tiles_of(loop, size) for loop, size in zip(band.loops, sizes, strict=True)][shared:]
        is_stream = len(tiles) == 1 and (
            around.lanes is not None
            or fastest(band, around) < shared
            or len(band.parallel_loops(around.dependences)) > shared
        )
        return tree.below_band(
            leaf,
            [] if is_stream and not band.has_inner_loops else tiles,
            lambda at: self._points.build(at, band, around),
        )

    def _tile_sizes(self, band: Band, around: Around, shared: int) -> list[int]:
        if band.has_inner_loops:
            return [self._sizes.nested_tile()] * len(band.loops)
        if shared:
            return self._sizes.parallel_tile(band.statements, len(band.loops), fastest(band, around), shared)
        return self._sizes.carried_tile(band.statements, len(band.loops), fastest(band, around))


def _threads(leaf: Node, loops: Sequence[Loop], mark: Parallel, build: Callable[[Node], Node]) -> Node:
    return tree.up_to(tree.below_band(tree.insert_mark(leaf, mark).child(0), loops, build), leaf)
