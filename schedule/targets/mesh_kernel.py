"""Run a group of parallel bands on the mesh, with all its data staged through local memory.

    mark Offload
      band [rounds of the mesh]                     each core takes one tile per round
        get what is bounded by that tile
        for each band of the group:
          band [streamed loop / (side * step)]      each core fetches one slice of what it shares
            band [streamed loop / step]             the owner broadcasts it; other data comes by DMA
              this core's instances: point loops, or register tiles
        put what was written

Both streaming loops are multi-buffered. Nothing here looks for a matrix product: an array is
broadcast along a row of the mesh because its footprint does not depend on the column.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import islpy as isl

from polygen.common import sets
from polygen.schedule import tree
from polygen.schedule.bands import Band
from polygen.schedule.contraction import find_contraction, register_shape
from polygen.schedule.fusion import Group
from polygen.schedule.machine import Mesh
from polygen.schedule.marks import COLUMN, ROW, Action, Buffer, Offload, Storage
from polygen.schedule.problem import Problem
from polygen.schedule.strides import innermost
from polygen.schedule.transform.local_tile import fits_local_tile, local_register_tile
from polygen.schedule.transform.mesh import MeshMap
from polygen.schedule.transform.multibuffer import multibuffer, slot_of
from polygen.schedule.transform.promotion import Span, box_of, is_safe_to_copy, new_buffer, united
from polygen.schedule.transform.transfers import NotContiguous, transfer
from polygen.schedule.tree import Loop, Node
from polygen.scop.analysis.dependences import carries
from polygen.scop.model.expr import Array, Call, Condition, Expr, Index, Op, element, number, walk
from polygen.scop.model.scop import Statement, arrays_of
from polygen.scop.model.types import INT, LONG

_TILE, _STEP, _LINE = 64, 32, 1024  # a core's square tile, a slice of a streamed loop, and a tile of a lone loop
_ALIGNMENT = 64


class NotOffloadable(Exception):
    """The argument says why."""


class _TooLarge(Exception):
    pass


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
        except _TooLarge:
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
        self._bytes = 0
        self._local: dict[Array, Buffer] = {}
        self._written = {array for statement in group.statements for array in statement.writes}
        self.temporaries: set[Array] = set()

        found = {part: find_contraction(part, group.shared) for part in group.parts}
        usable = {part: own for part, own in found.items() if own and fits_local_tile(own)}
        leader = next(iter(usable.values()), None)
        self._tiled = {
            part: own for part, own in usable.items() if leader and own.positions[:2] == leader.positions[:2]
        }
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

    def _footprint(self, loops: Sequence[Loop], relations: Sequence[tuple[Statement, isl.Map]]) -> isl.Map | None:
        parts = [
            self._map.placement(loops, statement).reverse().apply_range(relation) for statement, relation in relations
        ]
        return united(parts) if parts else None

    def _touched(
        self, loops: Sequence[Loop], statements: Sequence[Statement], array: Array, *, padded: bool
    ) -> isl.Map:
        """With `padded`, also what register tiles touch beyond the domain's edge."""
        tiled = {own.statement: own for own in self._tiled.values()} if padded else {}
        users = [
            replace(s, domain=tiled[s].padded_domain) if s in tiled else s for s in statements if array in s.arrays
        ]
        elements = self._footprint(loops, [(user, user.touches(array)) for user in users])
        assert elements is not None
        return elements

    def _buffer(self, node: Node, array: Array, suffix: str, box: Sequence[Span], copies: int | None) -> Buffer:
        slot = () if copies is None else (slot_of(sets.set_space(node.get_schedule_depth()), copies),)
        sizes = (*([] if copies is None else [copies]), *(span.size for span in box))
        local = new_buffer(node, array, suffix, len(sizes))
        buffer = Buffer(local, sizes, array, slot, tuple(span.origin for span in box), tuple(tree.loops_above(node)))
        self._bytes += -(-(buffer.bytes or 0) // _ALIGNMENT) * _ALIGNMENT
        if self._bytes > self._mesh.local_bytes:
            raise _TooLarge
        return buffer

    def _stage_tile(self, node: Node) -> Node:
        """Stage the arrays whose footprint the core's tile alone bounds."""
        loops, statements = tree.loops_above(node), self._group.statements
        for part, own in list(self._tiled.items()):
            target = own.target.array
            padding = self._touched(loops, [own.statement], target, padded=True)
            padding = padding.subtract(self._touched(loops, [own.statement], target, padded=False))
            if not padding.is_disjoint(self._touched(loops, statements, target, padded=False)):
                del self._tiled[part]  # its padding holds elements that another statement needs
        gets, puts = [], []
        for array in (array for array in arrays_of(statements) if array.rank):
            box = box_of(self._touched(loops, statements, array, padded=True))
            is_small = box is not None and _volume(box) * array.element.size <= self._mesh.local_bytes // 4
            if box is None and array in self._written:
                raise NotOffloadable(f"one tile writes an unbounded part of '{array.label}'")
            if box is None or not (is_small or array in self._written or not self._streams(array)):
                continue
            buffer = self._local[array] = self._buffer(node, array, "tile", box, None)
            if self._is_private(array, loops):
                self.temporaries.add(array)
                continue
            stored = self._footprint(loops, [(s, s.writes[array]) for s in statements if array in s.writes])
            needed = self._live_in(loops, array)
            gets += [self._transfer("get", needed, array, buffer, sets.constant(0))] if needed else []
            puts += [self._transfer("put", stored, array, buffer, sets.constant(0))] if stored else []
        active = self._active(loops, statements)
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
                (s, s.writes[array].subtract(s.certain_writes.get(array) or _nothing(s.writes[array])))
                for s in part.statements
                if array in s.writes
            ]
            elements = self._footprint(loops, uses)
            if elements is not None and not (elements.is_empty() or (stored and elements.is_subset(united(stored)))):
                needed.append(elements)
            certain = self._footprint(
                loops, [(s, s.certain_writes[array]) for s in part.statements if array in s.certain_writes]
            )
            stored += [certain] if certain else []
        return united(needed) if needed else None

    def _transfer(self, kind: str, elements: isl.Map, array: Array, buffer: Buffer, channel: isl.PwAff) -> Action:
        try:
            return transfer(kind, elements, array, buffer, channel, exact=array in self._written)
        except NotContiguous:
            raise NotOffloadable(f"it updates '{array.label}' with gaps, which DMA would overwrite") from None

    @staticmethod
    def _active(loops: Sequence[Loop], statements: Sequence[Statement]) -> isl.Set:
        """The iterations in which any core has work."""
        return sets.united(tree.placement(loops, statement).range() for statement in statements)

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
            node = self._stream(node, part, streamed, local)
            points = [*points[: len(self._positions)], part.loops[-1]]
        node = self._map.keep_own(node, part.statements)
        if own:
            outer = [] if streamed else part.loops[shared:-1]
            return tree.up_to(local_register_tile(node, own, outer, self._shape, self._map, local), leaf)
        if not part.has_inner_loops:
            fastest = innermost(part.statements, points, tree.loops_above(node), sets.union_map([]))
            points.append(points.pop(fastest))
        return tree.up_to(replace(part, loops=tuple(points)).planted(node), leaf)

    def _stream(self, node: Node, part: Band, arrays: list[Array], local: dict[Array, Buffer]) -> Node:
        """Tile the band's last loop, and bring in each tile's slice of `arrays` while the one before is computed."""
        side, statements, copies = self._mesh.side, part.statements, self._buffers
        slices, rounds = (tree.tiles_of(part.loops[-1], self._step * count) for count in (1, side))
        loops = [*tree.loops_above(node), rounds, slices]
        slabs = {array: self._slab(loops, part, array) for array in arrays}
        node = tree.insert_band(node, [rounds]).child(0)
        space = sets.set_space(len(loops) - 1)
        outer = sets.coordinates(space)

        # Of the `side` slices in a round, each core fetches the one whose number is its place in the row or column.
        staged: dict[Array, Buffer] = {}
        gets = []
        for array, slab in slabs.items():
            if slab.along:
                own = [*outer, sets.scaled(outer[-1], side).add(sets.parameter(slab.along, space))]
                box = [Span(sets.compose(span.origin, space, own), span.size) for span in slab.box]
                staged[array] = self._buffer(node, array, "fetched", box, copies)
                elements = sets.relation(space, own).apply_range(slab.elements).intersect_params(self._map.cores)
                gets.append(
                    self._transfer("get", elements, array, staged[array], sets.shifted(slot_of(space, copies), 1))
                )
        if staged:
            buffers = [replace(buffer, replaces=None) for buffer in staged.values()]
            wait: dict[str, Expr] = {"channel": Index(LONG, sets.shifted(slot_of(space, copies), 1))}
            node = self._pipelined(node, statements, buffers, gets, [("wait_dma", wait)])

        node = tree.insert_band(node, [slices]).child(0)
        space = sets.set_space(len(loops))
        slot, active = Index(LONG, slot_of(space, copies)), self._active(loops, statements)
        channel = sets.shifted(slot.value, 1 + copies)
        starts = (
            [Action(active.set_tuple_name(tree.fresh_name(node, "open")), "open_round", {"slot": slot})]
            if staged
            else []
        )
        for array, slab in slabs.items():
            local[array] = self._buffer(node, array, "slice", slab.box, copies)
            if slab.along:
                starts.append(_broadcast(slab, staged[array], local[array], side))
            else:
                starts.append(self._transfer("get", slab.elements, array, local[array], channel))
        waits: list[tuple[str, dict[str, Expr]]] = [("wait_round", {"slot": slot})] if staged else []
        waits += [("wait_dma", {"channel": Index(LONG, channel)})] if len(staged) < len(slabs) else []
        return self._pipelined(node, statements, [local[array] for array in arrays], starts, waits)

    def _slab(self, loops: Sequence[Loop], part: Band, array: Array) -> "_Slab":
        elements, padded = (self._touched(loops, part.statements, array, padded=flag) for flag in (False, True))
        box = box_of(padded)
        if box is None:
            raise NotOffloadable(f"one tile reads an unbounded part of '{array.label}'")
        for along in (COLUMN, ROW):
            together = box_of(padded.project_out_param_id(sets.identifier(along)))
            if together is not None and _volume(together) <= _volume(box):
                return _Slab(elements.project_out_param_id(sets.identifier(along)).coalesce(), together, along)
        return _Slab(elements, box, None)

    def _pipelined(
        self,
        node: Node,
        statements: Sequence[Statement],
        buffers: list[Buffer],
        starts: list[Action],
        waits: list[tuple[str, dict[str, Expr]]],
    ) -> Node:
        active = self._active(tree.loops_above(node), statements)
        ends = [Action(active.set_tuple_name(tree.fresh_name(node, kind)), kind, operands) for kind, operands in waits]
        return multibuffer(node, active, buffers, self._buffers, starts, ends)


