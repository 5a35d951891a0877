"""Overlap transfers with computation: gets start early and puts finish late, in rotating copies of their buffers.

With two copies, and gets one step ahead:

    for t                          for t
      get(t); wait                   if t is first: get(t)
      compute(t)          =>         get(t + 1); wait for get(t)
      put(t); wait                   wait for put(t - 2); compute(t)
                                     put(t)

Each copy has a channel for its gets and one for its puts. A put is waited for just before its copy
is used again, or else when the kernel ends.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import islpy as isl

from polygen.common import sets
from polygen.common.records import ValueRecord
from polygen.schedule.ir import tree
from polygen.schedule.ir.marks import SLOT, Action, Buffer, Storage, ahead_name
from polygen.schedule.ir.tree import Node
from polygen.scop.model.expr import Expr, Index
from polygen.scop.model.types import LONG


class Buffering(ValueRecord):
    """How many rotating copies a buffer has, and how far its transfers move."""

    copies: int = 1
    ahead: int = 0  # steps by which a get precedes its use: fewer than `copies`
    late: int | None = None  # steps for which a put may stay in flight; None for as long as its copy is not needed


def legal_lead(flows: Sequence[tuple[isl.Map, isl.Map]], wanted: int) -> int:
    """The most steps, up to `wanted`, by which gets can move without passing a put of the same element.

    Each of the `flows` is the footprint of a step's gets, and that of its puts.
    """
    for lead in range(1, wanted + 1):
        for got, put in flows:
            if not sets.advance_last(put.get_space().domain(), lead).apply_range(got).is_disjoint(put):
                return lead - 1
    return wanted


class PipelineSteps(ValueRecord):
    """A software pipeline's steps: the iterations of the loop above a node, or the turns of a cyclic distribution."""

    pipeline: Buffering
    active: isl.Set  # the values of the loops above at which there is a step
    tiles: Sequence[str] | None = None  # the parameters of a `CyclicDistribution`

    def slot(self, back: int = 0) -> isl.PwAff:
        """Which copy serves a step, or the one that was `back` steps earlier."""
        space, copies = self.active.get_space(), self.pipeline.copies
        if copies == 1:
            return sets.constant(0, space)
        step = sets.coordinates(space)[-1] if self.tiles is None else sets.parameter(SLOT, space)
        return step if self.tiles is not None and not back else sets.shift(step, -back).mod_val(sets.val(copies))

    def make_action(self, name: str, kind: str, **operands: isl.PwAff) -> Action:
        """Make an action that every core runs in every step."""
        values: dict[str, Expr] = {key: Index(LONG, value) for key, value in operands.items()}
        return Action(self.active.set_tuple_name(name), kind, values)

    def wait(self, name: str, kind: str, **channels: isl.PwAff) -> Action:
        """Make an action that waits in every step. The data arrives on the last of its `channels`."""
        return replace(self.make_action(name, kind, **channels), channel=Index(LONG, [*channels.values()][-1]))


@dataclass
class StepTransfers:
    """One step's transfers and waits, before software pipelining shifts them."""

    buffers: list[Buffer] = field(default_factory=list)
    starts: list[Action] = field(default_factory=list)  # these run ahead
    waits: list[Action] = field(default_factory=list)
    finishes: list[Action] = field(default_factory=list)
    is_single_buffered: bool = False  # the gets have one destination, which the waits have to empty first


def multibuffer(node: Node, steps: PipelineSteps, traffic: StepTransfers) -> Node:
    """Surround a subtree by its transfers and waits, with the gets moved ahead. Returns the subtree.

    The copy of `t + ahead` was last used by a step before `t`, which is over but for its puts.
    The caller checks `legal_lead`; tiles of one launch are independent, so turns need no check.
    """
    depth = node.get_schedule_depth()
    if steps.tiles is None:
        early = _start_early(traffic.starts, steps.active, steps.pipeline.ahead)
    else:
        names = {name: ahead_name(name) for name in (*steps.tiles, SLOT)} if steps.pipeline.ahead else {}
        early = [(moved := start.rename_parameters(names), tree.extension_to(moved, depth)) for start in traffic.starts]
    added = (*(action for action, _ in early), *traffic.waits, *traffic.finishes)
    node = tree.insert_mark(node, Storage(tuple(traffic.buffers), added)).child(0)
    waits = [(wait, tree.extension_to(wait, depth)) for wait in traffic.waits]
    for_this_step = len(traffic.starts) if traffic.is_single_buffered else len(early)
    for action, extension in (*early[:for_this_step], *waits, *early[for_this_step:]):
        if not extension.is_empty():
            node = tree.graft(node, extension, partial(tree.scan, statement=action, first=depth))
    node = tree.graft_scan(node, traffic.finishes, after=True)
    return tree.seal(node)


def _start_early(starts: Sequence[Action], active: isl.Set, ahead: int) -> list[tuple[Action, isl.UnionMap]]:
    """Move each step's gets to the earliest step that runs, at most `ahead` before it."""
    depth = active.dim(sets.SET)
    if not ahead:
        return [(action, tree.extension_to(action, depth)) for action in starts]
    early: list[tuple[Action, isl.UnionMap]] = []
    unstarted = active
    for lead in reversed(range(ahead + 1)):
        started = sets.advance_last(active.get_space(), lead).intersect_domain(active)
        started = started.intersect_range(unstarted).coalesce()
        unstarted = unstarted.subtract(started.range())
        copies = [replace(start, domain=start.domain.set_tuple_name(f"{start.name}_lead{lead}")) for start in starts]
        early[:0] = [(c, isl.UnionMap.from_map(started).apply_range(tree.extension_to(c, depth))) for c in copies]
    return early
