"""Overlap transfers with computation by starting them some iterations early, into rotating buffers."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import islpy as isl

from polygen.common import sets
from polygen.schedule import tree
from polygen.schedule.marks import Action, Buffer, Storage
from polygen.schedule.tree import Node


def slot_of(space: isl.Space, copies: int) -> isl.PwAff:
    """Which copy of a buffer serves an iteration of the innermost of the loops in `space`."""
    return sets.coordinates(space)[-1].mod_val(sets.val(copies))


def multibuffer(
    node: Node,
    active: isl.Set,
    buffers: Sequence[Buffer],
    copies: int,
    starts: Sequence[Action],
    waits: Sequence[Action],
) -> Node:
    """Pipeline the loop above `node`, which runs the iterations in `active`. With two copies:

        for t                          for t
          start(t)                       if t is first: start(t)
          wait(t)             =>         start(t + 1)
          compute(t)                     wait(t); compute(t)

    Actions are given as if for the left side, using the copy `slot_of` their iteration. The copy
    of `t + copies - 1` was last used by `t - 1`, which is over. The caller guarantees that the
    subtree writes nothing that `starts` read. Returns the subtree.
    """
    depth, space = node.get_schedule_depth(), active.get_space()
    *outer, current = sets.coordinates(space)
    early = []
    unstarted = active
    for lead in reversed(range(copies)):  # each iteration is started as early as there is one to start it
        ahead = sets.relation(space, [*outer, sets.shifted(current, lead)]).intersect_domain(active)
        ahead = ahead.intersect_range(unstarted).coalesce()
        unstarted = unstarted.subtract(ahead.range())
        for action in reversed(starts):
            copy = replace(action, domain=action.domain.set_tuple_name(f"{action.name}_lead{lead}"))
            early.append((copy, isl.UnionMap.from_map(ahead).apply_range(tree.extension_to(copy, depth))))

    node = tree.insert_mark(node, Storage(tuple(buffers), (*(action for action, _ in early), *waits))).child(0)
    for action, extension in reversed(early):
        if not extension.is_empty():
            node = tree.graft(node, extension, partial(tree.scan, statement=action, first=depth))
    return tree.graft_scan(node, waits)
