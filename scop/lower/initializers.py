"""Spell the initializer of a local number or array as one assignment for each element."""

from collections.abc import Iterator

from pycparser import c_ast

from polygen.scop.c.ctypes import ArrayOf, CType
from polygen.scop.lower.integers.affine import AffineConverter
from polygen.scop.lower.rewriting.nodes import assign, number
from polygen.scop.lower.state import NotAffine
from polygen.scop.lower.syntax import Node, Syntax

_MAX_ELEMENTS = 256


def expand_initializer(
    syntax: Syntax, affine: AffineConverter, target: Node, declared: CType, value: Node | None
) -> Iterator[Node]:
    """A `value` of None stands for zeros."""
    values = value.exprs if isinstance(value, c_ast.InitList) else [] if value is None else None
    if not isinstance(declared, ArrayOf):
        yield assign(target, value if values is None else values[0] if values else number(0, target))
        return
    if values is None or any(isinstance(part, c_ast.NamedInitializer) for part in values):
        raise syntax.refuse(target, "this initializer is not modelled", "declaration", "list the elements")
    if isinstance(declared.element, ArrayOf) and not all(isinstance(part, c_ast.InitList) for part in values):
        if len(values) > 1:
            raise syntax.refuse(target, "the rows need braces of their own", "declaration", "add them")
        values = [c_ast.InitList(values, target.coord)]
    for index in range(_count_elements(syntax, affine, target, declared) if declared.length else len(values)):
        part, first = c_ast.ArrayRef(target, number(index, target), target.coord), next(iter(values[index:]), None)
        yield from expand_initializer(syntax, affine, part, declared.element, first)


def _count_elements(syntax: Syntax, affine: AffineConverter, target: Node, declared: ArrayOf) -> int:
    if not syntax.has_constant_lengths(declared):
        raise syntax.refuse(target, "this array's size is not a constant", "declaration", "fill it with a loop")
    try:
        return affine.number(syntax.unit.parse_expression(declared.length), range(_MAX_ELEMENTS + 1))
    except NotAffine as failure:
        raise affine.refuse(failure, "the array's size", "declaration", "fill it with a loop") from None
