"""Run a group of parallel bands on the mesh, with all its data staged through local memory.

mark Offload
  band [rounds of the mesh]                     each core takes one tile per round
    get what is bounded by that tile
    for each band of the group:
      stream the rest along the band's last loop
        this core's instances: point loops, or register tiles
    put what was written
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import islpy as isl

from polygen.common import sets
from polygen.schedule import tree
from polygen.schedule.bands import Band
from polygen.schedule.contraction import alike, find_contraction, register_shape
from polygen.schedule.fusion import Group
from polygen.schedule.machine import Mesh
from polygen.schedule.marks import Action, Buffer, Offload, Storage
from polygen.schedule.problem import Problem
from polygen.schedule.strides import innermost
from polygen.schedule.transform.local_memory import LocalMemory, TooLarge
from polygen.schedule.transform.local_tile import fits_local_tile, local_register_tile
from polygen.schedule.transform.mesh import MeshMap, NotOffloadable, active_iterations
from polygen.schedule.transform.promotion import box_of, is_safe_to_copy, volume
from polygen.schedule.transform.streaming import stream
from polygen.schedule.transform.transfers import transfer
from polygen.schedule.tree import Loop, Node
from polygen.scop.analysis.dependences import carries
from polygen.scop.model.expr import Array, Call, number, walk
from polygen.scop.model.scop import Statement, arrays_of

_TILE, _STEP, _LINE = 64, 32, 1024  # a core's square tile, a slice of a streamed loop, and a tile of a lone loop


@dataclass(frozen=True)
class _Sizes:
    rows: int
    columns: int
    step: int

    def smaller(self) -> Iterator["_Sizes"]:
        """This, then ever smaller tiles. Rows shrink first, since columns decide how long a DMA block is."""
        sizes = self
        while max(sizes.rows, sizes.columns, sizes.step) > 1:
            yield sizes
            name = max(("rows", "step", "columns"), key=lambda n: getattr(sizes, n) / (2 if n == "columns" else 1))
            sizes = replace(sizes, **{name: max(1, getattr(sizes, name) // 2)})
        yield sizes


def offload(leaf: Node, group: Group, problem: Problem, mesh: Mesh) -> tuple[Node, set[Array]]:
    """Build the kernel at a leaf. Also returns the temporaries that never leave local memory."""
    _check_statements(group.statements, mesh)
    for array in arrays_of(group.statements):
        if not is_safe_to_copy(group.statements, problem.scop.statements, array):
            raise NotOffloadable(f"data decides whether it touches '{array.label}', which DMA would do regardless")
    config = problem.config
    is_line = group.shared == 1 and all(len(part.loops) == 1 for part in group.parts)
    largest = _Sizes(
        (config.tile or _TILE) if group.shared > 1 else 1,
        config.tile_inner or (_LINE if is_line else _TILE),
        config.tile_reduction or _STEP,
    )
    for sizes in largest.smaller():
        kernel = _Kernel(group, problem, mesh, sizes, leaf.get_schedule_depth())
        try:
            return tree.up_to(kernel.build(leaf), leaf), kernel.temporaries
        except TooLarge:
            continue
    raise NotOffloadable("even its smallest tile does not fit LDM")


def _check_statements(statements: Sequence[Statement], mesh: Mesh) -> None:
    for statement in statements:
        for node in walk(statement.body):
            if isinstance(node, Call) and not node.in_library:
                raise NotOffloadable(f"it calls '{node.function}', which is not compiled for the CPEs")
        for effect in statement.effects:
            array = effect.access.array
            if not effect.access.is_affine or array.pointer_rank:
                raise NotOffloadable(f"it reaches '{array.label}' indirectly")
            if array.rank and (isinstance(array.steps[-1], str) or array.element.size % mesh.dma_unit):
                raise NotOffloadable(f"DMA moves runs of {mesh.dma_unit}-byte words, which '{array.label}' is not")
            if effect.is_write and not array.rank:
                raise NotOffloadable(f"it writes the scalar '{array.label}'")


class _Kernel:
    def __init__(self, group: Group, problem: Problem, mesh: Mesh, sizes: _Sizes, depth: int) -> None:
        self._group, self._problem, self._mesh, self._step = group, problem, mesh, sizes.step
        self._buffers = problem.config.buffers or 2
        self._local: dict[Array, Buffer] = {}
        self._written = {array for statement in group.statements for array in statement.writes}
        self.temporaries: set[Array] = set()

        found = {part: find_contraction(part, group.shared) for part in group.parts}
        self._tiled = alike({part: own for part, own in found.items() if own and fits_local_tile(own)})
        leader = next(iter(self._tiled.values()), None)
        tile = [sizes.rows, sizes.columns]
        if leader:
            positions = list(leader.positions[:2])
            rows, vectors = register_shape(leader, mesh.vector_registers, problem.config, rows=(1, 2, 4, 8))
            self._shape = min(rows, sizes.rows), min(vectors, max(1, sizes.columns // mesh.lanes)), mesh.lanes
            units = self._shape[0], self._shape[1] * mesh.lanes
            tile = [max(1, size // unit) * unit for size, unit in zip(tile, units, strict=True)]
        else:
            deepest = max(group.parts, key=lambda part: len(part.loops))
            lane = innermost(
                deepest.statements, deepest.loops[: group.shared], deepest.loops[group.shared :], sets.union_map([])
            )
            positions = [*[k for k in range(group.shared) if k != lane][-1:], lane]
        self._outer = [loop for position, loop in enumerate(group.loops) if position not in positions]
        self._positions = positions
        mapped = [group.loops[position] for position in positions]
        self._map = MeshMap(mesh.side, mapped, tile[-len(positions) :], depth + len(self._outer))
        self._memory = LocalMemory(self._map, mesh.local_bytes)
        self._memory.padded_domains = {own.statement: own.padded_domain for own in self._tiled.values()}

    def build(self, leaf: Node) -> Node:
        statements = self._group.statements
        node = leaf.insert_context(self._map.cores.add_dims(sets.SET, leaf.get_schedule_depth())).child(0)
        node = tree.insert_band(node, [*self._outer, *self._map.rounds]).child(0)
        node = self._stage_tile(node)
        node = tree.in_sequence(node, self._group.parts, lambda part: part.statements, self._part)
        used = [
            (array, sets.united(s.touches(array).params() for s in statements if array in s.arrays))
            for array in arrays_of(statements)
            if array not in self.temporaries
        ]
        return tree.insert_mark(tree.up_to(node, leaf), Offload(tuple(used), self._buffers))

    def _stage_tile(self, node: Node) -> Node:
        """Stage the arrays whose footprint the core's tile alone bounds."""
        loops, statements = tree.loops_above(node), self._group.statements
        for part, own in list(self._tiled.items()):
            target = own.target.array
            padding = self._memory.touched(loops, [own.statement], target, padded=True)
            padding = padding.subtract(self._memory.touched(loops, [own.statement], target, padded=False))
            if not padding.is_disjoint(self._memory.touched(loops, statements, target, padded=False)):
                # Its padding holds elements that another statement needs.
                del self._tiled[part], self._memory.padded_domains[own.statement]
        gets, puts = [], []
        for array in (array for array in arrays_of(statements) if array.rank):
            box = box_of(self._memory.touched(loops, statements, array, padded=True))
            is_small = box is not None and volume(box) * array.element.size <= self._mesh.local_bytes // 4
            if box is None and array in self._written:
                raise NotOffloadable(f"one tile writes an unbounded part of '{array.label}'")
            if box is None or not (is_small or array in self._written or not self._streams(array)):
                continue
            buffer = self._local[array] = self._memory.allocate(node, array, "tile", box)
            if self._is_private(array, loops):
                self.temporaries.add(array)
                continue
            stored = self._memory.footprint(loops, [(s, s.writes[array]) for s in statements if array in s.writes])
            needed = self._live_in(loops, array)
            gets += (
                [transfer("get", needed, array, buffer, sets.constant(0), exact=array in self._written)]
                if needed
                else []
            )
            puts += [transfer("put", stored, array, buffer, sets.constant(0), exact=True)] if stored else []
        active = active_iterations(loops, statements)
        waits = [
            Action(active.set_tuple_name(f"wait_{stem}"), "wait_dma", {"channel": number(0)}) for stem in ("in", "out")
        ]
        node = tree.insert_mark(node, Storage(tuple(self._local.values()), (*gets, *puts, *waits))).child(0)
        node = tree.graft_scan(node, [*gets, waits[0]] if gets else [])
        node = tree.graft_scan(node, [*puts, waits[1]] if puts else [], after=True)
        return tree.insert_mark(node, Storage()).child(0)  # keeps the parts' own grafts out of this sequence

    def _streams(self, array: Array) -> bool:
        users = [part for part in self._group.parts if array in arrays_of(part.statements)]
        return all(len(part.loops) > self._group.shared for part in users)

    def _is_private(self, array: Array, loops: Sequence[Loop]) -> bool:
        users = {statement for statement in self._problem.scop.statements if array in statement.arrays}
        flow = self._problem.dependences.flow.get(array, sets.union_map([]))
        return (
            array.is_temporary
            and users <= set(self._group.statements)
            and not any(carries(loop, flow) for loop in loops)
        )

    def _live_in(self, loops: Sequence[Loop], array: Array) -> isl.Map | None:
        """What a tile needs from memory: reads of values from elsewhere, and stores that may not happen."""
        needed: list[isl.Map] = []
        stored: list[isl.Map] = []
        for part in self._group.parts:
            uses = [(s, s.reads[array]) for s in part.statements if array in s.reads]
            uses += [
                (s, s.writes[array].subtract(s.certain_writes[array]) if array in s.certain_writes else s.writes[array])
                for s in part.statements
                if array in s.writes
            ]
            elements = self._memory.footprint(loops, uses)
            if elements is not None and not (
                elements.is_empty() or (stored and elements.is_subset(sets.united(stored)))
            ):
                needed.append(elements)
            certain = self._memory.footprint(
                loops, [(s, s.certain_writes[array]) for s in part.statements if array in s.certain_writes]
            )
            stored += [certain] if certain else []
        return sets.united(needed) if needed else None

    def _part(self, leaf: Node, part: Band) -> Node:
        shared = self._group.shared
        streamed = [array for array in arrays_of(part.statements) if array.rank and array not in self._local]
        own = self._tiled.get(part)
        points = [*(part.loops[position] for position in self._positions), *part.loops[shared:]]
        node, local = leaf, dict(self._local)
        if streamed:
            if len(part.loops) == shared:
                raise NotOffloadable(f"one tile reads an unbounded part of '{streamed[0].label}'")
            node = tree.insert_band(node, part.loops[shared:-1]).child(0) if len(part.loops) > shared + 1 else node
            node, slices = stream(
                node, part.statements, part.loops[-1], streamed, self._memory, step=self._step, copies=self._buffers
            )
            local |= slices
            points = [*points[: len(self._positions)], part.loops[-1]]
        node = self._map.keep_own(node, part.statements)
        if own:
            outer = [] if streamed else part.loops[shared:-1]
            return tree.up_to(local_register_tile(node, own, outer, self._shape, self._map, local), leaf)
        if not part.has_inner_loops:
            fastest = innermost(part.statements, points, tree.loops_above(node), sets.union_map([]))
            points.append(points.pop(fastest))
        return tree.up_to(replace(part, loops=tuple(points)).planted(node), leaf)
