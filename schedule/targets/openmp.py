"""The CPU strategy: cache tiles, threads over tiles, and vector lanes or a micro-kernel inside them.

    parallel band [tiles of the parallel loops that a group of bands shares]
      for each band of the group:
        band [tiles of its other loops]
          point loops, distributed and ordered so that the innermost is a SIMD loop along memory

A band with no parallel loop is tiled whole, and its tiles run as a wavefront.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import islpy as isl

from polygen.schedule import tree
from polygen.schedule.bands import Band
from polygen.schedule.contraction import Contraction, alike, find_contraction, register_shape
from polygen.schedule.fusion import Group, group_bands
from polygen.schedule.machine import Cpu
from polygen.schedule.marks import Parallel, Reduction, Simd, Tile
from polygen.schedule.problem import Plan, Problem
from polygen.schedule.strides import innermost
from polygen.schedule.transform.packing import Blocking, pack_and_block
from polygen.schedule.transform.points import Around, point_loops
from polygen.schedule.transform.reduction import privatize_reductions, reductions_within
from polygen.schedule.transform.temporaries import place_temporaries
from polygen.schedule.tree import Loop, Node
from polygen.scop.analysis.dependences import carries
from polygen.scop.model.scop import Statement

# Starting threads and testing for overlap cost a few microseconds, which this many instances repay.
_LEAST_WORK = 30_000
_TILE = 32


def plan(problem: Problem, bands: list[Band], cpu: Cpu) -> Plan:
    leaf = isl.Schedule.from_domain(problem.scop.domain).get_root().child(0)
    schedule = _Strategy(problem, cpu).bands(leaf, bands, Around(problem.dependences.all)).get_schedule()
    remarks = [] if tree.marks_in(schedule, Parallel) else ["every loop carries a dependence, so no threads are used"]
    return Plan(
        place_temporaries(schedule, problem.scop, problem.dependences),
        0 if problem.always_transform else _LEAST_WORK,
        remarks,
    )


class _Strategy:
    def __init__(self, problem: Problem, cpu: Cpu) -> None:
        self._problem, self._config, self._cpu = problem, problem.config, cpu

    def bands(self, leaf: Node, bands: Sequence[Band], around: Around) -> Node:
        groups = group_bands(bands, around.dependences, fuse=self._config.fuse != 0)
        return tree.in_sequence(leaf, groups, lambda group: group.statements, lambda at, g: self._group(at, g, around))

    def _group(self, leaf: Node, group: Group, around: Around) -> Node:
        band = group.parts[0]
        if not band.loops:
            return self.bands(leaf, band.inner, around)
        if group.shared:
            return self._shared_tiles(leaf, group, around, ())
        if not around.is_threaded and (reductions := self._reductions(leaf, band, around)):
            return self._shared_tiles(leaf, replace(group, shared=1), around, reductions)
        if len(band.loops) == 1:
            return self._points(leaf, band, around)
        sizes = self._tile_sizes(band, around)
        tiles = [tree.tiles_of(loop, size) for loop, size in zip(band.loops, sizes, strict=True)]
        if around.is_threaded:
            return tree.below_band(leaf, tiles, lambda at: self._points(at, band, around))
        # Every dependence runs forward along both loops, so none joins two tiles of one anti-diagonal.
        threaded = replace(around, is_threaded=True)

        def rest(at: Node) -> Node:
            return tree.insert_mark(
                tree.below_band(at, tiles[2:], lambda below: self._points(below, band, threaded)), Tile()
            )

        return tree.below_band(
            leaf, [tiles[0].add(tiles[1])], lambda at: self._threads(at, tiles[1:2], Parallel(False), rest)
        )

    @staticmethod
    def _threads(leaf: Node, loops: Sequence[Loop], mark: Parallel, build: Callable[[Node], Node]) -> Node:
        return tree.up_to(tree.below_band(tree.insert_mark(leaf, mark).child(0), loops, build), leaf)

    def _shared_tiles(self, leaf: Node, group: Group, around: Around, reductions: tuple[Reduction, ...]) -> Node:
        contractions = alike({part: find_contraction(part.flattened(), group.shared) for part in group.parts})
        leader = next(iter(contractions.values()), None)
        if leader:
            blocking = self._blocking(leader)
            sizes = [1] * group.shared
            sizes[leader.positions[0]], sizes[leader.positions[1]] = self._row_tile(blocking), blocking.columns
        else:
            deepest = max(group.parts, key=lambda part: max(statement.depth for statement in part.statements))
            sizes = self._tile_sizes(deepest, around)
        tiles = [tree.tiles_of(loop, size) for loop, size in zip(group.loops, sizes, strict=False)]

        def one_part(at: Node, part: Band) -> Node:
            if part not in contractions:
                return self._own_tiles(at, part, group.shared, replace(around, is_threaded=True))
            outer = part.flattened().loops[group.shared : -1]
            return tree.below_band(at, outer, lambda below: pack_and_block(below, contractions[part], blocking))

        def parts(at: Node) -> Node:
            return tree.in_sequence(at, group.parts, lambda part: part.statements, one_part)

        if around.is_threaded:
            return tree.below_band(leaf, tiles, parts)
        is_balanced = not leader and all(statement.domain.is_box() for statement in group.statements)
        node = privatize_reductions(leaf, group.statements, reductions)
        return tree.up_to(self._threads(node, tiles, Parallel(is_balanced, reductions), parts), leaf)

    def _own_tiles(self, leaf: Node, band: Band, shared: int, around: Around) -> Node:
        """Tile the loops after the first `shared`, unless that would only cut short a stream with no reuse."""
        sizes = self._tile_sizes(band, around)
        tiles = [tree.tiles_of(loop, size) for loop, size in zip(band.loops, sizes, strict=True)][shared:]
        is_stream = len(band.parallel_loops(around.dependences)) == len(band.loops) and len(tiles) == 1
        return tree.below_band(leaf, [] if is_stream else tiles, lambda at: self._points(at, band, around))

    def _points(self, leaf: Node, band: Band, around: Around) -> Node:
        return point_loops(leaf, band, around, self.bands, self._vectorized)

    def _vectorized(self, leaf: Node, band: Band, around: Around) -> Node:
        is_parallel = not carries(band.loops[0], around.dependences)
        reductions = () if is_parallel else self._reductions(leaf, band, around)
        if not is_parallel and not reductions:
            return leaf
        node = privatize_reductions(leaf, band.statements, reductions)
        return tree.insert_mark(node, Simd(self._simd_length(band.statements), reductions)).child(0)

    def _reductions(self, node: Node, band: Band, around: Around) -> tuple[Reduction, ...]:
        return reductions_within(tree.loops_above(node), band.statements, band.loops[0], around.loops, self._problem)

    def _simd_length(self, statements: Sequence[Statement]) -> int:
        return self._config.simdlen or max(2, self._cpu.vector_bits // 8 // _element_bytes(statements))

    def _tile_sizes(self, band: Band, around: Around) -> list[int]:
        """A long loop along memory, and outer loops so short that a tile's data stays in the second-level cache."""
        size = _element_bytes(band.statements)
        if band.has_inner_loops:
            return [self._config.tile or _TILE // 4] * len(band.loops)
        line = self._cpu.l1_bytes // size // (1 if len(band.loops) == 1 else 8 if len(band.loops) == 2 else 16)
        outer = _TILE
        while outer > 4 and 2 * size * line * outer ** (len(band.loops) - 2) > self._cpu.l2_bytes:
            outer //= 2
        sizes = [self._config.tile or outer] * len(band.loops)
        sizes[innermost(band.statements, band.loops, around.loops, around.dependences)] = (
            self._config.tile_inner or line
        )
        return sizes

    def _blocking(self, found: Contraction) -> Blocking:
        """Row panels take about half of the first-level cache. Lane panels are read in order, which prefetchers
        follow, so they may overflow the second: a wider tile saves more, by packing the rows less often.
        """
        cpu, config, size = self._cpu, self._config, found.target.type.size
        lanes = config.simdlen or cpu.vector_bits // 8 // size
        rows, vectors = register_shape(found, cpu.vector_registers, config, rows=range(1, 9))
        width = vectors * lanes
        steps = (
            config.tile_reduction
            or cpu.l1_bytes * 9 // 16 // (rows * max(8, size) * len(found.row_values)) // 8 * 8 | 8
        )
        columns = config.tile_inner or min(
            self._tile_for_cores(384), 2 * cpu.l2_bytes // (steps * size * len(found.lane_values))
        )
        return Blocking(rows, vectors, lanes, steps, max(1, columns // width) * width)

    def _row_tile(self, blocking: Blocking) -> int:
        rows = self._config.tile or self._tile_for_cores(256)
        return max(1, rows // blocking.rows) * blocking.rows

    def _tile_for_cores(self, ample: int) -> int:
        """Each side of a tile repays packing the other's panel; but every core should get several tiles."""
        return max(64, min(ample, ample * 2 // math.isqrt(self._cpu.cores)))


def _element_bytes(statements: Sequence[Statement]) -> int:
    return max((array.element.size for statement in statements for array in statement.arrays if array.rank), default=8)
