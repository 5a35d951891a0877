"""What a strategy knows about the loops around the node that it is building."""

from collections.abc import Sequence
from dataclasses import replace

import islpy as isl

from polygen.common.records import ValueRecord
from polygen.schedule.ir.bands import Band
from polygen.schedule.ir.tree import Loop
from polygen.scop.analysis.dependences import drop_carried


class ScheduleContext(ValueRecord):
    """The loops around a node, and the dependences that they do not carry.

    Tile loops are left out, since their point loops determine them.
    """

    dependences: isl.UnionMap
    loops: tuple[Loop, ...] = ()
    is_threaded: bool = False
    lanes: Loop | None = None  # the loop that should be innermost, if that is already decided
    is_cached: bool = False  # the tile is so small that strides hardly matter

    def inside(self, loops: Sequence[Loop]) -> "ScheduleContext":
        return replace(self, dependences=drop_carried(loops, self.dependences), loops=(*self.loops, *loops))

    def restrict_to(self, band: Band) -> "ScheduleContext":
        """Drop the dependences that do not link two of a band's statements."""
        return replace(self, dependences=band.select_dependences(self.dependences))
