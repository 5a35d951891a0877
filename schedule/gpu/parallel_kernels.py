"""Kernels whose threads are independent: each runs some points of a group's parallel loops."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import permutations

from polygen.common.records import Record
from polygen.schedule.analysis.contraction import MIN_STEPS, mentions
from polygen.schedule.analysis.fusion import FusionGroup, loop_paths
from polygen.schedule.analysis.references import references_of
from polygen.schedule.analysis.workload import Demand, OperationCounts
from polygen.schedule.gpu import thread
from polygen.schedule.gpu.contraction import GpuContraction, find_gpu_contraction
from polygen.schedule.gpu.cost import WARP, GpuModel
from polygen.schedule.gpu.grid import MOST_AXES, GridAxis, GridMapping
from polygen.schedule.gpu.marks import ThreadAxis
from polygen.schedule.gpu.shared_tiles import SharedTileBuilder
from polygen.schedule.ir import tree
from polygen.schedule.ir.bands import Band
from polygen.schedule.ir.marks import Reduction
from polygen.schedule.ir.tree import LoopCounter, Node
from polygen.schedule.planning.config import Config
from polygen.schedule.planning.context import ScheduleContext
from polygen.schedule.planning.decisions import TiledLoop
from polygen.schedule.planning.problem import Problem
from polygen.schedule.search import Candidate
from polygen.schedule.transform.binding import insert_versions, where_long
from polygen.scop.model.expr import Expr
from polygen.scop.model.scop import arrays_of

MOST_THREADS = 1024  # in a block
_THREADS, _FEW_THREADS, _ROW_THREADS = 256, 64, 64
_SIDES = tuple(1 << power for power in range(11))
_SLOTS, _BYTES_FOR_A_THREAD = 8, 32  # enough of each array to repay working out its address
_LIGHT, _HEAVY = 200, 1500  # operations in a kernel's statements
_LARGE = 1536  # from this length on, a product's large tiles keep all processors busy
_VECTOR_BYTES, _LINE_BYTES = 16, 128
_CACHED = 4  # the speed-up from the cache, which serves blocks that share operands
_Side = tuple[int, int]  # threads, and slots for each
_SharedTiles = dict[Band, SharedTileBuilder]


class _BlockShape(Record):
    """The shape of a block, by the position of each parallel loop that is in the grid."""

    sides: dict[int, _Side]
    runs: dict[int, int]  # how many of a thread's points are neighbours

    @property
    def threads(self) -> int:
        return math.prod(threads for threads, _ in self.sides.values())


class ParallelKernels:
    """The candidates that map one group's parallel loops straight to threads."""

    def __init__(self, problem: Problem, model: GpuModel, group: FusionGroup, context: ScheduleContext) -> None:
        self._problem, self._model, self._group, self._context = problem, model, group, context
        self._config, self._statements, self._loops = problem.config, group.statements, group.loops
        self._paths = loop_paths(group.parts, context.loops)
        self._kept = thread.find_register_arrays([*context.loops, *self._loops], self._statements, problem)
        self._launches = model.visits(self._statements, context.loops)
        self._lengths = model.lengths(self._statements, context.loops, self._loops)

    @cached_property
    def _lane(self) -> int:
        """The parallel loop that runs along memory."""
        if self._config.order and (given := self._config.sort_loops(self._counters)):
            return given[-1]
        return self._group.find_contiguous(self._context.loops)

    @cached_property
    def _counters(self) -> list[LoopCounter | None]:
        return [tree.counter_of(loop, self._statements) for loop in self._loops]

    def _given_threads(self, positions: Sequence[int]) -> dict[int, int]:
        """The threads that the config gives for some loops, as far as a block has room."""
        given, room = {}, MOST_THREADS
        for position in positions if self._config.loop_tiles else ():
            if threads := self._config.tile_of(self._counters[position]):
                given[position] = min(threads, room)
                room //= given[position]
        return given

    def _too_many_threads(self, positions: Sequence[int], config: Config) -> str | None:
        count = math.prod(config.tile_of(self._counters[position]) or 1 for position in positions)
        return f"a block would have {count:,} threads, and may have {MOST_THREADS:,}" if count > MOST_THREADS else None

    def _step_counter(self, part: Band) -> LoopCounter | None:
        return tree.counter_of(self._paths[part.statements[0]][-1], part.statements)

    @cached_property
    def _contractions(self) -> dict[Band, GpuContraction]:
        found, outer = {}, self._context.loops
        for part in filter(self._has_loops, self._group.parts):
            changing = {array for s in self._statements if s not in part.statements for array in s.writes}
            if contraction := find_gpu_contraction(part, outer, self._group.shared, changing, self._problem.scop):
                found[part] = contraction
        return found

    def _has_loops(self, part: Band) -> bool:
        if len(part.loops) == self._group.shared and not part.has_inner_loops:
            return False
        outside = [*self._context.loops, *self._loops]
        return not all(tree.placement_of(outside, statement).is_injective() for statement in part.statements)

    def _grid_axes(self, first: Sequence[int], room: int = MOST_AXES) -> list[int]:
        """The loops for the grid's axes: the `first` ones, then the longest of the others from the inside out."""
        others = sorted((k for k in range(len(self._loops)) if k not in first), key=lambda k: -self._lengths[k])
        return [*first, *sorted(others[: room - len(first)], reverse=True)]

    @property
    def _repays_slots(self) -> bool:
        """Whether a thread should take several points. Heavy statements repay the code only if they share loads."""
        cycles = sum(OperationCounts.of(statement.body).cycles for statement in self._statements)
        spreads = (ref.spread for statement in self._statements for ref in references_of(statement))
        return cycles <= _LIGHT or (cycles <= _HEAVY and any(any(spread[:-1]) for spread in spreads))

    def map_points(self, reductions: tuple[Reduction, ...] = ()) -> Candidate:
        """The candidate without shared memory. With `reductions`, blocks also share the next loop."""
        config, resident = self._config, self._model.gpu.processors * self._model.gpu.resident_threads
        order, points = self._grid_axes([self._lane], MOST_AXES - bool(reductions)), math.prod(self._lengths)
        has_loops = any(map(self._has_loops, self._group.parts))
        is_sparse = points < resident // 8 or (has_loops and len(order) == 1)  # small blocks reach more processors
        left = _FEW_THREADS if is_sparse and not reductions else _THREADS
        given = self._given_threads(order)
        sides, left = {}, max(1, left // math.prod(given.values()))
        for position in order:
            if position in given:
                sides[position] = given[position], 1
                continue
            most = _ROW_THREADS if position == self._lane and self._lengths[order[-1]] > 4 and order[1:] else left
            wanted = config.tile_inner if position == self._lane else config.tile
            sides[position] = min(wanted or _power_of_two(self._lengths[position]), most, left), 1
            left //= sides[position][0]
        if self._repays_slots and not has_loops:
            size = max((array.element.size for array in arrays_of(self._statements)), default=1)
            slots, threads = min(_SLOTS, _BYTES_FOR_A_THREAD // size), sides[order[-1]][0]
            has_room = points >= resident * slots and self._lengths[order[-1]] >= slots * threads
            sides[order[-1]] = threads, config.register_rows or (slots if has_room else 1)
        shape = _BlockShape(sides, {k: slots for k, (_, slots) in sides.items() if k != self._lane})
        chunks, extra = 1, []
        if reductions:
            loop = self._group.parts[0].loops[self._group.shared]
            (length,) = self._model.lengths(self._statements, [*self._context.loops, *self._loops], [loop])
            size = config.tile_reduction or max(WARP, _power_of_two(length * points // resident))
            chunks, extra = -(-length // size), [GridAxis(loop, size)]
        blocks = replace(self._make_mapping(shape, extra), reductions=reductions)
        demand, count = self._demand(self._group.parts, shape, chunks), self._block_count(shape) * chunks
        seconds = self._model.kernel_seconds(demand, self._launches, count, shape.threads)
        return Candidate(seconds, partial(self._build, shape, blocks, {}), is_narrow=count == 1)

    def map_row_sums(self) -> Candidate | None:
        """The candidate in which threads that each sum a row fetch those rows together, through shared memory."""
        values = {part: found.uncoalesced_loads(self._lane) for part, found in self._contractions.items()}
        values = {part: loads for part, loads in values.items() if loads and self._steps_of(part) >= MIN_STEPS}
        if not values:
            return None
        order = self._grid_axes([self._lane])
        threads = min(self._config.tile_inner or _FEW_THREADS, _THREADS)
        threads = self._given_threads([self._lane]).get(self._lane, threads)
        shape = _BlockShape({position: (threads if position == self._lane else 1, 1) for position in order}, {})
        size = max(value.type.size for loads in values.values() for value in loads)
        return self._stage(shape, values, _LINE_BYTES // size)

    def map_product(self) -> Candidate | None:
        """The candidate in which each thread updates a register tile from a row and a column of operands."""
        if self._config.register_tiles == 0 or not self._contractions:
            return None
        leader, looping = next(iter(self._contractions.values())), list(filter(self._has_loops, self._group.parts))

        def appeal(pair: tuple[int, ...]) -> tuple[bool, int]:
            along_memory = any(mentions(index, leader.first_axis + pair[1]) for index in leader.target.indices[-1:])
            return along_memory, math.prod(min(self._lengths[k], _LARGE) for k in pair)

        for row, lane in sorted(permutations(range(len(self._loops)), 2), key=appeal, reverse=True):
            values = {part: found.operands(row, lane) for part, found in self._contractions.items()}
            if all(values.get(part) for part in looping):
                return self._size_product(row, lane, values, max(target.type.size for target in leader.targets))
        return None

    def _size_product(self, row: int, lane: int, values: dict[Band, list[Expr]], size: int) -> Candidate | None:
        """Choose between large tiles, which do more for each load, and small ones, which keep more processors busy.

        A large tile's threads need about 160 registers each, so its block is small enough for three on a processor.
        Two large tiles would not fit the registers, nor would one beside the addresses of many fused statements.
        """
        config, given = self._config, self._given_threads([lane, row])
        room = MOST_THREADS // math.prod(given.values())

        def evaluate(rows: _Side, lanes: _Side) -> Candidate | None:
            sides = dict.fromkeys(self._grid_axes([lane, row]), (1, 1))
            for position, (most, deepest), threads, slots in (
                (lane, lanes, config.tile_inner, config.register_vectors),
                (row, rows, config.tile, config.register_rows),
            ):
                fitting = min(deepest, _power_of_two(-(-self._lengths[position] // most)))
                sides[position] = given.get(position) or min(most, threads or most, room), slots or fitting
            runs = {position: math.gcd(slots, max(1, _VECTOR_BYTES // size)) for position, (_, slots) in sides.items()}
            return self._stage(_BlockShape(sides, runs), values, MIN_STEPS)

        small, large = evaluate((16, 4), (16, 4)), evaluate((8, 8), (16, 8 if size <= 4 else 4))
        sums = sum(len(self._contractions[part].targets) for part in values)
        is_crowded = sums > 1 or len(self._group.parts) > (3 if size <= 4 else 2)
        if not small or not large or is_crowded or small.seconds <= large.seconds:
            return small
        when = where_long(self._statements, [(self._loops[k], _LARGE) for k in (row, lane)], self._problem.scop)
        if when is None or self._problem.is_low_effort:
            return large
        versions = [(when, large.build), (when.complement().coalesce(), small.build)]
        return Candidate(large.seconds, lambda leaf: insert_versions(leaf, self._statements, versions))

    def _steps_of(self, part: Band) -> int:
        return self._model.trips(part.statements[0], self._paths[part.statements[0]])[-1]

    def _stage(self, shape: _BlockShape, values: dict[Band, list[Expr]], steps: int) -> Candidate | None:
        """Price a kernel that stages `values` in shared memory, with as many of the `steps` as fit. None if none do."""
        blocks, copies = self._make_mapping(shape), min(2, self._config.buffers or 2)
        levels = [len(self._context.loops) + position for position in shape.sides]
        most = self._config.tile_of(self._step_counter(next(iter(values)))) or self._config.tile_reduction
        limit = min(most or steps, _LINE_BYTES)
        while limit and blocks.shares:
            lengths = {part: limit if most else min(limit, self._steps_of(part)) for part in values}
            tiles = {
                part: SharedTileBuilder(self._contractions[part], operands, blocks, levels, lengths[part], copies)
                for part, operands in values.items()
            }
            if sum(tile.shared_bytes for tile in tiles.values()) <= self._model.gpu.shared_bytes:
                rest = self._demand([part for part in self._group.parts if part not in tiles], shape, 1)
                demand = Demand.total([rest, *(self._staged_demand(part, tiles[part], shape) for part in tiles)])
                seconds = self._model.kernel_seconds(demand, self._launches, self._block_count(shape), shape.threads)
                return Candidate(seconds, partial(self._build, shape, blocks, tiles))
            limit //= 2
        return None

    def _staged_demand(self, part: Band, tiles: SharedTileBuilder, shape: _BlockShape) -> Demand:
        gpu, statement, steps = self._model.gpu, part.statements[0], tiles.steps
        length = math.prod(self._model.trips(statement, self._paths[statement])[len(self._context.loops) :])
        turns = self._launches * max(1.0, length / math.prod(self._lengths[k] for k in shape.sides) / steps)
        slots = [count for _, count in shape.sides.values()]
        work = steps * (math.prod(slots) * max(1.0, OperationCounts.of(statement.body).arithmetic - 1) + sum(slots))
        fetched = sum(tile.bytes for tile in tiles.tiles) / (_CACHED if len(tiles.tiles) > 1 else 1)
        latency, all_turns = turns * (gpu.memory_cycles + 2 * work) / gpu.hertz, turns * self._block_count(shape)
        return Demand(latency, all_turns * fetched, all_turns * work * shape.threads)

    def _demand(self, parts: Sequence[Band], shape: _BlockShape, chunks: int) -> Demand:
        workers = chunks * math.prod(self._lengths[k] for k in shape.sides)
        lane = len(self._context.loops) + next(iter(shape.sides))
        return self._model.demand(parts, self._context.loops, lane, workers, self._kept)

    def _block_count(self, shape: _BlockShape) -> int:
        return math.prod(-(-self._lengths[k] // (threads * slots)) for k, (threads, slots) in shape.sides.items())

    def _make_mapping(self, shape: _BlockShape, extra: Sequence[GridAxis] = ()) -> GridMapping:
        axes, stride = [], 1
        for number, (position, (threads, slots)) in enumerate(shape.sides.items()):
            label = tree.label_of(self._loops[position], self._statements)
            share = ThreadAxis(f"offset{number}", label, threads, slots, stride, shape.runs.get(position, 1))
            axes.append(GridAxis(self._loops[position], share.size, share if share.size > 1 else None))
            stride *= threads
        return GridMapping(self._statements, [*axes, *extra], shape.threads)

    def _log(self, shape: _BlockShape, tiles: _SharedTiles, leaf: Node) -> None:
        """Log the tunable values of a kernel that is being built."""
        decisions, positions = self._problem.decisions, list(shape.sides)
        for position, (threads, _) in shape.sides.items():
            decisions.log_tile_size(self._counters[position], threads, _SIDES)
        for part, builder in tiles.items():
            decisions.log_tile_size(self._step_counter(part), builder.steps, _SIDES[2:7])
            decisions.log_value("buffers", min(2, self._config.buffers or 2), (1, 2))
        slots = [count for _, count in shape.sides.values()]
        if tiles and len(slots) > 1 and shape.runs:
            decisions.log_value("register_vectors", slots[0], _SIDES[:4])
            decisions.log_value("register_rows", slots[1], _SIDES[:4])
        elif not any(map(self._has_loops, self._group.parts)):
            decisions.log_value("register_rows", slots[-1], _SIDES[:5])
        decisions.log_order(self._loops, self._statements)
        cuts = [TiledLoop(loop, math.prod(shape.sides.get(k, (1, 1)))) for k, loop in enumerate(self._loops)]
        decisions.log_tiling(self._statements, self._context.loops, cuts, leaf)
        decisions.limits.append(partial(self._too_many_threads, positions))

    def _build(self, shape: _BlockShape, blocks: GridMapping, tiles: _SharedTiles, leaf: Node) -> Node:
        self._log(shape, tiles, leaf)
        node = blocks.launch(leaf, has_register_tile=bool(tiles) and len(blocks.shares) > 1)
        node = tree.enter_band(node, [loop for position, loop in enumerate(self._loops) if position not in shape.sides])
        pieces = {statement: blocks.restrict_to_thread(statement) for statement in self._statements}
        node, kept = thread.privatize_temporaries(node, pieces, blocks.axes, self._problem)
        kept += [reduction.array for reduction in blocks.reductions]

        def build_threads(at: Node, parts: Sequence[Band]) -> Node:
            members = [statement for part in parts for statement in part.statements]
            thread_pieces = [pieces[statement] for statement in members]
            at = blocks.spread(at, members, are_single=not any(map(self._has_loops, parts)))
            at = thread.privatize_per_thread(at, thread_pieces, blocks.reductions, folds=False, is_atomic=True)
            rest = [replace(part, loops=part.loops[self._group.shared :]) for part in parts]
            return thread.insert_thread_loops(at, rest, thread_pieces, self._problem.scop, kept)

        def build(at: Node, part: Band) -> Node:
            return tiles[part].build(at) if part in tiles else build_threads(at, [part])

        if not tiles:
            return tree.ancestor_at(build_threads(node, self._group.parts), leaf)
        return tree.ancestor_at(tree.build_sequence(node, self._group.parts, lambda part: part.statements, build), leaf)


def _power_of_two(length: int) -> int:
    """The least power of two that is at least `length`."""
    return 1 << max(0, length - 1).bit_length()
