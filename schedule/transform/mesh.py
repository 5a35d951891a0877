"""Deal the tiles of parallel loops out to a mesh of cores."""

from collections.abc import Sequence
from dataclasses import dataclass

import islpy as isl

from polygen.common import sets
from polygen.schedule import tree
from polygen.schedule.marks import COLUMN, ROW
from polygen.schedule.tree import Loop, Node
from polygen.scop.model.scop import Statement


class NotOffloadable(Exception):
    """The argument says why."""


def active_iterations(loops: Sequence[Loop], statements: Sequence[Statement]) -> isl.Set:
    """The values of some loops at which any core has work."""
    return sets.united(tree.placement(loops, statement).range() for statement in statements)


@dataclass(frozen=True)
class _Axis:
    loop: Loop
    size: int  # of one core's tile
    cores: int
    core: isl.PwAff  # this core's number along the axis

    @property
    def rounds(self) -> Loop:
        return tree.tiles_of(self.loop, self.size * self.cores)


class MeshMap:
    """Two loops go to the rows and the columns; a single one goes to all cores in turn.

    Every core runs every round, even with no tile in it, because barriers and broadcasts need all of
    them. So the filter that picks a core's instances goes *below* the communication.
    """

    def __init__(self, side: int, loops: Sequence[Loop], sizes: Sequence[int], depth: int) -> None:
        row, column = sets.parameter(ROW), sets.parameter(COLUMN)
        self.side = side
        self.cores = sets.between(row, 0, side - 1).intersect(sets.between(column, 0, side - 1))
        self._depth = depth  # of the first loop over rounds
        if len(loops) == 1:
            self._axes = [_Axis(loops[0], sizes[0], side * side, sets.scaled(row, side).add(column))]
        else:
            self._axes = [
                _Axis(loop, size, side, core) for loop, size, core in zip(loops, sizes, (row, column), strict=True)
            ]

    @property
    def rounds(self) -> list[Loop]:
        return [axis.rounds for axis in self._axes]

    def placement(self, loops: Sequence[Loop], statement: Statement) -> isl.Map:
        """From this core's instances of a statement to the values of the loops above."""
        space = sets.set_space(len(loops))
        result = tree.placement(loops, statement).intersect_params(self.cores)
        for position, axis in enumerate(self._axes, self._depth):
            tile = sets.scaled(sets.coordinate(space, position), axis.cores).add(sets.on_space(axis.core, space))
            start = sets.scaled(tile, axis.size)
            value = tree.loop_for(axis.loop, statement).set_tuple_id(sets.IN, statement.domain.get_tuple_id())
            result = result.intersect(value.ge_map(start)).intersect(value.lt_map(sets.shifted(start, axis.size)))
        return result

    def keep_own(self, node: Node, statements: Sequence[Statement]) -> Node:
        """Filter a subtree down to this core's instances. Returns the subtree."""
        loops = tree.loops_above(node)[: self._depth + len(self._axes)]
        own = sets.union_set(self.placement(loops, statement).domain() for statement in statements)
        return node.insert_filter(own).child(0)
