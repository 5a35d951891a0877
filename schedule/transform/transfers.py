"""The DMA requests that move a footprint between main memory and a buffer."""

import islpy as isl

from polygen.common import sets
from polygen.schedule.marks import Action, Buffer
from polygen.schedule.transform.mesh import NotOffloadable
from polygen.scop.model.expr import Array, Index, Op, element, number
from polygen.scop.model.types import LONG


def transfer(kind: str, elements: isl.Map, array: Array, buffer: Buffer, channel: isl.PwAff, *, exact: bool) -> Action:
    """Move `elements`, a function of the loops above, as strided blocks where they are a rectangle and else by rows.

    Unless `exact`, holes within a row are moved too: they lie between two elements that exist.
    """
    for block_rank in range(min(2, array.rank), 0, -1):
        outer = array.rank - block_rank
        blocks = elements.reset_tuple_id(sets.OUT).move_dims(sets.IN, elements.dim(sets.IN), sets.OUT, 0, outer)
        domain = blocks.domain().coalesce()
        first, last = ([bound(k).coalesce() for k in range(block_rank)] for bound in (blocks.dim_min, blocks.dim_max))
        if _box(blocks.get_space(), first, last).is_subset(blocks) or (block_rank == 1 and not exact):
            break
    else:
        raise NotOffloadable(f"it updates '{array.label}' with gaps, which DMA would overwrite")
    space, depth = domain.get_space(), elements.dim(sets.IN)
    loops = sets.coordinates(space)[:depth]
    memory = element(array, [*sets.coordinates(space)[depth:], *first])
    local = buffer.locate(memory, space, loops)
    counts = [Index(LONG, sets.shifted(high.sub(low), 1).coalesce()) for low, high in zip(first, last, strict=True)]
    operands = {
        "local": Op(LONG, "address", (local,)),
        "memory": Op(LONG, "address", (memory,)),
        "rows": counts[0] if block_rank == 2 else number(1),
        "row_bytes": Index(LONG, sets.scaled(counts[-1].value, array.element.size)),
        "local_pitch": Op(LONG, "pitch", (local,)) if block_rank == 2 else number(0),
        "memory_pitch": Op(LONG, "pitch", (memory,)) if block_rank == 2 else number(0),
        "channel": Index(LONG, sets.compose(channel, space, loops)),
    }
    return Action(domain.set_tuple_name(f"{kind}_{buffer.array.name}"), kind, operands)


def _box(space: isl.Space, first: list[isl.PwAff], last: list[isl.PwAff]) -> isl.Map:
    box = isl.Map.universe(space)
    for index, low, high in zip(sets.coordinates(space.range()), first, last, strict=True):
        box = box.intersect(low.le_map(index)).intersect(high.ge_map(index))
    return box