@dataclass(frozen=True)
class _Slab:
    """What one slice of a streamed loop reads of an array."""

    elements: isl.Map
    box: list[Span]
    along: str | None  # the mesh coordinate that it does not depend on


def _broadcast(slab: _Slab, source: Buffer, destination: Buffer, side: int) -> Action:
    """Every core that needs the slice expects it, and the one that fetched it sends."""
    assert slab.along is not None
    domain = slab.elements.domain().coalesce()
    space = domain.get_space()
    *outer, piece = sets.coordinates(space)
    is_owner = piece.sub(sets.scaled(outer[-1], side)).eq_set(sets.parameter(slab.along, space))
    zeros = [sets.constant(0, space)] * len(slab.box)
    slots = [sets.compose(source.slot[0], space, outer), destination.slot[0]]
    ends = [
        Op(LONG, "address", (element(b.array, [slot, *zeros]),))
        for b, slot in zip((source, destination), slots, strict=True)
    ]
    operands = {
        "source": ends[0],
        "destination": ends[1],
        "bytes": number(_volume(slab.box) * source.array.element.size),
        "is_owner": Condition(INT, is_owner),
        "slot": Index(LONG, slots[1]),
    }
    kind = "row_broadcast" if slab.along == COLUMN else "column_broadcast"
    return Action(domain.set_tuple_name(f"share_{destination.array.name}"), kind, operands)


def _volume(box: Sequence[Span]) -> int:
    return math.prod(span.size for span in box)


def _nothing(like: isl.Map) -> isl.Map:
    return isl.Map.empty(like.get_space())
