"""Tests that the members of packed structs, and elements of under-aligned typedefs, have C's usual alignment after all.

Generated code reaches arrays through plain pointers, vectors and DMA, which need it.
"""

from collections.abc import Collection, Iterator

from polygen.common import sets
from polygen.scop.c.unit import Unit
from polygen.scop.lower.arrays import Arrays, Storage
from polygen.scop.lower.syntax import Subscript
from polygen.scop.model.expr import Array, Condition, Expr, Invariant, Literal, Op, element
from polygen.scop.model.types import INT, LONG, SIZE


def alignment_tests(unit: Unit, arrays: Arrays, used: Collection[Array]) -> Iterator[Expr]:
    """For those of the `used` arrays that anything in the file could misalign."""
    packing = unit.packing
    for storage in arrays.all:
        array, steps = storage.array, storage.sample.place.steps
        is_doubtful = packing.of_typedefs or (packing.of_structs and any(isinstance(step, str) for step in steps))
        if is_doubtful and array in used and array.rank and not array.is_temporary and array.element.size > 1:
            yield _test(arrays, storage)


def _test(arrays: Arrays, storage: Storage) -> Expr:
    """The declarations promise it, or else the first element and the distances to the others show it."""
    array, place = storage.array, storage.sample.place
    alignment = array.element.size // (2 if array.element.kind == "complex" else 1)
    pointers = [k for k, step in enumerate(place.steps) if isinstance(step, Subscript) and step.through_pointer]
    path = list(zip(place.steps, place.samples()[1:], strict=True))[max(pointers, default=0) :]
    declared = dict.fromkeys([*(text for step, text in path if isinstance(step, str)), path[-1][1]])
    promise = Invariant(INT, "(" + " && ".join(f"__alignof__({text}) >= {alignment}" for text in declared) + ")")
    footprint = arrays.footprint(storage)
    if footprint is None or array.pointer_rank or not all(reference.is_affine for reference in storage.references):
        return promise
    bits: Expr = Op(SIZE, "cast", (Op(LONG, "address", (element(array, [sets.constant(0)] * array.rank),)),))
    for text in [text for step, text in path if isinstance(step, Subscript)][-len(storage.subscripts) :]:
        bits = Op(SIZE, "|", (bits, Invariant(SIZE, f"sizeof {text}")))
    is_aligned = Op(INT, "!", (Op(SIZE, "%", (bits, Literal(INT, str(alignment)))),))
    where_used = Op(INT, "?:", (Condition(INT, footprint.params().coalesce()), is_aligned, Literal(INT, "1")))
    return Op(INT, "||", (promise, where_used))
