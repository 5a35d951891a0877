"""Overlap transfers with computation by starting them some iterations early, into rotating buffers."""

from collections.abc import Sequence

import islpy as isl

from polygen.common import sets
from polygen.schedule import tree
from polygen.schedule.marks import Action
from polygen.schedule.tree import Node


def slot_of(space: isl.Space, buffers: int) -> isl.PwAff:
    """Which buffer serves an iteration of the innermost of the loops in `space`."""
    return sets.coordinates(space)[-1].mod_val(sets.val(buffers))


def multibuffer(node: Node, active: isl.Set, buffers: int, starts: Sequence[Action], waits: Sequence[Action]) -> Node:
    """Pipeline the loop above `node`, which runs the iterations in `active`. With two buffers:

        for t                          for t
          start(t)                       if t is first: start(t)
          wait(t)             =>         start(t + 1)
          compute(t)                     wait(t); compute(t)

    Actions are given as if for the left side, using the buffer `slot_of` their iteration. The
    buffer of `t + buffers - 1` was last used by `t - 1`, which is over. The caller guarantees
    that the subtree writes nothing that `starts` read. Returns the subtree.
    """
    depth = node.get_schedule_depth()
    *outer, current = sets.coordinates(active.get_space())
    earlier = sets.relation(active.get_space(), outer).flat_range_product(
        isl.Map.from_domain(active).add_dims(sets.OUT, 1)
    )
    earlier = earlier.intersect(current.ge_map(current)).intersect(sets.shifted(current, 1 - buffers).le_map(current))
    started_by = earlier.intersect_range(active).lexmin().reverse().coalesce()
    extension = sets.union_map(
        isl.UnionMap.from_map(started_by).apply_range(tree.extension_to(a, depth)) for a in starts
    )

    def in_order(leaf: Node) -> Node:
        iteration = isl.UnionPwAff.empty(sets.ALWAYS.get_space())
        order = isl.UnionSetList.alloc(leaf.get_ctx(), len(starts))
        for action in starts:
            iteration = iteration.add_pw_aff(sets.coordinate(action.domain.get_space(), depth - 1))
            order = order.add(isl.UnionSet.from_set(action.domain).universe())
        sequence = tree.insert_band(leaf, [iteration]).child(0).insert_sequence(order)
        for position, action in enumerate(starts):
            sequence = tree.scan(sequence.child(position).child(0), action, depth).parent().parent()
        return sequence

    return tree.graft_scan(tree.graft(node, extension, in_order), waits)
