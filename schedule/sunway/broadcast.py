"""Share slices along the mesh's rows and columns, so that each crosses the memory bus once.

    band [loop / (side * step)]      of a round's shared slices, each core fetches one by DMA
      band [loop / step]             the owner broadcasts it

Nothing here looks for a matrix product: a slice is broadcast along a row of the mesh because its
footprint does not depend on the column.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import islpy as isl

from polygen.common import sets
from polygen.common.records import Record
from polygen.schedule.analysis.footprints import BoxSide, Visit, box_of, volume
from polygen.schedule.analysis.references import ReferenceGroup
from polygen.schedule.ir.marks import COLUMN, ROW, Action, Buffer, BufferCopy, address
from polygen.schedule.sunway.dma import RequestBuilder
from polygen.schedule.sunway.local_memory import LocalMemoryAllocator
from polygen.schedule.sunway.mesh import MeshMapping
from polygen.schedule.transform.multibuffer import PipelineSteps, StepTransfers
from polygen.scop.model.expr import Condition, Index, element, number
from polygen.scop.model.types import INT, LONG


class SharedSlice(Record):
    """A slice that is only read, and is the same for all values of the mesh coordinate `along`."""

    group: ReferenceGroup
    elements: isl.Map
    box: list[BoxSide]
    along: str


def find_shared_slice(group: ReferenceGroup) -> SharedSlice | None:
    elements = group.footprint(lambda ref: ref.reads)
    for along in (COLUMN, ROW) if elements else ():
        box = box_of(sets.project_out_params(group.extent, [along]))
        if elements and box and volume(box) <= group.volume:
            return SharedSlice(group, sets.project_out_params(elements, [along]).coalesce(), box, along)
    return None


def fetch(
    slices: Sequence[SharedSlice], visit: Visit, rounds: PipelineSteps, tiles: MeshMapping, memory: LocalMemoryAllocator
) -> tuple[StepTransfers, dict[SharedSlice, Buffer]]:
    """Build a round's gets: each core gets the slice whose number is its own place in the row or column."""
    space, channel, traffic = rounds.active.get_space(), memory.channel(rounds), StepTransfers()
    outer, fetched = sets.coordinates(space), {}
    for shared in slices:
        array = shared.group.array
        step = [*outer, sets.scale(outer[-1], tiles.side).add(sets.parameter(shared.along, space))]
        box = [BoxSide(sets.compose(span.origin, space, step), span.size) for span in shared.box]
        fetched[shared] = memory.allocate_box(array, "fetched", box, visit, rounds)
        elements = sets.relation(space, step).apply_range(shared.elements).intersect_params(tiles.cores)
        traffic.starts.append(RequestBuilder("get", array, fetched[shared], channel).move(elements))
        memory.in_main_memory.add(array)
    traffic.buffers = [replace(buffer, replaces=None) for buffer in fetched.values()]  # statements read the broadcast
    traffic.waits = [rounds.wait(memory.fresh_name("arrive"), "wait_dma", channel=channel)]
    return traffic, fetched


def broadcast(
    fetched: Mapping[SharedSlice, Buffer], steps: PipelineSteps, memory: LocalMemoryAllocator, into: StepTransfers
) -> None:
    """Add the broadcasts to a step's other traffic."""
    channels = {"sent": memory.channel(steps), "received": memory.channel(steps)}
    into.starts.append(steps.make_action(memory.fresh_name("open"), "open_round", **channels))
    into.waits.append(steps.wait(memory.fresh_name("close"), "wait_round", **channels))
    for shared, source in fetched.items():
        buffer = memory.allocate_box(shared.group.array, "slice", shared.box, shared.group.visit, steps)
        into.buffers.append(replace(buffer, serves=shared.group.names))
        into.starts.append(_build_broadcast(shared, source, buffer, channels, memory.mesh.side))


def _build_broadcast(
    shared: SharedSlice, source: Buffer, destination: Buffer, channels: dict[str, isl.PwAff], side: int
) -> Action:
    """Build one broadcast: every core that needs the slice expects it, and the one that fetched it sends."""
    domain = shared.elements.domain().coalesce()
    space = domain.get_space()
    *outer, tile = sets.coordinates(space)
    zeros = [sets.constant(0, space)] * (len(source.sizes) - len(source.slot))
    local = element(destination.array, [*destination.slot, *zeros])
    operands = {
        "source": address(element(source.array, [*(sets.compose(s, space, outer) for s in source.slot), *zeros])),
        "destination": address(local),
        "bytes": number(volume(shared.box) * source.element_bytes),
        "is_owner": Condition(INT, tile.sub(sets.scale(outer[-1], side)).eq_set(sets.parameter(shared.along, space))),
        **{name: Index(LONG, channel) for name, channel in channels.items()},
    }
    kind = "row_broadcast" if shared.along == COLUMN else "column_broadcast"
    first = element(shared.group.array, [span.origin for span in shared.box])
    transfer = BufferCopy(True, local, first, tuple(number(span.size) for span in shared.box))
    domain = domain.set_tuple_name(f"share_{destination.array.name}")
    return Action(domain, kind, operands, transfer=transfer, channel=Index(LONG, channels["received"]))
