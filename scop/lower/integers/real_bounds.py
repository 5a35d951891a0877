"""Round the real number in a comparison such as `i < 1e5` or `i < n / 2.0` to the integers on either side of it."""

import math
from collections.abc import Callable
from contextlib import suppress

import islpy as isl
from pycparser import c_ast

from polygen.common import sets
from polygen.scop.lower.integers.parameters import LARGEST
from polygen.scop.lower.rewriting.nodes import binary, number, type_name
from polygen.scop.lower.surroundings.observers import reads_flags
from polygen.scop.lower.syntax import Node, Syntax
from polygen.scop.model.types import FLOAT, LONG, Scalar

_LARGEST_IN_FLOAT = (1 << 24) - 2


def round_bound(
    syntax: Syntax, real: Node, common: Scalar, parameter_for: Callable[[Node, bool], isl.PwAff]
) -> tuple[isl.PwAff, isl.PwAff, isl.Set] | None:
    """The floor and the ceiling of an invariant, and the parameters at which integers compare with those as with it.

    Beyond, an integer may round as it is converted to the `common` type. None if the program could see the rounding.
    """
    limit = _LARGEST_IN_FLOAT if common == FLOAT else LARGEST - 1
    with suppress(ValueError):  # a suffix, or hexadecimal digits
        if isinstance(real, c_ast.Constant) and abs(value := float(real.value)) < limit:
            return sets.constant(math.floor(value)), sets.constant(math.ceil(value)), sets.ALWAYS
    if reads_flags(syntax.unit):
        return None
    whole = c_ast.Cast(type_name(LONG, real), real, real.coord)
    # A NaN is not in range either.
    in_range = binary(
        "&&",
        binary(">", real, c_ast.UnaryOp("-", number(limit, real), real.coord)),
        binary("<", real, number(limit, real)),
    )
    floor, ceiling = (
        parameter_for(c_ast.TernaryOp(in_range, rounded, number(limit + 1, real), real.coord), False)
        for rounded in (binary("-", whole, binary(">", whole, real)), binary("+", whole, binary("<", whole, real)))
    )
    return floor, ceiling, sets.between(floor, -limit, limit) & sets.between(ceiling.sub(floor), 0, 1)
