"""The marks and actions of a GPU's kernels.

Blocks and threads are not loops of the tree. A mark sets parameters, and a filter below it keeps the instances
that those select. So isl sees no remainders, and all that stands above a thread's mark is the same for a whole block.
"""

from collections.abc import Mapping
from dataclasses import field

import islpy as isl

from polygen.common.records import Record, ValueRecord
from polygen.schedule.ir.marks import Action, DeviceMapping, KernelLaunch, Reduction
from polygen.schedule.ir.tree import Loop
from polygen.scop.model.expr import Array


class ThreadAxis(ValueRecord):
    """One side of a tile, and how a block's threads share its offsets 0, 1, 2...

    Each thread takes `run` neighbours in turn, until it has `slots` of them. Threads whose numbers are `stride`
    apart are neighbours along this side.
    """

    name: str  # of the parameter for the offset
    label: str
    threads: int = 1
    slots: int = 1
    stride: int = 1
    run: int = 1

    @property
    def size(self) -> int:
        return self.threads * self.slots

    @property
    def slot_name(self) -> str:
        return f"{self.name}_slot"


class GridLaunch(KernelLaunch, Record):
    """The subtree is a kernel. Each block takes one tile of a box, with the parameters `tile_name(k)` set."""

    threads: int
    labels: tuple[str, ...]  # of the sides of the box; neighbouring blocks differ in the first
    bounds: str  # the `BOUNDS` action before it
    launches: isl.Set
    parallel_loops: tuple[Loop, ...] = ()  # only the `reductions` order instances that differ in one of these
    reductions: tuple[Reduction, ...] = ()
    has_register_tile: bool = False
    exchanged: frozenset[Array] = frozenset()  # a thread may read what another wrote to these


class SlotLoops(ValueRecord):
    """Each thread runs the subtree once for each of its slots."""

    shares: tuple[ThreadAxis, ...]
    # A `BOUNDS` action before it, if any, whose `is_whole` says that each statement runs once in every slot.
    test: str = ""


class ThreadLoop(DeviceMapping, ValueRecord):
    """A block's threads take the values of `parameter` cyclically. Without one, the first thread runs the subtree."""

    parameter: str | None = None
    label: str = ""
    bounds: str = ""
    reductions: tuple[Reduction, ...] = ()
    parallel_loops: tuple[Loop, ...] = field(default=(), compare=False)  # the one whose values `parameter` takes


class ThreadAction(Action):
    """An action that each thread does for all its slots if `is_whole` holds, or else for those where `when` does.

    A "fetch" gives `to` a `value`, or else zero. A "do" runs a `body`; so does "steps", whose first share is the steps.
    """

    shares: tuple[ThreadAxis, ...] = ()
    words: Mapping[str, object] = field(default_factory=dict)  # arguments for the template that are not expressions


BARRIER = "barrier"
