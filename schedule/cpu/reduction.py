"""Reductions on a CPU. OpenMP's `reduction` clause makes and combines the partial results of single elements."""

from collections.abc import Sequence
from dataclasses import replace

from polygen.schedule.analysis.footprints import may_skip_stores, write_footprint_of
from polygen.schedule.ir import tree
from polygen.schedule.ir.marks import CriticalSection, Parallel, Reduction, Simd, Storage
from polygen.schedule.ir.tree import Node
from polygen.schedule.transform.promotion import build_copy, keep_in_variables, make_local_array
from polygen.schedule.transform.temporaries import make_buffer
from polygen.scop.model.expr import Array
from polygen.scop.model.scop import Statement
from polygen.scop.model.types import Scalar, promote_integer, unsigned_of


def mark_parallel(leaf: Node, statements: Sequence[Statement], mark: Parallel | Simd) -> Node:
    """Mark the next band for threads or vector lanes, with its reductions in variables. Returns the leaf for it."""
    return tree.insert_mark(privatize_reductions(leaf, statements, mark.reductions), mark).child(0)


def privatize_reductions(node: Node, statements: Sequence[Statement], reductions: Sequence[Reduction]) -> Node:
    """Move each element into a variable, which is what a `reduction` clause takes. Returns the subtree."""
    scattered = {array for statement in statements for array in statement.scattered}  # those the printer sums
    for reduction in (reduction for reduction in reductions if reduction.array not in scattered):
        node = keep_on_host(node, statements, reduction.array, _partial_type(reduction))
    return node


def keep_on_host(node: Node, statements: Sequence[Statement], array: Array, scalar: Scalar) -> Node:
    """Like `keep_in_variables`, but a store that a condition skips stays skipped, as the user's memory needs."""
    return keep_in_variables(node, statements, array, scalar, only_changes=may_skip_stores(statements, array))


def _partial_type(reduction: Reduction) -> Scalar:
    """The type of a thread's partial result. It is unsigned where it could overflow and the total does not."""
    scalar = reduction.array.element
    if not scalar.is_integer or reduction.operator not in ("+", "*"):
        return scalar
    # C multiplies narrow unsigned numbers as `int`, which can overflow too.
    return unsigned_of(promote_integer(scalar) if reduction.operator == "*" else scalar)


def sum_per_thread(node: Node, statements: Sequence[Statement], array: Array) -> Node:
    """In a thread team, give each thread its own copy of an array that a subtree only adds to. Returns the subtree.

    mark Storage
      copy = 0; subtree; mark CriticalSection (array += copy)
    """
    loops, users = tree.loops_above(node), [statement for statement in statements if array in statement.arrays]
    buffer = make_buffer(node, users, array)
    local = make_local_array(node, array, "own", len(buffer.sizes), _partial_type(Reduction("+", array)))
    buffer = replace(buffer, array=local)
    kinds = "clear", "add_nonzero" if may_skip_stores(users, array) else "add"
    clear, add = (build_copy(kind, buffer, write_footprint_of(loops, users, array)) for kind in kinds)

    def add_exclusively(leaf: Node) -> Node:
        return tree.insert_mark(tree.scan(leaf, add, len(loops)), CriticalSection())

    node = tree.graft_scan(tree.insert_mark(node, Storage((buffer,), (clear, add))).child(0), [clear])
    return tree.graft(node, tree.extension_to(add, len(loops)), add_exclusively, after=True)
