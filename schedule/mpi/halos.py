"""Halo widths of a phase. They decide its peers, what can overlap its messages, and the shape of the grid."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import islpy as isl

from polygen.common import sets
from polygen.common.records import ValueRecord
from polygen.schedule.mpi.flows import Accesses, ValueFlow
from polygen.schedule.mpi.layouts import as_halo_width
from polygen.schedule.mpi.messages import MessagePlanner
from polygen.schedule.mpi.model import Phase
from polygen.scop.model.expr import Array


class HaloSide(NamedTuple):
    """The layers at one end of a block, along one axis, that hold all values sent in that direction."""

    width: int | None  # None if there is no bound
    wraps: bool = False  # some go to the far end of the whole range, as on a ring


class Halo(ValueRecord):
    """How far from a block's surface the values lie that a phase sends."""

    sides: list[tuple[HaloSide, HaloSide]]  # low and high, for each axis
    is_aligned: bool  # all readers are in the writer's layout

    @property
    def has_edge(self) -> bool:
        """Whether the values to send are all near the surface of a block."""
        return self.is_aligned and all(side.width is not None for pair in self.sides for side in pair)

    @property
    def reach(self) -> int | None:
        """The greatest distance between blocks that exchange a message, or None if there is no bound."""
        sides = [side for pair in self.sides for side in pair]
        is_near = self.has_edge and not any(side.wraps for side in sides)
        return max(side.width or 0 for side in sides) if is_near else None


def halo_of(phase: Phase, flows: Sequence[ValueFlow], planner: MessagePlanner, context: isl.Set) -> Halo:
    assert phase.layout is not None
    sides, is_aligned = [[HaloSide(0), HaloSide(0)] for _ in phase.axes], True
    for flow in flows:
        reader = planner.reader(flow.sink, flow.array)
        is_aligned &= reader.layout is phase.layout
        moves = flow.pairs.intersect_params(context).apply_domain(phase.positions(flow.source))
        ends = moves.apply_range(reader.positions(flow.sink)).wrap().flatten()
        space = ends.get_space()
        values, count = sets.coordinates(space), len(phase.axes)
        for axis, (first, last) in enumerate(phase.layout.ends):
            if axis >= len(reader.axes):
                sides[axis] = [HaloSide(None), HaloSide(None)]
                continue
            source, sink = values[axis], values[count + axis]
            inside = [source.sub(sets.on_space(first, space)), sets.on_space(last, space).sub(source)]
            for side, distance in enumerate((source.sub(sink), sink.sub(source))):
                leaving = ends.intersect(distance.pos_set())
                if (width := as_halo_width(sets.maximum_of(distance.intersect_domain(leaving)))) is not None:
                    sides[axis][side] = _widen(sides[axis][side], HaloSide(width))
                else:
                    depth = as_halo_width(sets.maximum_of(inside[1 - side].intersect_domain(leaving)))
                    wrapping = HaloSide(None if depth is None else depth + 1, wraps=True)
                    sides[axis][1 - side] = _widen(sides[axis][1 - side], wrapping)
    return Halo([(low, high) for low, high in sides], is_aligned)


def _widen(a: HaloSide, b: HaloSide) -> HaloSide:
    return HaloSide(None if a.width is None or b.width is None else max(a.width, b.width), a.wraps or b.wraps)


class ReadOffsets(NamedTuple):
    """The offsets, `low` to `high`, from an instance's position on an axis to what it reads in one dimension."""

    axis: int  # -1 if the elements follow none
    low: int = 0
    high: int = 0


def read_offsets_of(phase: Phase, array: Array, parts: Sequence[Accesses], context: isl.Set) -> list[ReadOffsets]:
    """Return the offsets of some of a phase's reads, for each dimension of the array."""
    moves = (reads.intersect_params(context).apply_domain(phase.positions(statement)) for statement, reads in parts)
    pairs = reduce(isl.Set.union, (move.reset_tuple_id(sets.OUT).wrap().flatten() for move in moves))
    point = sets.coordinates(pairs.get_space())

    def along(dimension: int, axis: int) -> ReadOffsets | None:
        gap = point[len(phase.axes) + dimension].sub(point[axis]).intersect_domain(pairs)
        below, above = (as_halo_width(sets.maximum_of(distance)) for distance in (gap.neg(), gap))
        return None if below is None or above is None else ReadOffsets(axis, -below, above)

    options = ((along(dimension, axis) for axis in range(len(phase.axes))) for dimension in range(array.rank))
    return [min(filter(None, found), key=lambda o: o.high - o.low, default=ReadOffsets(-1)) for found in options]
