"""Give a strip of rows a transposed copy of its data, so that vector lanes can run across the rows.

    mark Storage                 (a buffer in which the rows are neighbours)
      copy in what the strip reads from outside
      the strip
      copy out what is used outside

An array that only serves as the strip's work space is thus neither read nor written.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import islpy as isl

from polygen.common import sets
from polygen.schedule import tree
from polygen.schedule.marks import Simd, Storage
from polygen.schedule.problem import Problem
from polygen.schedule.transform.promotion import flattened
from polygen.schedule.transform.temporaries import buffer_over
from polygen.schedule.tree import Loop, Node
from polygen.schedule.uses import Use
from polygen.scop.analysis.dependences import left_by
from polygen.scop.analysis.temporaries import last_writes
from polygen.scop.model.expr import assign
from polygen.scop.model.scop import Statement, domain_of


def transposed(node: Node, uses: Sequence[Use], dimension: int, lanes: int, problem: Problem) -> Node:
    """Serve some uses of an array, which run unconditionally, from a copy that has `dimension` last.

    If the strip writes the array, `uses` must be all of its own. Returns the subtree.
    """
    array, loops = uses[0].array, tree.loops_above(node)
    visits = sets.union_map(tree.placement(loops, use.statement) for use in uses)

    def footprint(relation: isl.UnionMap) -> isl.Map | None:
        parts = [part for part in sets.maps_in(relation.apply_domain(visits)) if not part.is_empty()]
        return sets.united(parts) if parts else None

    everything = footprint(sets.union_map(use.touches for use in uses))
    assert everything is not None
    buffer = buffer_over(everything, loops, array, name=tree.fresh_name(node, f"{array.name}_across"))
    sizes = [*buffer.sizes[:dimension], *buffer.sizes[dimension + 1 :], *buffer.sizes[dimension : dimension + 1]]
    serves = None if any(use.writes for use in uses) else frozenset(name for use in uses for name in use.names)
    buffer = replace(buffer, sizes=tuple(sizes), fastest=dimension, serves=serves)

    copies = {}
    for stem, relation in zip(("load", "store"), _crossing(uses, loops, problem), strict=True):
        if (elements := footprint(relation)) is not None:
            points, original = flattened(elements, array)
            kept = buffer.locate(original, points.get_space(), sets.coordinates(points.get_space())[: len(loops)])
            body = assign(kept, original) if stem == "load" else assign(original, kept)
            names = ("",) * len(loops) + ("at",) * array.rank
            copies[stem] = Statement(points.set_tuple_name(f"{stem}_{buffer.array.name}"), body, names)
    node = tree.insert_mark(node, Storage((buffer,), tuple(copies.values()))).child(0)
    for stem, copy in copies.items():
        scan = partial(_copy_loops, copy=copy, first=len(loops), dimension=dimension, lanes=lanes)
        node = tree.graft(node, tree.extension_to(copy, len(loops)), scan, after=stem == "store")
    return node


def _crossing(uses: Sequence[Use], loops: Sequence[Loop], problem: Problem) -> tuple[isl.UnionMap, isl.UnionMap]:
    """The reads of values from outside one visit of the strip, and the writes of values that may be used outside it."""
    scop, array = problem.scop, uses[0].array
    reads = sets.union_map(use.reads for use in uses if use.reads)
    writes = sets.union_map(use.writes for use in uses if use.writes)
    if writes.is_empty():
        return reads, writes
    instances = domain_of(use.statement for use in uses)
    leaving = problem.dependences.flow[array].intersect_domain(instances)
    staying = left_by(loops, leaving.intersect_range(instances))
    reads = reads.subtract(staying.reverse().apply_range(writes))
    is_erratic = any(
        not e.is_certain for s in scop.statements for e in s.effects if e.is_write and e.access.array is array
    )
    if is_erratic or array in problem.dependences.commuting:
        return reads, writes
    used = writes.intersect_domain(leaving.subtract(staying).domain())
    return reads, used.union(last_writes(scop, array).intersect_domain(instances)) if array.is_live_out else used


def _copy_loops(leaf: Node, copy: Statement, first: int, dimension: int, lanes: int) -> Node:
    loops = [isl.UnionPwAff.from_pw_aff(index) for index in sets.coordinates(copy.domain.get_space())[first:]]
    across = loops.pop(dimension)
    return tree.below_band(leaf, loops, lambda at: tree.insert_mark(tree.insert_band(at, [across]), Simd(lanes)))
