"""Stream read-only arrays through local memory along one loop, sharing what the mesh's rows and columns can.

Nothing here looks for a matrix product: an array is broadcast along a row of the mesh because its
footprint does not depend on the column.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import islpy as isl

from polygen.common import sets
from polygen.schedule import tree
from polygen.schedule.marks import COLUMN, ROW, Action, Buffer
from polygen.schedule.transform.local_memory import LocalMemory
from polygen.schedule.transform.mesh import NotOffloadable, active_iterations
from polygen.schedule.transform.multibuffer import multibuffer, slot_of
from polygen.schedule.transform.promotion import Span, box_of, volume
from polygen.schedule.transform.transfers import transfer
from polygen.schedule.tree import Loop, Node
from polygen.scop.model.expr import Array, Condition, Expr, Index, Op, element, number
from polygen.scop.model.scop import Statement
from polygen.scop.model.types import INT, LONG


@dataclass(frozen=True)
class _Slice:
    """What one tile of the streamed loop reads of an array."""

    elements: isl.Map
    box: list[Span]
    along: str | None  # the mesh coordinate that it does not depend on


def stream(
    leaf: Node,
    statements: Sequence[Statement],
    loop: Loop,
    arrays: Sequence[Array],
    memory: LocalMemory,
    *,
    step: int,
    copies: int,
) -> tuple[Node, dict[Array, Buffer]]:
    """Tile `loop`, and bring in each tile's slices while the tile before is computed.

        band [loop / (side * step)]      of a round's shared slices, each core fetches one by DMA
          band [loop / step]             the owner broadcasts it; slices that are not shared come by DMA

    Returns the leaf inside both loops, and the buffers that hold the slices there. DMA channel 0 is
    the caller's; then come one for each copy at the outer level, and one for each at the inner.
    """
    rounds, tiles = (tree.tiles_of(loop, step * count) for count in (memory.mesh.side, 1))
    loops = [*tree.loops_above(leaf), rounds, tiles]
    slices = {array: _slice(loops, statements, array, memory) for array in arrays}
    node, fetched = _fetch_shared(tree.insert_band(leaf, [rounds]).child(0), statements, slices, memory, copies)

    node = tree.insert_band(node, [tiles]).child(0)
    active = active_iterations(loops, statements)
    slot = slot_of(active.get_space(), copies)
    channel = sets.shifted(slot, 1 + copies)
    buffers = {array: memory.allocate(node, array, "slice", own.box, copies) for array, own in slices.items()}
    starts, waits = [], []
    if fetched:
        starts.append(_on_every_core(node, active, "open_round", slot=slot))
        waits.append(_on_every_core(node, active, "wait_round", slot=slot))
    for array, own in slices.items():
        if array in fetched:
            starts.append(_broadcast(own, fetched[array], buffers[array], memory.mesh.side))
        else:
            starts.append(transfer("get", own.elements, array, buffers[array], channel, exact=False))
    if len(fetched) < len(slices):
        waits.append(_on_every_core(node, active, "wait_dma", channel=channel))
    return multibuffer(node, active, list(buffers.values()), copies, starts, waits), buffers


def _slice(loops: Sequence[Loop], statements: Sequence[Statement], array: Array, memory: LocalMemory) -> _Slice:
    elements, padded = (memory.touched(loops, statements, array, padded=flag) for flag in (False, True))
    box = box_of(padded)
    if box is None:
        raise NotOffloadable(f"one tile reads an unbounded part of '{array.label}'")
    for along in (COLUMN, ROW):
        together = box_of(padded.project_out_param_id(sets.identifier(along)))
        if together is not None and volume(together) <= volume(box):
            return _Slice(elements.project_out_param_id(sets.identifier(along)).coalesce(), together, along)
    return _Slice(elements, box, None)


def _fetch_shared(
    node: Node, statements: Sequence[Statement], slices: dict[Array, _Slice], memory: LocalMemory, copies: int
) -> tuple[Node, dict[Array, Buffer]]:
    """Each core fetches the slice whose number in the round is its own place in the row or column."""
    active = active_iterations(tree.loops_above(node), statements)
    space = active.get_space()
    outer, channel = sets.coordinates(space), sets.shifted(slot_of(space, copies), 1)
    fetched, gets = {}, []
    for array, shared in slices.items():
        if shared.along:
            own = [*outer, sets.scaled(outer[-1], memory.mesh.side).add(sets.parameter(shared.along, space))]
            box = [Span(sets.compose(span.origin, space, own), span.size) for span in shared.box]
            fetched[array] = memory.allocate(node, array, "fetched", box, copies)
            elements = sets.relation(space, own).apply_range(shared.elements).intersect_params(memory.mesh.cores)
            gets.append(transfer("get", elements, array, fetched[array], channel, exact=False))
    if not fetched:
        return node, fetched
    staging = [replace(buffer, replaces=None) for buffer in fetched.values()]  # statements read the broadcast copy
    wait = _on_every_core(node, active, "wait_dma", channel=channel)
    return multibuffer(node, active, staging, copies, gets, [wait]), fetched


def _on_every_core(node: Node, active: isl.Set, kind: str, **operands: isl.PwAff) -> Action:
    values: dict[str, Expr] = {name: Index(LONG, value) for name, value in operands.items()}
    return Action(active.set_tuple_name(tree.fresh_name(node, kind)), kind, values)


def _broadcast(shared: _Slice, source: Buffer, destination: Buffer, side: int) -> Action:
    """Every core that needs the slice expects it, and the one that fetched it sends."""
    assert shared.along is not None
    domain = shared.elements.domain().coalesce()
    space = domain.get_space()
    *outer, tile = sets.coordinates(space)
    zeros = [sets.constant(0, space)] * len(shared.box)
    operands = {
        "source": Op(LONG, "address", (element(source.array, [sets.compose(source.slot[0], space, outer), *zeros]),)),
        "destination": Op(LONG, "address", (element(destination.array, [*destination.slot, *zeros]),)),
        "bytes": number(volume(shared.box) * source.array.element.size),
        "is_owner": Condition(INT, tile.sub(sets.scaled(outer[-1], side)).eq_set(sets.parameter(shared.along, space))),
        "slot": Index(LONG, destination.slot[0]),
    }
    kind = "row_broadcast" if shared.along == COLUMN else "column_broadcast"
    return Action(domain.set_tuple_name(f"share_{destination.array.name}"), kind, operands)
