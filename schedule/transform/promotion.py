"""Promotion: keep the part of an array that a subtree touches in a local buffer.

    mark Storage             (the buffer)
      copy in; subtree; copy out

`promote` does this with copy statements. Three kinds of copy are not statements over an array's elements, and share
only `insert_copies` and the footprints: a DMA request moves a whole block (`sunway/dma.py`), a packed panel holds the
values of an expression (`cpu/packing.py`), and a GPU's threads each copy a few slots (`gpu/shared_tiles.py`).
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import islpy as isl

from polygen.common import sets
from polygen.schedule.analysis.footprints import box_of, is_safe_to_copy, may_skip_stores, write_footprint_of
from polygen.schedule.ir import tree
from polygen.schedule.ir.marks import Added, Buffer, Storage, access_name, address
from polygen.schedule.ir.tree import Loop, Node, ScanBuilder, scan
from polygen.scop.analysis.reductions import other_reads_of, store_keys_of
from polygen.scop.model import expr
from polygen.scop.model.expr import Access, Array, Call, Expr, Op, assign, element, structural_key
from polygen.scop.model.scop import Scop, Statement
from polygen.scop.model.types import INT, LONG, Scalar

# The body of each kind of copy, from an element's place in the buffer and the element itself.
COPY_BODIES: dict[str, Callable[[Access, Access], Expr]] = {
    "load": assign,
    "store": lambda local, original: assign(original, local),
    "store_changed": lambda local, original: _store_if(Op(INT, "differs", (local, original)), local, original),
    "clear": lambda local, original: assign(local, expr.Literal(INT, "0")),
    "add": lambda local, original: Op(original.type, "+=", (original, local)),
    "add_nonzero": lambda local, original: Op(INT, "if", (local, Op(original.type, "+=", (original, local)))),
}


def insert_copies(
    at: Node, buffers: Sequence[Buffer], before: Sequence[Added], after: Sequence[Added] = (), scan: ScanBuilder = scan
) -> Node:
    """Declare buffers around a subtree, and run some statements before and after it. Returns the subtree."""
    node = tree.insert_mark(at, Storage(tuple(buffers), (*before, *after))).child(0)
    return tree.graft_scan(tree.graft_scan(node, before, scan=scan), after, after=True, scan=scan)


def promote(
    node: Node, buffer: Buffer, loads: isl.Map | None, stores: isl.Map | None, changes: isl.Map | None = None
) -> Node:
    """Copy the footprint `loads` into a buffer before a subtree, and `stores` back after it. Returns the subtree.

    The elements in `changes`, which must be among the loads, are stored only if their bits have changed. A second
    buffer keeps what was loaded, to compare with.
    """
    scan = _scan_unrolled if buffer.is_in_registers else tree.scan
    before = [build_copy("load", buffer, loads)] if loads else []
    after = [build_copy("store", buffer, stores)] if stores else []
    if not changes:
        return insert_copies(node, [buffer], before, after, scan)
    assert buffer.replaces
    assert loads
    loaded = make_local_array(node, buffer.replaces, "loaded", buffer.array.rank, buffer.array.element)

    def on_both(function: str, local: Access) -> Call:
        operands = address(replace(local, array=loaded)), address(local), expr.number(local.type.size)
        return Call(INT, f"__builtin_{function}", operands, True)

    # Variables are compared by value, because taking their address would move them out of registers. Memory is
    # compared by bytes, which also works for types that are wider than any integer.
    in_variables = buffer.is_in_registers or not buffer.sizes

    def load(local: Access, original: Access) -> Expr:
        remember = assign(replace(local, array=loaded), local) if in_variables else on_both("memcpy", local)
        return expr.block(assign(local, original), remember)

    def store(local: Access, original: Access) -> Expr:
        differs = Op(INT, "differs", (local, replace(local, array=loaded)))
        return _store_if(differs if in_variables else on_both("memcmp", local), local, original)

    buffers = buffer, Buffer(loaded, buffer.sizes, is_in_registers=buffer.is_in_registers)
    before, after = [build_copy("load", buffer, loads, load)], [build_copy("change", buffer, changes, store), *after]
    return insert_copies(node, buffers, before, after, scan)


def _scan_unrolled(leaf: Node, statement: Added, first: int) -> Node:
    return tree.unroll(tree.scan(leaf, statement, first))


def _store_if(test: Expr, local: Access, original: Access) -> Expr:
    return Op(INT, "if", (test, assign(original, local)))


def build_copy(
    kind: str, buffer: Buffer, elements: isl.Map, body: Callable[[Access, Access], Expr] | None = None
) -> Statement:
    """Build the statement that copies a footprint to or from a buffer. Its `body` defaults to `COPY_BODIES[kind]`.

    Its coordinates are the loops above, and then the array's indices unless the buffer is one variable.
    """
    array, depth = buffer.replaces, elements.dim(sets.IN)
    assert array is not None
    if buffer.sizes:
        points = elements.reset_tuple_id(sets.OUT).wrap().flatten().coalesce()
        original = element(array, sets.coordinates(points.get_space())[depth:])
    else:
        points, original = elements.domain(), element(array, [elements.dim_min(k) for k in range(array.rank)])
    local = buffer.locate(original, points.get_space(), sets.coordinates(points.get_space())[:depth])
    names = ("",) * depth + ("at",) * (points.dim(sets.SET) - depth)
    body = body or COPY_BODIES[kind]
    return Statement(points.set_tuple_name(f"{kind}_{buffer.array.name}"), body(local, original), names)


def make_local_array(node: Node, array: Array, suffix: str, rank: int, scalar: Scalar | None = None) -> Array:
    """Make the temporary that holds part of `array` at a node."""
    name = tree.fresh_name(node, f"{array.name}_{suffix}")
    return Array.temporary(name, f"{array.label}_{suffix}", scalar or array.element, rank)


def is_accumulator(
    above: Sequence[Loop], rows: Sequence[Loop], statements: Sequence[Statement], scop: Scop, array: Array
) -> bool:
    """Whether a subtree writes one element of an array for each value of `rows`, and reaches it in no other way."""
    users = [statement for statement in statements if array in statement.arrays]
    if not any(array in user.writes for user in users) or any(array in user.scattered for user in users):
        return False
    if array.element.size > LONG.size and may_skip_stores(users, array):  # its bits are not compared
        return False
    written = write_footprint_of([*above, *rows], users, array)
    if written.is_empty() or not written.is_single_valued():
        return False
    for user in users:  # a store may be guarded where a read of the same element is not
        targets = store_keys_of(user, array)
        loads = (e.relation(user.name) for e in user.effects if not e.is_write and structural_key(e.access) in targets)
        if not all(read.apply_domain(tree.placement_of([*above, *rows], user)).is_subset(written) for read in loads):
            return False
    stores = isl.UnionMap.from_map(write_footprint_of(above, users, array))
    for user in users:
        reads = other_reads_of(user, array)
        if not reads.is_empty() and not reads.apply_domain(tree.placement_of(above, user)).is_disjoint(stores):
            return False
    return is_safe_to_copy(users, scop.statements, array)


def keep_in_variables(
    node: Node, statements: Sequence[Statement], array: Array, scalar: Scalar, *, only_changes: bool = False
) -> Node:
    """Hold the few elements of an accumulator that a subtree writes in variables. Returns the subtree.

    If there are several elements, the loops that tell them apart have to be unrolled.
    """
    loops = tree.loops_above(node)
    elements = write_footprint_of(loops, statements, array)
    stores = ((s.name, e.access) for s in statements for e in s.effects if e.is_write and e.access.array is array)
    is_alone = all(other_reads_of(statement, array).is_empty() for statement in statements)
    serves = None if is_alone else frozenset(access_name(*store) for store in stores)
    if elements.is_single_valued():
        buffer = Buffer(make_local_array(node, array, "partial", 0, scalar), (), array, serves=serves)
    else:
        box = box_of(elements)
        assert box is not None
        local = make_local_array(node, array, "partial", array.rank, scalar)
        sizes, origin = tuple(span.size for span in box), tuple(span.origin for span in box)
        buffer = Buffer(local, sizes, array, (), origin, tuple(loops), serves=serves, is_in_registers=True)
    return promote(node, buffer, elements, None if only_changes else elements, elements if only_changes else None)
