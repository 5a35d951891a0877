"""The declared lengths of arrays: that a pointer has those of what it points into, and what bounds a subscript."""

import islpy as isl

from polygen.common import sets
from polygen.scop.c.ctypes import VOID, ArrayOf, Pointer, split_array
from polygen.scop.c.declarations import Declaration
from polygen.scop.lower.integers.affine import AffineConverter
from polygen.scop.lower.integers.polynomial import Polynomial, counters_in, drop_counters
from polygen.scop.lower.memory.references import RawAccess
from polygen.scop.lower.state import LoweringState, NotAffine
from polygen.scop.lower.syntax import Indexing, Lvalue, Node
from polygen.scop.model.expr import Invariant
from polygen.scop.model.types import LONG


def check_shape(state: LoweringState, affine: AffineConverter, node: Node, pointer: Declaration, at: Lvalue) -> None:
    """Require that a pointer has the type of what it is set to point `at`. Lengths of rows may be tested at entry."""
    syntax = state.syntax
    assert isinstance(pointer.type, Pointer)
    wanted, is_local = pointer.type.target, state.usage.is_local(at.root)
    (lengths, element), (given, given_element) = split_array(wanted), split_array(at.type)
    is_spelled_alike = syntax.shape_of(wanted) == syntax.shape_of(at.type)
    is_alike = is_spelled_alike and syntax.has_constant_lengths(wanted) and syntax.has_constant_lengths(at.type)
    can_test = not is_local and len(lengths) == len(given) and element == given_element and all((*lengths, *given))
    can_test &= state.usage.is_local(pointer) or syntax.has_constant_lengths(wanted)
    message = f"'{pointer.name}' may view memory in another shape than it is declared with"
    if is_local and sum(isinstance(step, Indexing) for step in at.steps) > 1:
        state.row_views.add(at.root)  # such a pointer may run on into the next row
    if is_alike or wanted == VOID:
        return
    if not can_test:
        raise syntax.refuse(node, message, "pointer", "subscript the array directly")
    for depth, length in enumerate(syntax.lengths_of(pointer)):
        row = at.spell_prefixes()[-1] + "[0]" * depth
        actual = state.parameters.add(
            Invariant(LONG, f"(long)(sizeof {row} / (sizeof {row}[0] + !sizeof {row}[0]))"), "row"
        )
        try:
            differs = affine.affine(length, affine.value(length)).ne_set(actual)
        except NotAffine as failure:
            raise affine.refuse(failure, f"the length of the rows of '{pointer.name}'", "pointer", "") from None
        state.endless = state.endless.union(drop_counters(state.reached.intersect(differs)))


def check_local_rows(state: LoweringState, affine: AffineConverter, references: list[RawAccess]) -> None:
    """Require that no pointer into a local array's row runs on into the next one."""
    for reference in (reference for reference in references if reference.lvalue.root in state.row_views):
        lengths = find_lengths(state, affine, reference.lvalue)
        indices = [index.terms[()] for index in reference.indices if isinstance(index, Polynomial) and index.is_affine]
        if len(indices) < len(reference.indices) or not lengths:
            message = f"'{reference.lvalue.root.name}' may be viewed in another shape than it is declared with"
            raise state.syntax.refuse(reference.node, message, "pointer", "subscript the array directly")
        for index, length in zip(indices[1:], lengths[1:], strict=True):
            outside = reference.where.subtract(index.nonneg_set() & index.lt_set(length))
            state.endless = state.endless.union(drop_counters(outside))


def find_lengths(state: LoweringState, affine: AffineConverter, sample: Lvalue) -> tuple[isl.PwAff, ...]:
    """The lengths of the dimensions that an lvalue subscripts, if its variable is an array with all of them evident."""
    syntax, root = state.syntax, sample.root
    rank = len(split_array(root.type)[0])
    is_plain = isinstance(root.type, ArrayOf) and rank == sum(isinstance(step, Indexing) for step in sample.steps)
    # The length of an array from outside the nest may have been a variable that has changed since.
    if not is_plain or not (state.usage.is_local(root) or syntax.has_constant_lengths(root.type)):
        return ()
    lengths = state.declared_lengths[root] if root in state.declared_lengths else measure_lengths(state, affine, root)
    spelled = (length for length in split_array(root.type)[0] if length and lengths)
    state.rewriter.borrowed += [length for length in spelled if length not in state.rewriter.borrowed]
    return lengths


def measure_lengths(state: LoweringState, affine: AffineConverter, array: Declaration) -> tuple[isl.PwAff, ...]:
    """An array's lengths at this point, if they never change."""
    try:
        with state.attempt():
            nodes = state.syntax.lengths_of(array)
            lengths = tuple(affine.affine(node, affine.value(node)) for node in nodes if node)
    except NotAffine:
        return ()
    is_total = all(sets.ALWAYS.is_subset(length.domain()) for length in lengths)
    return lengths if len(lengths) == len(nodes) and is_total and not counters_in(*lengths) else ()
