"""Register tiles that read their operands in place, from buffers in local memory."""

import math
from collections.abc import Mapping, Sequence

import islpy as isl

from polygen.common import sets
from polygen.schedule import tree
from polygen.schedule.contraction import ACCUMULATOR, Contraction
from polygen.schedule.marks import Buffer, Stream
from polygen.schedule.strides import index_steps, unit
from polygen.schedule.transform.mesh import MeshMap
from polygen.schedule.transform.register_tile import has_vector_target, register_tile
from polygen.schedule.tree import Loop, Node
from polygen.scop.model.expr import Access, Array, Condition, Expr, Index, Local, key, pulled_back, rewrite, walk
from polygen.scop.model.scop import source_loop


def fits_local_tile(found: Contraction) -> bool:
    """Whether lanes are neighbours in the target, and padding is harmless: floating-point operations do not trap."""
    if not has_vector_target(found) or found.target.type.kind != "real":
        return False
    pending = [found.target, *found.row_values.values(), *found.lane_values.values()]
    indices = {
        id(index) for value in pending for node in walk(value) if isinstance(node, Access) for index in node.indices
    }
    for node in (node for value in pending for node in walk(value)):
        if id(node) in indices:
            if not isinstance(node, Index) or sets.only_piece(node.value) is None:
                return False
        elif isinstance(node, Index | Condition) or (
            node.type.is_integer and any(isinstance(n, Access) for n in walk(node))
        ):
            return False
    return True


def local_register_tile(
    leaf: Node,
    found: Contraction,
    outer: Sequence[Loop],
    shape: tuple[int, int, int],
    mesh: MeshMap,
    buffers: Mapping[Array, Buffer],
) -> Node:
    """Cover a core's tile with register tiles, inside the loops `outer`."""
    statement = found.statement
    sizes = shape[0], shape[1] * shape[2]
    tiles = [
        tree.tiles_of(source_loop([statement], level), size) for level, size in zip(found.levels, sizes, strict=False)
    ]
    node = tree.insert_band(leaf, [*outer, *tiles]).child(0)
    placement = mesh.placement(tree.loops_above(node), statement)

    def operands(first: list[isl.PwAff]) -> tuple[list[Stream], dict[str, Expr]]:
        streams: dict[str, Stream] = {}

        def stream(access: Access, name: str) -> Local:
            streams[name] = _stream(name, access, found, first, buffers[access.array], placement.range(), shape[2])
            return Local(access.type, name, access.array.label)

        stream(found.target, ACCUMULATOR)
        values = {
            name: rewrite(
                value, lambda part: stream(part, key(part)) if isinstance(part, Access) and part.indices else part
            )
            for name, value in (found.row_values | found.lane_values).items()
        }
        return list(streams.values()), values

    return tree.up_to(register_tile(node, found, placement, shape, operands), leaf)


def _stream(
    name: str, access: Access, found: Contraction, first: list[isl.PwAff], buffer: Buffer, active: isl.Set, lanes: int
) -> Stream:
    space = active.get_space()
    start = pulled_back(access, sets.tuple_of(space, first, sets.set_space(found.statement.depth)))
    assert isinstance(start, Access)
    sizes = [size for size in buffer.sizes if isinstance(size, int)]
    pitches = [math.prod(sizes[position + 1 :]) for position in range(len(sizes))]
    moves = [index_steps(access, unit(found.statement, level)) for level in found.levels]
    per_row, per_lane, per_step = (
        sum(pitch * (step or 0) for pitch, step in zip(pitches[len(buffer.slot) :], move, strict=True))
        for move in moves
    )
    located = buffer.locate(start, space, sets.coordinates(space)[: len(buffer.loops)])
    is_aligned = all(pitch % lanes == 0 for pitch in (per_row, per_step, *pitches[:-1])) and active.is_subset(
        located.values[-1].mod_val(sets.val(lanes)).zero_set()
    )
    return Stream(name, located, per_row, per_lane, per_step, is_aligned)
