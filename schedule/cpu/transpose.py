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
from typing import cast

import islpy as isl

from polygen.common import sets
from polygen.schedule.analysis.footprints import Visit, box_side_of
from polygen.schedule.analysis.references import ArrayReference, ReferenceGroup
from polygen.schedule.ir import tree
from polygen.schedule.ir.marks import Action, Added, Buffer, BufferCopy, Simd, Storage, address, pitch
from polygen.schedule.ir.tree import Loop, Node
from polygen.schedule.planning.problem import Problem
from polygen.schedule.transform.promotion import build_copy, insert_copies
from polygen.schedule.transform.temporaries import make_box_buffer
from polygen.scop.analysis.dependences import drop_carried
from polygen.scop.model.expr import Access, Array, Expr, Index, Literal, Stride, children, number, pull_back
from polygen.scop.model.scop import domain_of
from polygen.scop.model.types import INT, LONG
from polygen.scop.normalize.temporaries import last_writes_of

MOST_SIDE = 8  # larger squares are no faster, and need more registers than AVX has


def transpose(node: Node, refs: Sequence[ArrayReference], dimension: int, lanes: int, problem: Problem) -> Node:
    """Serve some references, which run unconditionally, from a copy of their array that has `dimension` last.

    If the strip writes the array, `refs` must be all of its references to it. Returns the subtree.
    """
    loops = tree.loops_above(node)
    group = ReferenceGroup.of(Visit(loops), refs)
    array, statements = group.array, {ref.statement.name: ref.statement for ref in refs}
    buffer = make_box_buffer(group.extent, loops, array, name=tree.fresh_name(node, f"{array.name}_across"))
    if not buffer.sizes:  # one element, as in a strip of one row: there is nothing to transpose
        return node
    sizes = [*buffer.sizes[:dimension], *buffer.sizes[dimension + 1 :], *buffer.sizes[dimension : dimension + 1]]
    buffer = replace(buffer, sizes=tuple(sizes), fastest=dimension, serves=None if group.is_written else group.names)
    in_squares = dimension == 0 and _has_dense_rows(node, array) and lanes >= 4

    def copies(kind: str, accesses: isl.UnionMap) -> list[Added]:
        parts = ((statements[part.get_tuple_name(sets.IN) or ""], part) for part in sets.maps_in(accesses))
        if (elements := group.visit.footprint(parts)) is None:
            return []
        boxes, rest = _split_rectangles(elements, problem.scop.context) if in_squares else ([], elements)
        squares = [_transpose_in_registers(kind, buffer, box, k, min(lanes, MOST_SIDE)) for k, box in enumerate(boxes)]
        return [*([] if rest.is_empty() else [build_copy(kind, buffer, rest)]), *squares]

    reads, writes = _live_in_and_out(refs, loops, problem)
    scan = partial(_scan_copy, dimension=dimension, lanes=lanes)
    return insert_copies(node, [buffer], copies("load", reads), copies("store", writes)[::-1], scan)


def _has_dense_rows(node: Node, array: Array) -> bool:
    """Whether it is a matrix in memory, with rows at equal distances that vectors can be loaded from."""
    marks = (mark for ancestor in tree.ancestors(node) if isinstance(mark := tree.mark_of(ancestor), Storage))
    is_replaced = array.is_temporary or any(buffer.replaces is array for mark in marks for buffer in mark.buffers)
    is_matrix = array.rank == 2 and not array.pointer_rank and array.steps[-1][-1] == Stride()
    return is_matrix and not is_replaced and array.element.size in (4, 8) and array.element.kind != "complex"


def _split_rectangles(elements: isl.Map, context: isl.Set) -> tuple[list[isl.Map], isl.Map]:
    """The parts of a matrix's footprint that are rectangles of some size, and the rest."""
    boxes, rest = [], elements.intersect_params(context).coalesce()
    for piece in map(isl.Map.from_basic_map, rest.make_disjoint().get_basic_maps()):
        spans = (box_side_of(piece, dimension) for dimension in (0, 1))
        is_box = piece.eliminate(sets.OUT, 0, 1).intersect(piece.eliminate(sets.OUT, 1, 1)).is_subset(piece)
        if is_box and not piece.wrap().involves_locals() and all(not span or span.size >= MOST_SIDE for span in spans):
            boxes.append(piece)
            rest = rest.subtract(piece).coalesce()
    return boxes, rest


def _transpose_in_registers(kind: str, buffer: Buffer, box: isl.Map, position: int, side: int) -> Action:
    """Build an action that copies a rectangle by transposing squares of it in registers."""
    copy, points = build_copy(kind, buffer, box), box.domain().coalesce()
    space = points.get_space()
    first, last = ([end(k).gist(points).coalesce() for k in (0, 1)] for end in (box.dim_min, box.dim_max))
    corner = sets.tuple_of(space, [*sets.coordinates(space), *first], sets.set_space(copy.depth))
    target, source = cast(tuple[Access, Access], children(pull_back(copy.body, corner)))
    sizes = [Index(LONG, sets.shift(high.sub(low), 1)) for low, high in zip(first, last, strict=True)]
    operands: dict[str, Expr] = {"type": Literal(INT, target.type.name), "side": number(side)}
    operands |= zip(("rows", "columns"), sizes if kind == "load" else sizes[::-1], strict=True)
    for role, access in (("target", target), ("source", source)):
        operands |= {role: address(access), f"{role}_pitch": pitch(access, 0)}
    local, original = (target, source) if kind == "load" else (source, target)
    transfer = BufferCopy(kind == "load", local, original, tuple(sizes))
    return Action(points.set_tuple_name(f"box{position}_{copy.name}"), "transpose", operands, transfer=transfer)


def _live_in_and_out(refs: Sequence[ArrayReference], loops: list[Loop], problem: Problem) -> tuple[isl.UnionMap, ...]:
    """The reads of values from outside one visit of the strip, and the writes of values that may be used outside it."""
    scop, array = problem.scop, refs[0].array
    reads = sets.union_map(ref.reads for ref in refs if ref.reads)
    writes = sets.union_map(ref.writes for ref in refs if ref.writes)
    if writes.is_empty():
        return reads, writes
    instances = domain_of(ref.statement for ref in refs)
    leaving = problem.dependences.flow[array].intersect_domain(instances)
    staying = drop_carried(loops, leaving.intersect_range(instances))
    reads = reads.subtract(staying.reverse().apply_range(writes))
    effects = (effect for statement in scop.statements for effect in statement.effects if effect.access.array is array)
    has_may_writes = any(effect.is_write and not effect.is_must for effect in effects)
    if has_may_writes or array in problem.dependences.commuting:
        return reads, writes
    used = writes.intersect_domain(leaving.subtract(staying).domain())
    return reads, used.union(last_writes_of(scop, array).intersect_domain(instances)) if array.is_live_out else used


def _scan_copy(leaf: Node, statement: Added, first: int, dimension: int, lanes: int) -> Node:
    if isinstance(statement, Action):
        return leaf
    loops = [isl.UnionPwAff.from_pw_aff(index) for index in sets.coordinates(statement.domain.get_space())[first:]]
    across = loops.pop(dimension)
    return tree.build_in_band(leaf, loops, lambda at: tree.insert_mark(tree.insert_band(at, [across]), Simd(lanes)))
