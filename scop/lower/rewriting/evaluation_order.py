"""Refuse an expression whose result depends on the order of its operands, as `mix(draw(&seed), draw(&seed))` does.

C leaves that order open. But compilers differ in it, and the new loops must give what the user's compiler gives.
"""

from collections.abc import Iterable, Sequence
from itertools import islice, permutations, product
from typing import NamedTuple

from pycparser import c_ast

from polygen.scop.c.ctypes import Pointer
from polygen.scop.c.declarations import Declaration
from polygen.scop.lower.rewriting.nodes import is_unary
from polygen.scop.lower.syntax import Node, Syntax, is_element, target_of, walk_ast
from polygen.scop.model.types import Scalar

_Place = tuple[Declaration, bool]  # a variable, or if true the elements in it or behind it


class Operand(NamedTuple):
    statements: Sequence[Node]  # of the calls in it
    value: Node  # after those
    is_target: bool  # of a store, which comes after all operands


def check_order_is_free(syntax: Syntax, operands: Sequence[Operand]) -> None:
    for first, second in permutations(operands, 2) if any(operand.statements for operand in operands) else ():
        by_calls, by_value = _find_stored(syntax, first.statements), _find_stored(syntax, [first.value])
        in_calls = [*product(syntax.variables_in(*second.statements), (False, True))]
        reads = (part for part in walk_ast(second.value) if not (second.is_target and part is second.value))
        shared = [place for place in in_calls if place in by_calls | by_value]
        for variable, _ in (*shared, *(place for place in _places_of(syntax, reads) if place in by_calls)):
            message = f"one operand changes '{variable.name}', and C leaves open whether another uses it first"
            raise syntax.refuse(second.value, message, "call", "make the call a statement of its own")


def _places_of(syntax: Syntax, nodes: Iterable[Node | None]) -> list[_Place]:
    lvalues = (node for node in nodes if isinstance(node, c_ast.ID) or (node and is_element(node)))
    return [(root, is_element(node)) for node in lvalues for root in islice(syntax.variables_in(node), 1)]


def _find_stored(syntax: Syntax, nodes: Sequence[Node]) -> set[_Place]:
    """A pointer of their own may lead to anything that the nodes name."""
    parts = [part for node in nodes for part in walk_ast(node)]
    stored = set(_places_of(syntax, map(target_of, parts)))
    if any(root.serial and isinstance(root.type, Pointer) and is_through for root, is_through in stored):
        stored.update((v, True) for v in syntax.variables_in(*nodes) if not isinstance(v.type, Scalar))
        stored.update(_places_of(syntax, (part.expr for part in parts if is_unary(part, "&"))))
    return stored
