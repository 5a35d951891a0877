"""One core's local memory: which elements go there, in which buffers, and whether they fit."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import islpy as isl

from polygen.common import sets
from polygen.schedule import tree
from polygen.schedule.marks import Buffer
from polygen.schedule.transform.mesh import MeshMap
from polygen.schedule.transform.multibuffer import slot_of
from polygen.schedule.transform.promotion import Span, new_buffer
from polygen.schedule.tree import Loop, Node
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Statement

_ALIGNMENT = 64


class TooLarge(Exception):
    """The buffers do not fit; smaller tiles may."""


class LocalMemory:
    def __init__(self, mesh: MeshMap, capacity: int) -> None:
        self.mesh = mesh
        self.padded_domains: dict[Statement, isl.Set] = {}  # of the statements that register tiles compute
        self._free = capacity

    def footprint(self, loops: Sequence[Loop], uses: Iterable[tuple[Statement, isl.Map]]) -> isl.Map | None:
        """From the values of `loops` to the elements that this core's instances use, or None if there is no use."""
        parts = [self.mesh.placement(loops, statement).reverse().apply_range(use) for statement, use in uses]
        return sets.united(parts) if parts else None

    def touched(self, loops: Sequence[Loop], statements: Sequence[Statement], array: Array, *, padded: bool) -> isl.Map:
        """With `padded`, also what register tiles touch beyond the domain's edge."""
        domains = self.padded_domains if padded else {}
        users = [replace(s, domain=domains[s]) if s in domains else s for s in statements if array in s.arrays]
        elements = self.footprint(loops, [(user, user.touches(array)) for user in users])
        assert elements is not None
        return elements

    def allocate(self, node: Node, array: Array, suffix: str, box: Sequence[Span], copies: int | None = None) -> Buffer:
        """A buffer for use at `node`. With `copies`, they rotate along the loop above it."""
        slot = () if copies is None else (slot_of(sets.set_space(node.get_schedule_depth()), copies),)
        sizes = (*([] if copies is None else [copies]), *(span.size for span in box))
        local = new_buffer(node, array, suffix, len(sizes))
        buffer = Buffer(local, sizes, array, slot, tuple(span.origin for span in box), tuple(tree.loops_above(node)))
        self._free -= -(-(buffer.bytes or 0) // _ALIGNMENT) * _ALIGNMENT
        if self._free < 0:
            raise TooLarge
        return buffer
