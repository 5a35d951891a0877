"""Promotion: keep the part of an array that a subtree touches in a local buffer.

One analysis serves temporaries, reduction variables and the mesh's local memory: the *footprint*
maps the values of the loops above a node to the elements touched below it, and its *box* is a
fixed size with an origin that moves with those loops.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import islpy as isl

from polygen.common import sets
from polygen.schedule import tree
from polygen.schedule.marks import Buffer, Storage
from polygen.schedule.tree import Loop, Node
from polygen.scop.model.expr import Access, Array, assign, element
from polygen.scop.model.scop import Statement
from polygen.scop.model.types import Scalar


class Span(NamedTuple):
    """One dimension of a box."""

    origin: isl.PwAff
    size: int


def footprint(loops: Sequence[Loop], statements: Iterable[Statement], array: Array) -> isl.Map:
    parts = [tree.placement(loops, s).reverse().apply_range(s.touches(array)) for s in statements if array in s.arrays]
    return sets.united(parts)


def is_safe_to_copy(statements: Iterable[Statement], everywhere: Iterable[Statement], array: Array) -> bool:
    """Whether all that some statements may touch of an array is known to exist.

    A condition on data may be what keeps an access in bounds, or off a null pointer. A copy does not ask it.
    """

    def elements(users: Iterable[Statement], *, certain: bool) -> isl.UnionSet:
        pairs = [(s, e) for s in users for e in s.effects if e.access.array is array and e.is_certain == certain]
        return sets.union_set(effect.relation(s.name).range() for s, effect in pairs if effect.access.is_affine)

    if array.is_temporary or (array.rank == 0 and not isinstance(array.base, Access)):
        return True
    doubtful = elements(statements, certain=False)
    return doubtful.is_empty() or doubtful.is_subset(elements(everywhere, certain=True))


def span_of(elements: isl.Map, dimension: int) -> Span | None:
    """The smallest constant extent of one dimension, trying each of its lower bounds as the origin."""
    if elements.is_empty():  # the array is named only in branches that are never taken
        return Span(sets.constant(0, elements.get_space().domain()), 1)
    last = elements.dim(sets.OUT) - dimension - 1
    values = elements.project_out(sets.OUT, dimension + 1, last).project_out(sets.OUT, 0, dimension)
    values = values.reset_tuple_id(sets.OUT).detect_equalities()
    if values.wrap().involves_locals() and values.is_single_valued():  # such as `t % 2`
        return Span(values.dim_min(0).gist(values.domain()).coalesce(), 1)
    values = values.remove_divs()
    points, depth = values.wrap().flatten(), values.dim(sets.IN)
    best = None
    for constraint in isl.Set.from_basic_set(points.simple_hull()).remove_divs().get_basic_sets()[0].get_constraints():
        sign = constraint.get_coefficient_val(sets.SET, depth).to_python()
        if sign == 1 or (sign == -1 and constraint.is_equality()):
            excess = constraint.get_aff().scale_val(sets.val(sign))  # the element minus its bound
            most = points.max_val(excess)
            if most.is_int() and (best is None or most.to_python() + 1 < best.size):
                origin = excess.set_coefficient_val(sets.IN, depth, sets.val(0)).neg().drop_dims(sets.IN, depth, 1)
                best = Span(isl.PwAff.from_aff(origin), most.to_python() + 1)
    return best


def box_of(elements: isl.Map) -> list[Span] | None:
    spans = [span_of(elements, dimension) for dimension in range(elements.dim(sets.OUT))]
    return [span for span in spans if span] if all(spans) else None


def volume(box: Sequence[Span]) -> int:
    return math.prod(span.size for span in box)


def new_buffer(node: Node, array: Array, suffix: str, rank: int, scalar: Scalar | None = None) -> Array:
    name = tree.fresh_name(node, f"{array.name}_{suffix}")
    return Array.temporary(name, f"{array.label}_{suffix}", scalar or array.element, rank)


def keep_in_scalar(node: Node, statements: Sequence[Statement], array: Array, scalar: Scalar) -> Node:
    """Hold the one element of `array` that a subtree touches in a variable.

        mark Storage             (the variable)
          load; subtree; store

    Returns the subtree.
    """
    loops = tree.loops_above(node)
    elements = footprint(loops, statements, array)
    local = new_buffer(node, array, "partial", 0, scalar)
    original = element(array, [elements.dim_min(k) for k in range(array.rank)])
    load, store = (
        Statement(elements.domain().set_tuple_name(f"{stem}_{local.name}"), assign(*sides))
        for stem, sides in (("load", (element(local, []), original)), ("store", (original, element(local, []))))
    )
    node = tree.insert_mark(node, Storage((Buffer(local, (), array),), (load, store))).child(0)
    return tree.graft_scan(tree.graft_scan(node, [load]), [store], after=True)
